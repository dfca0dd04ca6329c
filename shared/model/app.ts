/**
 * An App is what wakes and sleeps as one: a workload and the route objects that name it, and with them their Environment if
 * they have one. The controller, the scaler and the CLI all get their Apps from `buildApp`, so they cannot disagree about who
 * scales a workload or by which settings.
 */
import type { Key, Problem } from "../api/meta.ts";
import type { RouteObject } from "../api/route-object.ts";
import type { Scaling, Target } from "../api/scaling.ts";
import type { ScalingSettings } from "../config/scaling.ts";
import { type Hpa, type ScaledObject, scaledKeys, workloadKey } from "../kube/autoscalers.ts";
import type { DirectRoute } from "../kube/direct-routes.ts";
import type { Workload } from "../kube/scale.ts";
import type { Environment } from "./environment.ts";
import { formerFrontService, frontsOwnService, leadsThroughFront } from "./front-service.ts";
import type { ServedRoute } from "./served-route.ts";
import type { ForeignRoute, UnseenTraffic } from "./unseen-traffic.ts";
import { byAge, chooseWriter, isLive, type Writer } from "./writer.ts";

export interface App {
  readonly key: string;
  readonly namespace: string;
  /** Undefined for a route object that names no workload. Such an object is an App by itself. */
  readonly workload: Workload | undefined;
  /** The App's route objects, oldest first. There is at least one. */
  readonly routes: readonly RouteObject[];
  /** Whether the shard owns any of the route objects. It also serves unclaimed ones and those that it drains. */
  readonly owned: boolean;
  /** If set, it decides when the workload wakes and sleeps, and the settings decide only the count in between. */
  readonly environment?: Environment | undefined;
  /** The Services behind the route objects, as `namespace/name`. */
  readonly services: readonly string[];
  /** The route objects whose traffic counts: the App's own, and those that name one of its Services but no workload. */
  readonly trafficKeys: readonly Key[];
  /** Traffic that cannot wake the App comes first. */
  readonly unseenTraffic: readonly UnseenTraffic[];
  /** The ScaledObjects that scale the App, without those that are being deleted. */
  readonly scaledObjects: readonly ScaledObject[];
  readonly writer: Writer;
  /** The most requests that one pod may have open: the smallest limit among the route objects. */
  readonly maxConcurrency: number | undefined;
  /** Undefined if the user's ScaledObject scales the App, or if every route object has opted out. */
  readonly settings: AppSettings | undefined;
  /** At most one for each route object. */
  readonly problems: readonly AppProblem[];
}

/** The bounds, periods, targets and pause by which an App is scaled. */
export interface AppSettings extends Omit<Scaling, "workload" | "optOut"> {
  /** The route object that the settings come from: the oldest that has not opted out. */
  readonly from: RouteObject;
  /** Set if the user's HPA decides every count from this one up. */
  readonly hpaMin: number | undefined;
}

/** Why a route object's scaling settings do not take effect as they are written. */
export type AppProblem = { readonly route: RouteObject } & (
  | { readonly type: "InvalidSettings"; readonly problem: Problem }
  | { readonly type: "NoWorkload" }
  | { readonly type: "SharedWorkload"; readonly settingsFrom: RouteObject }
);

/** A route object that a shard serves, and whether the shard owns it. */
export type AppRoute = Pick<ServedRoute, "route" | "owned" | "environment">;

/** What Apps are built from. The lists may be in any order, and may include objects of other Apps. */
export interface AppResources {
  readonly routes: readonly AppRoute[];
  readonly hpas: readonly Hpa[];
  readonly scaledObjects: readonly ScaledObject[];
  readonly directRoutes?: readonly DirectRoute[];
  readonly foreignRoutes?: readonly ForeignRoute[];
  /** Why an activity query gives no data, by its name. */
  readonly missingActivity?: ReadonlyMap<string, string | undefined>;
}

