import type { Key } from "../../shared/api/meta.ts";
import { ownerOf, servingShards } from "../../shared/api/names.ts";
import type { RouteObject } from "../../shared/api/route-object.ts";
import type { ScalingSettings } from "../../shared/config/scaling.ts";
import type { Autoscalers } from "../../shared/kube/autoscalers.ts";
import { type EndpointSlice, serviceOfSlice, slicesByService } from "../../shared/kube/backends.ts";
import type { DirectRoutes } from "../../shared/kube/direct-routes.ts";
import { type FrontSlice, indexFrontSlices, readFrontSlice } from "../../shared/kube/front-slices.ts";
import type { Index, Store } from "../../shared/kube/store.ts";
import { AppIndex, type FindBypasses } from "../../shared/model/app-index.ts";
import { appKeyOf, serviceKeyOf } from "../../shared/model/app.ts";
import { frontsOwnService } from "../../shared/model/front-service.ts";
import { nextBoundary } from "../../shared/model/override.ts";
import type { ServedRoute } from "../../shared/model/served-route.ts";
import { TargetIndex } from "../../shared/model/target-index.ts";
import type { Peers } from "../../shared/ownership/peers.ts";
import type { ShardView } from "../../shared/ownership/shard-view.ts";
import { monotonic } from "../../shared/runtime/clock.ts";
import { Listeners } from "../../shared/runtime/listeners.ts";
import type { ActivityStatus } from "./collector/activity-poller.ts";
import { observeApp, type ObservedApp } from "./policy/observed-app.ts";
import { ScaleCache, type TrackedApp } from "./policy/scale-cache.ts";

export interface Caches {
  readonly view: ShardView;
  readonly peers: Pick<Peers, "get" | "isAlive" | "onChange">;
  readonly autoscalers: Autoscalers;
  readonly slices: Store<EndpointSlice>;
  readonly directRoutes: DirectRoutes;
  readonly activity?: ActivityStatus;
}

/** A timer does not follow the wall clock when that is set, so none runs for longer. */
const MAX_EXPIRY_WAIT_MS = 60_000;

type Settings = Pick<ScalingSettings, "mode" | "wakeOnRelease">;

/** Keeps an up-to-date observation of each App that the shard serves. */
export class AppTracker {
  readonly #caches: Caches;
  readonly #index: AppIndex;
  readonly #ownedElsewhere: TargetIndex;
  readonly #settings: Settings;
  readonly #slicesOf: Index<EndpointSlice>;
  readonly #frontSlicesOf: (routeKey: Key) => FrontSlice[];
  readonly #apps = new Map<string, TrackedApp>();
  readonly #sleepOrdered = new Set<string>();
  /** For each App with a command in force, the timer for its end. */
  readonly #expiries = new Map<string, NodeJS.Timeout>();
  readonly #dirty = new Set<string>();
  readonly #changed = new Listeners<[tracked: TrackedApp]>();
  readonly #removed = new Listeners<[tracked: TrackedApp]>();
  readonly #abandoned = new Listeners<[tracked: TrackedApp]>();
  readonly #isAbandoned = new WeakSet<TrackedApp>();

  /** Calls the listener when an App appears or may have changed. */
  readonly onChange = this.#changed.add;
  /** Calls the listener with the last observation of an App that has lost its last route object. */
  readonly onRemoved = this.#removed.add;
  /** Calls the listener once when an App of this shard's has lost its owner, and a drain keeps the shard from claiming it again. */
  readonly onAbandoned = this.#abandoned.add;

  constructor(caches: Caches, settings: Settings) {
    const { view, peers, autoscalers, slices, directRoutes, activity } = caches;
    const shard = view.identity.name;
    this.#settings = settings;
    this.#caches = caches;
    this.#index = new AppIndex(view, autoscalers, settings.mode);
    this.#ownedElsewhere = new TargetIndex(
      view.stores.objects,
      (object) => (ownerOf(object) ?? shard) !== shard,
    );
    this.#slicesOf = slicesByService(slices);
    this.#frontSlicesOf = indexFrontSlices(slices, (front) => (front.shard === shard ? [front.parent] : []));

