import { type Key, namespaceOf } from "../../shared/api/meta.ts";
import { ownerOf, servingShards } from "../../shared/api/names.ts";
import type { RouteObject } from "../../shared/api/route-object.ts";
import type { ScalingSettings } from "../../shared/config/scaling.ts";
import { type EndpointSlice, serviceOfSlice, slicesByService } from "../../shared/kube/backends.ts";
import type { Index, Store } from "../../shared/kube/store.ts";
import { Listeners } from "../../shared/runtime/listeners.ts";
import { MultiMap } from "../../shared/runtime/multimap.ts";
import { monotonic } from "../../shared/runtime/clock.ts";
import { type Autoscalers, scaledKeys, workloadKey } from "../../shared/kube/autoscalers.ts";
import type { Peers } from "../../shared/ownership/peers.ts";
import type { ServedRoute } from "../../shared/model/served-route.ts";
import type { ShardView } from "../../shared/ownership/shard-view.ts";
import { App } from "./app.ts";
import { divideWork, podsIn, type Situation } from "./situation.ts";

export interface Cluster {
  readonly view: ShardView;
  readonly peers: Peers;
  readonly autoscalers: Autoscalers;
  readonly slices: Store<EndpointSlice>;
}

/** Groups the served route objects by workload, and keeps each group's situation current. */
export class Apps {
  readonly #cluster: Cluster;
  readonly #mode: ScalingSettings["mode"];
  readonly #slicesOf: Index<EndpointSlice>;
  readonly #apps = new Map<string, App>();
  readonly #members = new MultiMap<string, Key>();
  /** By Service: the route objects that name a workload, and those that name none. */
  readonly #withWorkload = new MultiMap<string, Key>();
  readonly #withoutWorkload = new MultiMap<string, Key>();
  readonly #dirty = new Set<string>();
  readonly #changed = new Listeners<[app: App]>();
  readonly #removed = new Listeners<[app: App]>();

  /** Calls the listener when an app appears or its situation may have changed. */
  readonly onChange = this.#changed.add;
  /** Calls the listener when an app has lost its last route object. It keeps its last situation. */
  readonly onRemoved = this.#removed.add;

  constructor(cluster: Cluster, mode: ScalingSettings["mode"]) {
    this.#cluster = cluster;
    this.#mode = mode;
    const { view, peers, autoscalers, slices } = cluster;
    this.#slicesOf = slicesByService(slices);

    view.onChange((_key, now, before) => this.#regroup(now?.route, before?.route));
    slices.onChange((now, before) => {
      for (const slice of [now, before]) if (slice) this.#podsChanged(serviceOfSlice(slice));
    });
    for (const store of [autoscalers.hpas, autoscalers.scaledObjects]) {
      store.onChange((now, before) => {
        for (const object of [now, before])
          for (const key of object ? scaledKeys(object) : []) this.#touch(key);
      });
    }
    peers.onChange(() => this.#apps.forEach(({ key }) => this.#touch(key)));
    for (const { route } of view.allServed()) this.#regroup(route, undefined);
    this.#flush();
  }

  all(): MapIterator<App> {
    return this.#apps.values();
  }

  has(appKey: string): boolean {
    return this.#apps.has(appKey);
  }

  of(key: Key): App | undefined {
    const served = this.#cluster.view.served(key);
    return served && this.#apps.get(appKeyOf(served.route));
  }

  /** The apps for which a route object's traffic counts. */
  counting(key: Key): App[] {
    const route = this.#cluster.view.served(key)?.route;
    if (!route) return [];
    const others = route.scaling.workload ? [] : this.#withWorkload.get(serviceOf(route));
    return [...new Set([key, ...others].flatMap((member) => this.of(member) ?? []))];
  }

  /** Call now and then. No event tells that a watch has failed, or has recovered with nothing new. */
  followSync(): void {
    const synced = new Map<string, boolean>();
    for (const { key, namespace, situation } of this.#apps.values()) {
      if (!synced.has(namespace)) synced.set(namespace, this.#isSynced(namespace));
      if (situation.synced !== synced.get(namespace)) this.#touch(key);
    }
  }

  #isSynced(namespace: string): boolean {
    const { view, autoscalers } = this.#cluster;
    return view.stores.objects.isSynced(namespace) && autoscalers.isSynced(namespace);
  }

  #regroup(now: RouteObject | undefined, before: RouteObject | undefined): void {
    if (before) {
      this.#members.delete(appKeyOf(before), before.key);
      this.#byService(before).delete(serviceOf(before), before.key);
    }
    if (now) {
      this.#members.add(appKeyOf(now), now.key);
      this.#byService(now).add(serviceOf(now), now.key);
    }
    for (const route of [now, before]) {
      if (!route) continue;
      this.#touch(appKeyOf(route));
      const others = route.scaling.workload ? this.#withoutWorkload : this.#withWorkload;
      if (now !== before) for (const key of others.get(serviceOf(route))) this.#touch(this.of(key)?.key);
    }
  }

  #byService({ scaling }: RouteObject): MultiMap<string, Key> {
    return scaling.workload ? this.#withWorkload : this.#withoutWorkload;
  }

  #podsChanged(service: string): void {
    for (const key of [...this.#withWorkload.get(service), ...this.#withoutWorkload.get(service)]) {
      const app = this.of(key);
      app?.replicas.doubt();
      this.#touch(app?.key);
    }
  }

  /** Changes come in batches, and a workload with many route objects is worked out once for each batch. */
  #touch(appKey: string | undefined): void {
    if (appKey === undefined) return;
    if (this.#dirty.size === 0) setImmediate(() => this.#flush());
    this.#dirty.add(appKey);
  }

  #flush(): void {
    for (const key of this.#dirty) {
      this.#dirty.delete(key);
      const situation = this.#assess(key);
      const known = this.#apps.get(key);
      if (situation) {
        const app = known ?? new App(key, situation, monotonic());
        known?.update(situation, monotonic());
        this.#apps.set(key, app);
        this.#changed.emit(app);
      } else if (known) {
        this.#apps.delete(key);
        this.#removed.emit(known);
      }
    }
  }

  #assess(appKey: string): Situation | undefined {
    const { view, autoscalers } = this.#cluster;
    const members = [...this.#members.get(appKey)].flatMap((key) => view.served(key) ?? []);
    const [first] = members;
    if (!first) return undefined;

    const namespace = namespaceOf(first.resource);
    const { workload } = first.route.scaling;
    const services = [...new Set(members.map(({ route }) => serviceOf(route)))];
    const borrowed = workload ? services.flatMap((service) => [...this.#withoutWorkload.get(service)]) : [];
    const synced = this.#isSynced(namespace);
    return {
      synced,
      workload: workload && { ...workload, namespace },
      members,
      keys: [...members.map(({ route }) => route.key), ...borrowed],
      ...divideWork(members, { mode: this.#mode, synced, ...autoscalers.of(appKey) }),
      pods: podsIn(services.flatMap(this.#slicesOf)),
      handingOver: members.some((member) => this.#isServedElsewhere(member)),
    };
  }

  #isServedElsewhere({ resource }: ServedRoute): boolean {
    const { view, peers } = this.#cluster;
    return [ownerOf(resource), ...servingShards(resource)].some(
      (shard) => shard !== undefined && shard !== view.identity.name && peers.isAlive(shard),
    );
  }
}

function appKeyOf({ key, namespace, scaling }: RouteObject): string {
  return scaling.workload ? workloadKey(namespace, scaling.workload) : key;
}

function serviceOf({ namespace, target }: RouteObject): string {
  return `${namespace}/${target.service}`;
}