/** Builds the App that `member` belongs to. `member` replaces any other version of itself in the resources. */
export function buildApp(member: AppRoute, resources: AppResources, mode: ScalingSettings["mode"]): App {
  const key = appKeyOf(member.route);
  const { namespace } = member.route;
  const others = resources.routes.filter(({ route }) => route.key !== member.route.key);
  const members = [member, ...others.filter(({ route }) => appKeyOf(route) === key)];
  const routes = members.map(({ route }) => route).sort(byAge);
  const owned = members.filter((candidate) => candidate.owned).map(({ route }) => route);

  const environment = [member, ...resources.routes].find(
    (candidate) => candidate.environment && appKeyOf(candidate.route) === key,
  )?.environment;

  const scaledObjects = autoscalersOf(key, resources.scaledObjects);
  const hpas = autoscalersOf(key, resources.hpas);
  // Unclaimed and draining objects get requests too, so their settings apply while the shard owns no other.
  const candidates = { routes: owned.length > 0 ? owned : routes, scaledObjects, hpas };
  // KEDA cannot be told to wait for another workload, so an Environment's are scaled natively in either mode.
  const writer = chooseWriter(candidates, environment ? "native" : mode);
  const maxConcurrency = maxConcurrencyOf(routes);
  const settings = settingsOf(writer, maxConcurrency);
  const { workload } = (settings?.from ?? routes[0] ?? member.route).scaling;

  // The traffic of a route object without a workload counts for the workloads behind the same Service.
  const services = new Set(routes.map(serviceKeyOf));
  const sameService = others.map(({ route }) => route).filter((route) => services.has(serviceKeyOf(route)));
  const withoutWorkload = workload ? sameService.filter(({ scaling }) => !scaling.workload).sort(byAge) : [];
  const reachesWorkload =
    workload !== undefined ||
    environment !== undefined ||
    sameService.some(({ scaling }) => scaling.workload);

  return {
    key,
    namespace,
    workload: workload && { ...workload, namespace },
    routes,
    owned: owned.length > 0,
    environment,
    services: [...services],
    trafficKeys: [...routes, ...withoutWorkload].map((route) => route.key),
    unseenTraffic: unseenTrafficOf(key, [...routes, ...withoutWorkload], resources, environment),
    scaledObjects: scaledObjects.filter(isLive),
    writer,
    maxConcurrency,
    settings,
    problems: routes.flatMap((route) => problemOf(route, settings, reachesWorkload) ?? []),
  };
}

/** The key of a route object's App: its workload's key, or its own if it names no workload. */
export function appKeyOf({ key, namespace, scaling }: RouteObject): string {
  return scaling.workload ? workloadKey(namespace, scaling.workload) : key;
}

export function serviceKeyOf({ namespace, target }: RouteObject): string {
  return `${namespace}/${target.service}`;
}

/**
 * The Service by whose name a pool should choose a route object's shard, so that an App's objects get the same one: that of
 * the App's oldest object. An App with one Service thus stays where every release puts it. `others` may include `route`.
 */
export function poolServiceOf(route: RouteObject, others: readonly RouteObject[]): string {
  const withWorkload = [route, ...others].filter(({ scaling }) => scaling.workload).sort(byAge);
  const member = route.scaling.workload
    ? route
    : withWorkload.find((other) => serviceKeyOf(other) === serviceKeyOf(route));
  const oldest = member && withWorkload.find((other) => appKeyOf(other) === appKeyOf(member));
  return (oldest ?? route).target.service;
}

export function maxConcurrencyOf(routes: readonly RouteObject[]): number | undefined {
  const limits = routes.flatMap(({ scaling }) => scaling.maxConcurrency ?? []);
  return limits.length > 0 ? Math.min(...limits) : undefined;
}

/** A pod cannot carry more than its limit, so a higher concurrency target would leave requests waiting for good. */
export function limitTargets(targets: readonly Target[], maxConcurrency = Infinity): readonly Target[] {
  return targets.map((target) =>
    target.metric === "concurrency" && target.value > maxConcurrency
      ? { ...target, value: maxConcurrency }
      : target,
  );
}