    this.#index.onChange((appKey) => this.#markDirty(appKey));
    // The index ignores labels and status, but handovers and conditions depend on them.
    view.onChange((_key, served) => served && this.#markDirty(appKeyOf(served.route)));
    peers.onChange(() => this.#apps.keys().forEach((appKey) => this.#markDirty(appKey)));
    slices.onChange((now, before) => {
      for (const slice of [now, before]) {
        const front = readFrontSlice(slice);
        if (front) for (const appKey of this.#index.keysByTraffic(front.parent)) this.#markDirty(appKey);
        else if (slice) this.#podsChanged(serviceOfSlice(slice));
      }
    });
    activity?.onChange((query) => {
      for (const { app } of this.all()) if (queriesOf(app.routes).includes(query)) this.#markDirty(app.key);
    });
    directRoutes.onChange((service) => this.#targetChanged(service));
    this.#ownedElsewhere.onChange((targets) => targets.forEach((target) => this.#targetChanged(target)));
    for (const appKey of this.#index.keys()) this.#update(appKey);
  }

  all(): MapIterator<TrackedApp> {
    return this.#apps.values();
  }

  get(appKey: string): TrackedApp | undefined {
    return this.#apps.get(appKey);
  }

  /** The Apps for which a route object's traffic counts. */
  byTraffic(routeKey: Key): TrackedApp[] {
    return [...this.#index.keysByTraffic(routeKey)].flatMap((appKey) => this.#apps.get(appKey) ?? []);
  }

  /** Tells an Environment's workload to go to zero, or takes that back. It counts at once, before any pending write. */
  orderSleep(appKey: string, ordered: boolean): void {
    if (this.#sleepOrdered.has(appKey) === ordered) return;
    if (ordered) this.#sleepOrdered.add(appKey);
    else this.#sleepOrdered.delete(appKey);
    this.#update(appKey);
  }

  /** Call this periodically, because no event says that a watch has failed, or has recovered with nothing new. */
  checkSync(): void {
    const byNamespace = Map.groupBy(this.all(), ({ app }) => app.namespace);
    for (const [namespace, apps] of byNamespace) {
      const synced = isSynced(this.#caches, namespace);
      for (const { app } of apps) if (app.synced !== synced) this.#markDirty(app.key);
    }
  }

  /** Has an App's count read again. */
  invalidate(appKey: string): void {
    this.#apps.get(appKey)?.cache.invalidate();
    this.#markDirty(appKey);
  }

  /** A change of pods is the only sign that someone else may have changed the count. */
  #podsChanged(service: string): void {
    for (const appKey of this.#index.keysByService(service)) this.invalidate(appKey);
  }

  /** Takes the key of a Service or of a workload. */
  #targetChanged(target: string): void {
    if (this.#apps.has(target)) this.#markDirty(target);
    for (const appKey of this.#index.keysByService(target)) this.#markDirty(appKey);
  }

  /** Watch events come in batches, and an App with many route objects is rebuilt once for each batch. */
  #markDirty(appKey: string): void {
    if (this.#dirty.size === 0) setImmediate(() => this.#dirty.forEach((key) => this.#update(key)));
    this.#dirty.add(appKey);
  }

  #update(appKey: string): void {
    this.#dirty.delete(appKey);
    const known = this.#apps.get(appKey);
    const wallNow = Date.now();
    const app = this.#observe(appKey, known?.app, wallNow);
    this.#watchExpiry(appKey, app, wallNow);
    if (app) {
      const tracked = known ?? { app, cache: new ScaleCache() };
      if (mayHaveBeenWoken(tracked.app, app)) tracked.cache.invalidate();
      tracked.app = app;
      this.#apps.set(appKey, tracked);
      this.#changed.emit(tracked);
      this.#checkAbandoned(tracked);
    } else if (known) {
      this.#apps.delete(appKey);
      this.#removed.emit(known);
    }
  }

  #checkAbandoned(tracked: TrackedApp): void {
    const { view, peers } = this.#caches;
    const { owned, lastOwnedHere } = tracked.app;
    if (owned || !lastOwnedHere || !peers.get(view.identity.name)?.draining) {
      this.#isAbandoned.delete(tracked);
    } else if (!this.#isAbandoned.has(tracked)) {
      this.#isAbandoned.add(tracked);
      this.#abandoned.emit(tracked);
    }
  }

  #watchExpiry(appKey: string, app: ObservedApp | undefined, wallNow: number): void {
    clearTimeout(this.#expiries.get(appKey));
    this.#expiries.delete(appKey);
    if (!app?.timetable.commands.length) return;
    const leftMs = nextBoundary(app.timetable, wallNow) - wallNow;
    if (leftMs === Infinity) return;
    this.#expiries.set(
      appKey,
      setTimeout(() => this.#update(appKey), Math.min(leftMs, MAX_EXPIRY_WAIT_MS)).unref(),
    );
  }

  #observe(appKey: string, before: ObservedApp | undefined, wallNow: number): ObservedApp | undefined {
    const app = this.#index.get(appKey, (routes) => this.#findBypasses(routes));
    if (!app) return undefined;
    const served = this.#index.routesOf(appKey);
    const facts = {
      shard: this.#caches.view.identity.name,
      served,
      slices: app.services.flatMap(this.#slicesOf),
      frontSlices: app.routes.flatMap(({ key }) => this.#frontSlicesOf(key)),
      backends: app.services.flatMap((key) => this.#caches.directRoutes.service(key) ?? []),
      wakeOnRelease: this.#settings.wakeOnRelease,
      sleepOrdered: this.#sleepOrdered.has(appKey),
      handingOver: served.some((route) => this.#isServedElsewhere(route)),
      synced:
        isSynced(this.#caches, app.namespace) &&
        !queriesOf(app.routes).some((query) => this.#caches.activity?.isPending(query)),
    };
    return observeApp(app, facts, before, { now: monotonic(), wallNow });
  }

  #findBypasses(routes: readonly RouteObject[]): ReturnType<FindBypasses> {
    const { view, peers, directRoutes, activity } = this.#caches;
    const services = [...new Set(routes.map(serviceKeyOf))];
    return {
      directRoutes: services.flatMap((service) => directRoutes.to(service)),
      missingActivity: new Map(queriesOf(routes).map((query) => [query, activity?.whyMissing(query)])),
      foreignRoutes: this.#ownedElsewhere
        .find([...services, ...routes.map(appKeyOf)])
        .flatMap(({ resource, route }) => {
          // An object that this shard still serves is in a handover, which is accounted for as such.
          const owner = view.served(route.key) ? undefined : peers.get(ownerOf(resource));
          return owner ? { route, shard: owner.name } : [];
        }),
    };
  }

  #isServedElsewhere({ resource }: ServedRoute): boolean {
    const { view, peers } = this.#caches;
    return [ownerOf(resource), ...servingShards(resource)].some(
      (shard) => shard !== undefined && shard !== view.identity.name && peers.isAlive(shard),
    );
  }
}

/** Whether every watch that bears on a namespace's Apps is running. */
export function isSynced({ view, autoscalers, slices, directRoutes }: Caches, namespace: string): boolean {
  const caches = [view.stores.objects, view.environments.store, autoscalers, slices, directRoutes];
  return !view.stores.scope?.isPending(namespace) && caches.every((cache) => cache.isSynced(namespace));
}

/**
 * Another shard can wake an App during a handover, and another replica while the App has no owner. Pods that its Service does not select
 * give no sign of that.
 */
function mayHaveBeenWoken(before: ObservedApp, now: ObservedApp): boolean {
  if (before.handingOver && !now.handingOver) return true;
  if (!before.lastOwnedHere || !now.owned) return false;
  const uids = new Set(before.routes.map(({ uid }) => uid));
  return !before.owned || !now.routes.some(({ uid }) => uids.has(uid));
}

/** The names of the activity queries that some route objects depend on. */
function queriesOf(routes: readonly RouteObject[]): string[] {
  return routes.filter(frontsOwnService).flatMap(({ front }) => front.activity ?? []);
}
