import { IDLE_SINCE_ANNOTATION, ownerOf } from "../../../shared/api/names.ts";
import type { Key } from "../../../shared/api/meta.ts";
import { type EndpointSlice, isReady, type Service } from "../../../shared/kube/backends.ts";
import type { FrontSlice } from "../../../shared/kube/front-slices.ts";
import type { Pods, StayAwake } from "../../../shared/model/app-state.ts";
import { type App, wakesOnRelease } from "../../../shared/model/app.ts";
import { backendReasonOf } from "../../../shared/model/backend-ready.ts";
import { frontProblemOf, frontsOwnService, idleConditionOf } from "../../../shared/model/front-service.ts";
import { overrideAt, type Timetable } from "../../../shared/model/override.ts";
import { cannotWake } from "../../../shared/model/unseen-traffic.ts";
import type { ServedRoute } from "../../../shared/model/served-route.ts";
import { isReportedUnclaimed } from "../../../shared/ownership/handover.ts";

const MAX_FORMER_KEYS = 16;

/** What the scaler's caches say about an App. */
export interface ClusterFacts {
  readonly shard: string;
  /** The App's route objects with their present labels and status. */
  readonly served: readonly ServedRoute[];
  readonly slices: readonly EndpointSlice[];
  /** This shard's front slices for those route objects. */
  readonly frontSlices?: readonly FrontSlice[];
  /** Those of the App's Services that exist. */
  readonly backends: readonly Service[];
  /** The shard's value of that name. */
  readonly wakeOnRelease: boolean;
  /** Whether another live shard may be getting some of the App's traffic. */
  readonly handingOver: boolean;
  /** Whether a route object, autoscaler, pod or direct route that is not in the caches can be taken not to exist. */
  readonly synced: boolean;
  /** Whether the App's Environment is going to sleep, and it is this workload's turn. Only the leader is told. */
  readonly sleepOrdered?: boolean;
}

/** An App as this scaler sees it. Its times are on the monotonic clock. */
export interface ObservedApp
  extends App, Pick<ClusterFacts, "served" | "slices" | "backends" | "handingOver" | "synced"> {
  /** Whether this shard sets the count, or only wakes the App. Undefined if it leaves the replicas alone. */
  readonly role: "scale" | "wake" | undefined;
  readonly stayAwake: StayAwake | undefined;
  /** Why the App must go to zero, whatever its traffic, and when a command last said so. */
  readonly mustSleep: "Command" | "Environment" | undefined;
  readonly lastCommandedAt: number;
  /** False while it must sleep, and while its Environment is not awake. That one then wakes it, in its turn. */
  readonly mayWake: boolean;
  /** The commands of its route objects. In an Environment there are none, because they are the Environment's. */
  readonly timetable: Timetable;
  readonly pods: Pods;
  /** Since when a pod has been ready. Infinity while none is, and -Infinity if the pods cannot be seen. */
  readonly readySince: number;
  /** Since when it has had pods, but no ready one. Infinity otherwise. */
  readonly unreadySince: number;
  /** When the App was last observed with a ready pod, or to lose it. */
  readonly lastReadyAt: number;
  /** Whether requests may reach the App unseen. A Service that is missing, or misses the App's pods, hides the other ways to them. */
  readonly mayBeBypassed: boolean;
  /** When the App was last observed with unseen traffic, or to lose that or a route object. */
  readonly lastUnseenAt: number;
  /** The latest route objects that have left the App. An interceptor may learn of that later than the scaler. */
  readonly formerKeys: readonly Key[];
  /** Like `owned`, but it stays set while the route objects have no owner, as when someone has wiped their labels. */
  readonly lastOwnedHere: boolean;
  /** The route objects that front their own Service. One without an activity query does not hold back a sleep that is ordered. */
  readonly ownFronts: readonly Key[];
  /** Since when the fronted route objects have the `Idle` condition, and their slices have followed. Infinity until then. */
  readonly idleNoticedAt: number;
  readonly watchedSince: number;
  readonly initialCooldownEndsAt: number;
  readonly handoverBeganAt: number;
  readonly handoverEndedAt: number;
}

