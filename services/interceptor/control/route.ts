import { isDeepStrictEqual } from "node:util";
import type { EnvironmentStatus } from "../../../shared/api/environment.ts";
import type { RouteObject, ServiceTarget, StaticRoute } from "../../../shared/api/route-object.ts";
import type { BackendReason } from "../../../shared/model/backend-ready.ts";
import type { UseRules } from "../../../shared/api/use-rules.ts";
import type { Environment } from "../../../shared/model/environment.ts";
import type { Location } from "../../../shared/model/location.ts";
import { MatchTable } from "../../../shared/model/match-table.ts";
import { timetableOf } from "../../../shared/model/override.ts";
import type { ServedRoute } from "../../../shared/model/served-route.ts";
import type { RequestHead } from "../http/message.ts";
import type { RouteLoad } from "../stats/route-load.ts";
import type { RouteStats } from "../stats/route-stats.ts";
import type { Backend } from "./backend.ts";
import type { Backends, ServiceBackend } from "./backends.ts";
import { Burst, type BurstOptions } from "./burst.ts";
import { Destination } from "./destination.ts";
import { ForcedSleep } from "./forced-sleep.ts";
import { IgnoreList } from "./ignore-list.ts";
import type { Limit } from "./limits.ts";
import { Needs } from "./needs.ts";
import { OpenRequests } from "./open-requests.ts";
import { WakeTimer } from "./wake-timer.ts";

/** In these states of an Environment, a member's ready pod does not show that it can answer. */
const INCOMPLETE_STATES: readonly EnvironmentStatus["state"][] = ["Asleep", "Waking", "Sleeping"];

/** A route object that this interceptor serves. The Route and its held requests survive edits of the object. */
export class Route extends Destination {
  object: RouteObject;
  environment: Environment | undefined;
  environmentStatus: EnvironmentStatus | undefined;
  /** Only a route with a waiting page has one, from its first wake-up on. */
  wakeTimer: WakeTimer | undefined;
  readonly open = new OpenRequests();
  readonly #backends: Backends;
  #needs: Needs | undefined;
  #forcedSleep: ForcedSleep | undefined;
  #idle = false;

  // These are created on first use, because most routes of a large shard are asleep.
  #primary: ServiceBackend | undefined;
  #fallback: ServiceBackend | undefined;
  #staticRoutes: { route: StaticRoute; table: MatchTable<true> }[] | undefined;
  #ignoreList: IgnoreList | undefined;

  constructor(object: RouteObject, backends: Backends, load: RouteLoad, stats: RouteStats) {
    super(load, stats);
    this.object = object;
    this.#backends = backends;
    this.#followTimetable();
  }