/** The fewest replicas that the App has while it is awake. */
export function leastReplicas({ min, hpaMin }: AppSettings): number {
  return hpaMin ?? Math.max(min, 1);
}

/** The count that a wake-up asks for. */
export function wakeReplicasOf(settings: AppSettings): number {
  return Math.max(leastReplicas(settings), Math.min(settings.wakeReplicas ?? 1, settings.max));
}

/** Whether the App gets a replica when a shard stops serving it, because no request could wake it then. */
export function wakesOnRelease({ workload, settings }: App): boolean {
  return workload !== undefined && settings !== undefined && !settings.pause && !settings.pausedScaleOut;
}

function unseenTrafficOf(
  appKey: string,
  routes: readonly RouteObject[],
  { directRoutes = [], foreignRoutes = [], missingActivity }: AppResources,
  environment: Environment | undefined,
): UnseenTraffic[] {
  const services = new Set(routes.map(serviceKeyOf));
  const allowed = new Set(
    routes
      .filter(({ scaling }) => scaling.allowDirectRoutes || environment?.allowDirectRoutes)
      .map(serviceKeyOf),
  );
  const hasWorkload = routes.some(({ scaling }) => scaling.workload);
  const leadsHere = ({ route }: ForeignRoute): boolean =>
    route.scaling.workload ? appKeyOf(route) === appKey : hasWorkload && services.has(serviceKeyOf(route));
  const nameOf = ({ kind, namespace, name }: DirectRoute): string => [kind, namespace, name].join("/");
  return [
    ...directRoutes
      .filter(({ service }) => services.has(service) && !allowed.has(service))
      .filter((directRoute) => !leadsThroughFront(directRoute, routes))
      .sort((a, b) => (nameOf(a) < nameOf(b) ? -1 : 1))
      .map((directRoute) => ({ type: "DirectRoute", directRoute }) as const),
    ...routes
      .flatMap((route) => formerFrontService(route) ?? [])
      .map((service) => ({ type: "FrontServiceRemoved", service }) as const),
    ...routes.filter(frontsOwnService).flatMap((route): UnseenTraffic[] => {
      if (!route.front.activity) return environment?.seesTraffic ? [] : [{ type: "NoActivitySource", route }];
      const message = missingActivity?.get(route.front.activity);
      return message ? [{ type: "ActivityMissing", message }] : [];
    }),
    ...foreignRoutes
      .filter(leadsHere)
      .sort((a, b) => byAge(a.route, b.route))
      .map((foreign) => ({ type: "SplitAcrossShards", ...foreign }) as const),
  ];
}

function autoscalersOf<T extends Hpa | ScaledObject>(appKey: string, autoscalers: readonly T[]): T[] {
  return autoscalers
    .filter((object) => scaledKeys(object).includes(appKey))
    .sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1));
}

function settingsOf(writer: Writer, maxConcurrency: number | undefined): AppSettings | undefined {
  if (!("route" in writer)) return undefined;
  const hpaMin = writer.kind === "hpa" ? Math.max(writer.hpa.spec?.minReplicas ?? 1, 1) : undefined;
  const { scaling } = writer.route;
  const targets = limitTargets(scaling.targets, maxConcurrency);
  return { ...scaling, targets, maxConcurrency, from: writer.route, hpaMin };
}

function problemOf(
  route: RouteObject,
  settings: AppSettings | undefined,
  reachesWorkload: boolean,
): AppProblem | undefined {
  const { problem, optOut } = route.scaling;
  if (problem) return { route, type: "InvalidSettings", problem };
  if (optOut || !settings) return undefined;
  if (!reachesWorkload) return { route, type: "NoWorkload" };
  return settings.from === route ? undefined : { route, type: "SharedWorkload", settingsFrom: settings.from };
}