/** `before` is the last observation of the same App. `wallNow` is the Unix time that corresponds to `now`. */
export function observeApp(
  app: App,
  facts: ClusterFacts,
  before: ObservedApp | undefined,
  { now, wallNow }: { now: number; wallNow: number },
): ObservedApp {
  const { served, slices, backends, handingOver, synced } = facts;
  const pods = podsIn(slices);
  const mayBeBypassed =
    app.unseenTraffic.length > 0 ||
    backends.length === 0 ||
    served.some(({ resource }) => backendReasonOf(resource) === "SelectorMismatch") ||
    served.some((route) => lacksFront(route, facts));
  const fronted = served.filter(({ route }) => route.front.service);
  const idleNoticed = fronted.length > 0 && fronted.every((route) => isIdleNoticed(route, facts));
  const { lastReadyAt = -Infinity, lastUnseenAt = -Infinity } = before ?? {};
  const { watchedSince = now, handoverBeganAt = -Infinity, handoverEndedAt = -Infinity } = before ?? {};
  // The requests of a route object that has left the App no longer count, however recent they were.
  const trafficKeys = new Set(app.trafficKeys);
  const lostKeys = before?.trafficKeys.filter((key) => !trafficKeys.has(key)) ?? [];
  const isUnowned = served.every(({ resource }) => ownerOf(resource) === undefined);
  // The API server's clock dated the route object and may be ahead of ours, but the object existed when we first saw it.
  const createdAt = Math.min(watchedSince, now - (wallNow - (app.settings?.from.createdAt ?? 0)));
  const timetable = {
    commands: app.environment ? [] : app.routes.flatMap(({ scaling }) => scaling.commands),
  };
  const stayAwake = whyStayAwake(app, facts, overrideAt(timetable, wallNow)?.goal === "awake");
  const mustSleep = whyMustSleep(app, facts, stayAwake, wallNow);
  const wasCommanded = [mustSleep, before?.mustSleep].includes("Command");
  return {
    ...app,
    served,
    slices,
    backends,
    handingOver,
    synced,
    role: roleOf(app, facts),
    stayAwake: mustSleep === "Command" ? undefined : stayAwake,
    mustSleep,
    lastCommandedAt: wasCommanded ? now : (before?.lastCommandedAt ?? -Infinity),
    mayWake:
      !mustSleep &&
      served.every(
        ({ environment, environmentStatus }) => !environment || environmentStatus?.state === "Awake",
      ),
    timetable,
    pods,
    readySince: readySinceOf(pods, before, now),
    unreadySince: pods === "unready" ? Math.min(before?.unreadySince ?? now, now) : Infinity,
    lastReadyAt: pods === "ready" || before?.pods === "ready" ? now : lastReadyAt,
    mayBeBypassed,
    lastUnseenAt: mayBeBypassed || before?.mayBeBypassed || lostKeys.length > 0 ? now : lastUnseenAt,
    formerKeys: [...(before?.formerKeys ?? []), ...lostKeys].slice(-MAX_FORMER_KEYS),
    lastOwnedHere: app.owned || (isUnowned && before?.lastOwnedHere === true),
    ownFronts: app.routes
      .filter((route) => frontsOwnService(route) && (route.front.activity || !mustSleep))
      .map(({ key }) => key),
    idleNoticedAt: idleNoticed ? Math.min(before?.idleNoticedAt ?? now, now) : Infinity,
    watchedSince,
    initialCooldownEndsAt: createdAt + (app.settings?.initialCooldownMs ?? 0),
    handoverBeganAt: handingOver && !before?.handingOver ? now : handoverBeganAt,
    handoverEndedAt: before?.handingOver ? now : handoverEndedAt,
  };
}

function frontSlicesOf({ route }: ServedRoute, { frontSlices = [] }: ClusterFacts): FrontSlice[] {
  return frontSlices.filter(
    ({ parentUid, service }) => parentUid === route.uid && service === route.front.service,
  );
}

/** Whether the object names a front Service that could not wake the App yet. */
function lacksFront(served: ServedRoute, facts: ClusterFacts): boolean {
  const { route, resource } = served;
  if (route.front.service === undefined) return false;
  const isInPlace = frontSlicesOf(served, facts).some(
    ({ listed }) => listed.length > 0 || frontsOwnService(route),
  );
  return !isInPlace || frontProblemOf(resource) !== undefined;
}

function isIdleNoticed(served: ServedRoute, facts: ClusterFacts): boolean {
  const idle = idleConditionOf(served.resource);
  if (!frontsOwnService(served.route)) return idle !== undefined;
  return frontSlicesOf(served, facts).some(
    ({ listed, object }) =>
      idle &&
      listed.length > 0 &&
      object.metadata.annotations?.[IDLE_SINCE_ANNOTATION] === idle.lastTransitionTime,
  );
}

function readySinceOf(pods: Pods, before: ObservedApp | undefined, now: number): number {
  if (pods === undefined) return -Infinity;
  if (pods !== "ready") return Infinity;
  return before?.pods === "ready" ? before.readySince : now;
}

function roleOf(app: App, { shard, synced }: ClusterFacts): ObservedApp["role"] {
  const { workload, settings, writer, owned, scaledObjects } = app;
  if (!workload || !settings) return undefined;
  if (writer.kind === "keda") {
    // KEDA does not hear of the requests here until the controller has pointed a ScaledObject at this shard.
    return owned && scaledObjects.some((child) => ownerOf(child) === shard) ? undefined : "wake";
  }
  return owned && synced && scaledObjects.length === 0 && !settings.problem ? "scale" : "wake";
}

function whyStayAwake(
  app: App,
  { served, wakeOnRelease }: ClusterFacts,
  isCommanded: boolean,
): StayAwake | undefined {
  const isLeaving =
    wakeOnRelease && served.some(({ resource, owned }) => owned && isReportedUnclaimed(resource));
  if (isLeaving && wakesOnRelease(app)) return "Release";
  if (isCommanded) return "Command";
  const hasBrokenFront = served.some(
    ({ route, resource }) => route.front.service && frontProblemOf(resource),
  );
  if (hasBrokenFront || app.unseenTraffic.some(cannotWake)) return "DirectRoute";
  if (app.settings?.forceActivation) return "ForceActivation";
  return app.environment && "Environment";
}

/** The interceptors refuse only the requests of route objects that have the command, so all of them must have it. */
function whyMustSleep(
  { environment, routes, settings }: App,
  { sleepOrdered }: ClusterFacts,
  stayAwake: StayAwake | undefined,
  wallNow: number,
): ObservedApp["mustSleep"] {
  if (settings?.pause || stayAwake === "Release") return undefined;
  if (environment) return sleepOrdered ? "Environment" : undefined;
  return routes.every(({ scaling }) => overrideAt(scaling, wallNow)?.goal === "asleep")
    ? "Command"
    : undefined;
}

export function podsIn(slices: readonly EndpointSlice[]): Pods {
  if (slices.length === 0) return undefined;
  const endpoints = slices.flatMap((slice) => slice.endpoints ?? []);
  if (endpoints.some(isReady)) return "ready";
  return endpoints.some(({ conditions }) => !conditions?.terminating) ? "unready" : "none";
}