  get primary(): Backend {
    if (this.#primary === undefined) {
      const { namespace, target } = this.object;
      this.#primary = this.#backends.open({ ...target, namespace, byPod: this.limit !== undefined }, this);
      if (this.#idle) this.#primary.raiseFence("idle");
    }
    return this.#primary;
  }

  override get fallback(): Backend | undefined {
    const { namespace, coldStart } = this.object;
    if (coldStart.fallback === undefined) return undefined;
    return (this.#fallback ??= this.#backends.open({ ...coldStart.fallback, namespace }, this));
  }

  override get needsMet(): boolean {
    return this.#needs === undefined || this.#needs.met;
  }

  override get pausedAsleep(): boolean {
    const status = this.environmentStatus;
    return status?.state === "Paused" && Boolean(status.savedReplicas?.length);
  }

  override get asleepUntil(): number | undefined {
    return this.#forcedSleep?.until;
  }

  setEnvironment({
    environment,
    environmentStatus,
  }: Pick<ServedRoute, "environment" | "environmentStatus">): void {
    if (environment === this.environment && environmentStatus === this.environmentStatus) return;
    this.environment = environment;
    this.environmentStatus = environmentStatus;
    this.#needs?.close();
    this.#needs =
      environment && INCOMPLETE_STATES.includes(environmentStatus?.state)
        ? new Needs(servicesNeededBy(this.object, environment), this.#backends, () => this.onBackendChange())
        : undefined;
    this.#followTimetable();
    this.onBackendChange();
  }

  /** Whether a Service of the route's namespace has a ready pod. */
  isServiceReady(service: string): boolean {
    return this.#backends.hasReadyPod(`${this.object.namespace}/${service}`);
  }

  override onCold(bursts: BurstOptions): void {
    if (!this.burst?.awaitsFirstPod) this.burst = bursts.periodMs > 0 ? new Burst(this, bursts) : undefined;
    if (this.object.waitingPage) (this.wakeTimer ??= new WakeTimer()).onCold(performance.now(), this.hasHeld);
  }

  override onBackendChange(): void {
    if (this.#primary?.ready) this.wakeTimer?.onReady(performance.now(), this.hasHeld);
    super.onBackendChange();
  }

  setLimit(limit: Limit | undefined): void {
    if (isDeepStrictEqual(limit, this.limit)) return;
    // A limit needs the pods' own addresses, where the backend may have had the cluster IP.
    if ((limit === undefined) !== (this.limit === undefined))
      this.#primary = this.#keep(this.#primary, undefined);
    this.limit = limit;
    this.onBackendChange();
  }

  /** Takes the reason of the object's `BackendReady` condition. */
  setBackendReason(reason: BackendReason | undefined): void {
    if (reason === this.backendReason) return;
    this.backendReason = reason;
    this.onBackendChange();
  }

  /** Call this with whether the scaler is about to put the app to sleep, or has. A request then waits for its decision. */
  setIdle(idle: boolean): void {
    if (idle === this.#idle) return;
    this.#idle = idle;
    if (idle) this.primary.raiseFence("idle");
    else this.#primary?.liftFence("idle");
  }

  override staticRouteFor(location: Location): StaticRoute | undefined {
    if (this.object.staticRoutes.length === 0) return undefined;
    this.#staticRoutes ??= this.object.staticRoutes.map((route) => {
      const table = new MatchTable<true>();
      for (const match of route.matches) table.set(match, true);
      return { route, table };
    });
    return this.#staticRoutes.find(({ table }) => table.find(location))?.route;
  }

  /** Whether the object's annotations, or else the shard's `defaults`, say that the request is no use of the app. */
  ignores(request: RequestHead, location: Location, defaults: UseRules): boolean {
    return (this.#ignoreList ??= new IgnoreList(this.object.use, defaults)).has(request, location);
  }

  update(object: RouteObject): void {
    this.object = object;
    this.#staticRoutes = this.#ignoreList = undefined;
    this.#primary = this.#keep(this.#primary, object.target);
    this.#fallback = this.#keep(this.#fallback, object.coldStart.fallback);
    this.#followTimetable();
    this.onBackendChange();
  }

  /** Routes the held requests again. Requests that have reached the app finish. */
  remove(): void {
    this.removed = true;
    this.#needs?.close();
    this.#forcedSleep?.close();
    this.#needs = this.#forcedSleep = undefined;
    this.#primary = this.#keep(this.#primary, undefined);
    this.#fallback = this.#keep(this.#fallback, undefined);
    this.onBackendChange();
    for (const request of this.open.toArray()) request.onRouteRemoved();
  }

  #followTimetable(): void {
    const timetable = timetableOf({ route: this.object, environment: this.environment });
    if (timetable === this.#forcedSleep?.timetable) return;
    this.#forcedSleep?.close();
    const canForceSleep = [...timetable.commands, ...(timetable.schedule?.windows ?? [])].some(
      ({ goal }) => goal === "asleep",
    );
    this.#forcedSleep = canForceSleep ? new ForcedSleep(timetable, () => this.onBackendChange()) : undefined;
  }

  #keep(backend: ServiceBackend | undefined, target: ServiceTarget | undefined): ServiceBackend | undefined {
    if (backend === undefined) return undefined;
    if (backend.target.service === target?.service && backend.target.port === target.port) return backend;
    this.#backends.close(backend);
    return undefined;
  }
}

function servicesNeededBy({ key, namespace }: RouteObject, { members, steps }: Environment): string[] {
  const needs = members.find((member) => member.key === key)?.needs ?? [];
  return steps.flatMap((step) =>
    step.service && needs.includes(step.key) ? `${namespace}/${step.service}` : [],
  );
}
