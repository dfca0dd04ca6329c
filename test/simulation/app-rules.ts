/** The rules for sleeping, waking and `Ready`. They judge by what the world knows, and never ask a scaler. */
import { keyOf, makeKey } from "../../shared/api/meta.ts";
import { ownerOf, servingShards } from "../../shared/api/names.ts";
import * as kinds from "../../shared/api/resources.ts";
import * as apps from "./apps.ts";
import type { Visit } from "./cluster/traffic.ts";
import type { Workload } from "./cluster/workloads.ts";
import { USUAL_LAG_MS } from "./history.ts";
import type { Pod } from "./pods.ts";
import { PERIODS } from "./shards.ts";
import type { Change } from "./stand-ins/api-server.ts";
import type { World } from "./world.ts";

export const SLEEPS_ONLY_IDLE = "only an idle app sleeps";
export const CAN_WAKE = "a sleeping app can be woken";
export const READY_IS_TRUE = "Ready means served";

/** A report and the write that crosses it. */
export const REPORT_LAG_MS = 200;
/** A scaler takes this long to notice that a load stream has stopped, or that it has itself stalled. */
const SILENCE_MS = 3500 + REPORT_LAG_MS;
const WAKE_WITHIN_MS = 5000;
export const CONDITION_WITHIN_MS = 30_000;

export function saysReady({ status }: any): boolean {
  return status?.conditions?.some((each: any) => each.type === "Ready" && each.status === "True") ?? false;
}

export class AppRules {
  readonly #world: World;
  /** Since when each object, by uid and owner, has said `Ready=True` although its owner could know better. */
  #wrongSince = new Map<string, number>();
  /**
   * Workloads that may stay asleep after their route object was taken away or released: a fault may have kept every
   * scaler from seeing that, or the object was paused at a count.
   */
  readonly #unseenLoss = new Set<Workload>();

  constructor(world: World) {
    this.#world = world;
    world.api.onChange((change) => this.#checkChange(change));
    world.traffic.onVisit((visit) => world.scheduler.after(WAKE_WITHIN_MS, () => this.#checkWoken(visit)));
    world.traffic.onDirectFailure((workload) => this.#checkDirectFailure(workload));
    const everySecond = (): void => (this.#checkReady(), void world.scheduler.after(1000, everySecond));
    everySecond();
  }

  /** At the end: what we put to sleep still has a route object that is served, or that a lost shard would serve. */
  checkNoneStranded(): void {
    const world = this.#world;
    for (const workload of world.workloads.all()) {
      if (!workload.putToSleep || this.#unseenLoss.has(workload) || this.#wasPaused(workload, 0)) continue;
      if (!apps.objectsOf(world, workload).some((object) => world.releases.has(ownerOf(object) ?? "")))
        world.violate(CAN_WAKE, `${apps.nameOf(workload)} was left asleep, and no shard serves it`);
    }
  }

  #checkChange({ now, before, by }: Change): void {
    const world = this.#world;
    if (now?.kind === "Deployment" && by && now.spec.replicas === 0) {
      const workload = world.workloads.of(now.metadata);
      const objection = this.#whyNotIdle(workload, by.process as Pod);
      if (objection)
        world.violate(SLEEPS_ONLY_IDLE, `${by.pod} put ${apps.nameOf(workload)} to sleep, but ${objection}`);
      // A scaler that lags by a whole grace period knows of no release, and an uninstall may end it before it catches up.
      const lagMs = world.scheduler.now - world.history.knownUntil(by.process as Pod);
      if (lagMs > PERIODS.grace && world.shardObject(by.shard)?.spec.drain) this.#unseenLoss.add(workload);
    }
    const isRouteObject = kinds.ROUTE_RESOURCES.some(({ kind }) => kind === before?.kind);
    if (!isRouteObject || ownerOf(before) === undefined || (now && ownerOf(now) !== undefined)) return;
    if (by) this.#checkRelease(before, by.pod);
    else this.#noteLoss(before);
  }

  #whyNotIdle(workload: Workload, scaler: Pod): string | undefined {
    const world = this.#world;
    const { now } = world.scheduler;
    const known = world.history.knownUntil(scaler);
    const versions = apps.versionsSince(world, workload, known);
    if (versions.some(apps.hasPause(["atZero"]))) return undefined;
    if (versions.length > 0 && versions.every(apps.hasPause(apps.PAUSES_AGAINST_SLEEP)))
      return "it is paused";

    const direct = apps.directPathSince(world, workload, known);
    if (direct && !versions.some(apps.allowsDirect)) return `${direct} reaches it directly`;

    const visit = world.traffic.visits.findLast(
      (each) =>
        each.workload === workload &&
        each.endedAt > now - PERIODS.idle + REPORT_LAG_MS &&
        this.#couldKnow(each, scaler, known),
    );
    if (visit) {
      const when = visit.endedAt > now ? "is open" : `ended ${Math.round(now - visit.endedAt)} ms ago`;
      return `a request for ${visit.key} at ${visit.interceptor.name} ${when}`;
    }
    // To a scaler that was stopped meanwhile, a short stay at zero looks like a rollout.
    const { namespace, name, wokeAt } = workload;
    const [before] = world.history.since(wokeAt - USUAL_LAG_MS, makeKey("Deployment", namespace, name));
    const wasStopped = scaler.pauses.some(({ from, to }) => from < wokeAt + USUAL_LAG_MS && to > wokeAt);
    if (before?.spec.replicas > 0 && wasStopped) return undefined;
    return this.#whyStillStarting(workload, versions, known);
  }

  #whyStillStarting(
    { namespace, wokeAt, readyAt }: Workload,
    versions: any[],
    known: number,
  ): string | undefined {
    const { history, scheduler } = this.#world;
    const { now } = scheduler;
    // Only a Service's slices show pods.
    const visible = versions.every(({ metadata }) =>
      history.throughout(wokeAt - USUAL_LAG_MS, makeKey("EndpointSlice", namespace, metadata.name)),
    );
    if (wokeAt > known || !visible) return undefined;
    if (readyAt > known && now - wokeAt >= PERIODS.start) return undefined;
    if (readyAt === Infinity) return `it has had only ${Math.round(now - wokeAt)} ms to start`;
    const servedMs = Math.round(now - readyAt);
    return servedMs < PERIODS.idle - REPORT_LAG_MS ? `it has been ready for only ${servedMs} ms` : undefined;
  }

  /** Whether the scaler can know of this request, or that another shard may be getting such requests. */
  #couldKnow({ key, interceptor, arrivedAt }: Visit, scaler: Pod, known: number): boolean {
    const { history, releases, scheduler } = this.#world;
    const { selects } = releases.get(scaler.shard) ?? { selects: () => false };
    const namespaces = history.since(known, makeKey("Namespace", "", key.split("/")[1]!));
    if (interceptor.shard === scaler.shard) {
      const stalled = Math.max(interceptor.cutOffUntil, ...scaler.pauses.map(({ to }) => to)) > arrivedAt;
      const heard = arrivedAt < scheduler.now - (stalled ? SILENCE_MS : REPORT_LAG_MS);
      // An object that the shard neither serves nor selects is as good as none.
      const [object] = history.since(Math.min(known, arrivedAt), key);
      const isKnown =
        object && (servingShards(object).includes(scaler.shard) || selects(object, namespaces[0]));
      return heard && interceptor.readyAt < known && isKnown;
    }
    return history.throughout(
      known,
      key,
      (object) =>
        servingShards(object).includes(interceptor.shard) &&
        namespaces.every((namespace) => selects(object, namespace)),
    );
  }

  /** A request must wake its app, unless that is paused, or the object or its shard was in turmoil. */
  #checkWoken({ workload, key, interceptor, arrivedAt }: Visit): void {
    const world = this.#world;
    const { history } = world;
    const before = arrivedAt - USUAL_LAG_MS;
    const deployment = makeKey("Deployment", workload.namespace, workload.name);
    if (!history.throughout(arrivedAt, deployment, ({ spec }) => spec.replicas === 0)) return;
    if (!this.#world.history.isCalmSince(arrivedAt) || this.#wasPaused(workload, before)) return;
    if (history.throughout(before, key, (object) => servingShards(object).includes(interceptor.shard)))
      world.violate(
        CAN_WAKE,
        `a request for ${key} at ${interceptor.name} did not wake ${apps.nameOf(workload)}`,
      );
  }

  /** A request that passes no interceptor cannot wake an app, so the app must not be left asleep. */
  #checkDirectFailure(workload: Workload): void {
    const world = this.#world;
    const since = world.scheduler.now - WAKE_WITHIN_MS;
    const direct = apps.directPathSince(world, workload, since);
    if (
      !direct ||
      !workload.putToSleep ||
      !this.#world.history.isCalmSince(since) ||
      this.#wasPaused(workload, since)
    )
      return;
    const versions = apps.versionsSince(world, workload, since);
    const deployment = makeKey("Deployment", workload.namespace, workload.name);
    const asleep = world.history.throughout(since, deployment, ({ spec }) => spec.replicas === 0);
    // A shard finds the workload's other Services by comparing their selectors with that of its route object's Service.
    const visible = apps
      .objectsOf(world, workload)
      .some(
        (object) =>
          apps.hasRunningOwner(world, object) &&
          apps.selectsPodsSince(world, workload, object.metadata.name, since),
      );
    if (asleep && visible && !versions.some(apps.allowsDirect))
      world.violate(CAN_WAKE, `${apps.nameOf(workload)} stays asleep, and requests through ${direct} fail`);
  }

  #checkRelease(object: any, pod: string): void {
    const world = this.#world;
    const workload = world.workloads.of(object.metadata);
    const stillServed = apps.objectsOf(world, workload).some((each) => ownerOf(each) !== undefined);
    if (workload.putToSleep && !stillServed && !this.#wasPaused(workload, 0))
      world.violate(CAN_WAKE, `${pod} released ${keyOf(object)} while ${apps.nameOf(workload)} slept`);
  }

  /** No finalizer holds a route object back, so only a scaler that sees it go can wake its workload. */
  #noteLoss(object: any): void {
    const world = this.#world;
    const { scheduler, history } = world;
    const lostAt = scheduler.now;
    const watched = apps.hasRunningOwner(world, object) && !apps.isDistrusted(world, object);
    // A paused app keeps the count that it has, even if the pause has only just asked for another.
    const isPaused = apps.hasPause(["atTwo"])(object);
    scheduler.after(WAKE_WITHIN_MS, () => {
      if (!watched || isPaused || history.calmSince > lostAt - USUAL_LAG_MS)
        this.#unseenLoss.add(world.workloads.of(object.metadata));
    });
  }

  #checkReady(): void {
    const world = this.#world;
    const { now } = world.scheduler;
    const wrongSince = new Map<string, number>();
    for (const object of world.routeObjects()) {
      if (!saysReady(object) || !apps.hasRunningOwner(world, object)) continue;
      const obstacle = apps.obstacleOf(world, object, { knowable: true });
      if (!obstacle || apps.isDistrusted(world, object)) continue;
      const id = `${object.metadata.uid} ${ownerOf(object)}`;
      wrongSince.set(id, this.#wrongSince.get(id) ?? now);
      if (now - Math.max(wrongSince.get(id)!, world.history.calmSince) > CONDITION_WITHIN_MS)
        world.violate(READY_IS_TRUE, `${keyOf(object)} has said Ready=True for 30 s, but ${obstacle}`);
    }
    this.#wrongSince = wrongSince;
  }

  #wasPaused(workload: Workload, since: number): boolean {
    return apps.versionsSince(this.#world, workload, since).some(apps.hasPause(apps.PAUSES_AGAINST_WAKING));
  }
}
