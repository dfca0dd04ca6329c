import { isDeepStrictEqual } from "node:util";
import { keyOf, makeKey, namespaceOf, splitKey, type Key } from "../../shared/api/meta.ts";
import { ownerOf, servingShards } from "../../shared/api/names.ts";
import { ENVIRONMENTS, HTTP_SCALED_OBJECTS, INTERCEPTOR_ROUTES } from "../../shared/api/resources.ts";
import { serviceNameOf, type RouteResource } from "../../shared/api/route-resource.ts";
import type { TrafficSplit } from "../../shared/api/traffic-split.ts";
import { isFrontSlice, serviceOfSlice } from "../../shared/kube/backends.ts";
import { readFrontSlice } from "../../shared/kube/front-slices.ts";
import { findCondition } from "../../shared/kube/conditions.ts";
import type { Index } from "../../shared/kube/store.ts";
import { AWAKE } from "../../shared/model/app-state.ts";
import { SCALING_IN } from "../../shared/model/scale-in.ts";
import type { ServedRoute } from "../../shared/model/served-route.ts";
import type { Peer } from "../../shared/model/peer.ts";
import { selects } from "../../shared/ownership/selector.ts";
import { tenantOf } from "../../shared/ownership/shard-view.ts";
import { memberKeys } from "../../shared/model/splits.ts";
import { destinationsOf, parentKeyOf } from "./cache/generated-routes.ts";
import type { Cluster } from "./cache/cluster.ts";
import { namespaceKey } from "./reconcilers/grant/observe.ts";
import { namedKeys } from "./reconcilers/split/validate.ts";

/**
 * Turns each change in the caches into the keys that it bears on. It runs in every replica, because looking at an
 * object's handover also starts that replica's timer for it. Only the leader's `enqueue` does anything.
 */
export class EventHandlers {
  readonly #cluster: Cluster;
  readonly #enqueue: (key: Key) => void;
  readonly #splitsOf: Index<TrafficSplit>;
  /** Objects that another shard is expected to claim. That shard usually does, so they get no job while they wait. */
  readonly #standby = new Set<Key>();

  constructor(cluster: Cluster, enqueue: (key: Key) => void) {
    const { view, matches, splits, routes, scaledObjects, services, peers, routeSchema } = cluster;
    this.#cluster = cluster;
    this.#enqueue = enqueue;
    this.#splitsOf = splits.store.index((split) => [...namedKeys(split), ...memberKeys(split)]);
    const usersOf = view.stores.objects.index((object) => [
      `${namespaceOf(object)}/${serviceNameOf(object)}`,
    ]);

    view.onChange((key, now, before) => onlyStateDiffers(now, before) || this.#objectChanged(key));
    view.environments.onChange((key) => this.#environmentChanged(key));
    view.stores.namespaces.onChange((now, before) => {
      const name = (now ?? before)?.metadata.name ?? "";
      for (const environment of view.environments.store.inNamespace(name))
        this.#enqueueObject(keyOf(environment));
    });
    matches.onChange((match, _winner, before) => {
      for (const key of [...matches.contendersFor(match), ...(before ? [before.route.key] : [])])
        this.#enqueueObject(key);
    });
    splits.store.onChange((now, before) => {
      for (const split of [now, before]) if (split) this.#splitChanged(split);
    });
    routes.store.onChange((now, before) => {
      for (const route of [now, before]) {
        if (!route) continue;
        this.#childChanged(parentKeyOf(route));
        for (const [member] of destinationsOf(route)) this.#enqueueObject(member);
      }
      if (before && before.metadata.generation !== now?.metadata.generation)
        this.#enqueueGrant(namespaceOf(before));
    });
    cluster.fronts.store.onChange((now, before) => {
      const slice = (now ?? before)!;
      // A front slice without endpoints serves while the app has a ready pod, so the pods' slices matter too.
      const affected = isFrontSlice(slice)
        ? [readFrontSlice(slice)!]
        : cluster.fronts.ofService(serviceOfSlice(slice));
      for (const { parent } of affected) this.#frontChanged(parent, !now && isFrontSlice(slice));
    });
    scaledObjects.onChange((key) => this.#enqueueObject(key));
    services.onChange((now, before, key) => {
      if (isDeepStrictEqual(now?.spec, before?.spec)) return;
      const { namespace, name } = splitKey(key);
      for (const object of usersOf(`${namespace}/${name}`)) {
        this.#enqueueObject(keyOf(object));
        // A split's HTTPRoutes belong to its first backend, and follow the protocol of every member's Service.
        const head = splits.of(keyOf(object))?.head;
        if (head) this.#enqueueObject(head.key);
      }
    });
    cluster.poolKeys.onChange((key) => this.#enqueueObject(key));
    cluster.directRoutes.onChange((service) =>
      usersOf(service).forEach((object) => this.#enqueueObject(keyOf(object))),
    );
    cluster.shards.onChange((now, before) => {
      // Once a shard has nothing left to drain, any label of its own that remains is a stray one.
      if (!now || (now.status?.departing === 0) === (before?.status?.departing === 0)) return;
      const { name } = now.metadata;
      for (const object of view.stores.objects.values()) {
        if (ownerOf(object) !== name && servingShards(object).includes(name))
          this.#enqueueObject(keyOf(object));
      }
    });
    routeSchema.onChange(() => this.enqueueAll());
    view.stores.namespaceGrants.onChange((now, before) => {
      for (const grant of [now, before]) if (grant) enqueue(namespaceKey(tenantOf(grant)));
    });
    peers.onChange((changed) =>
      this.#enqueueWhere((object) => changed.some((peer) => this.#bearsOn(peer, object))),
    );
  }

  enqueueAll(): void {
    this.#enqueueWhere(() => true);
  }

  /** Enqueues the objects that the shards ahead have failed to claim in time, or a Gateway to take up. No event tells of that. */
  enqueueOverdue(): void {
    const { view, gatewaySilence } = this.#cluster;
    for (const key of this.#standby) this.#enqueueObject(key);
    for (const { route, overdue } of gatewaySilence.all()) {
      const parent = overdue ? view.stores.objects.get(parentKeyOf(route) ?? "") : undefined;
      if (parent && findCondition(parent.status?.conditions, "Ready")?.status !== "False")
        this.#enqueueObject(keyOf(parent));
    }
  }

  #enqueueWhere(isAffected: (object: RouteResource) => boolean): void {
    const { view, splits } = this.#cluster;
    for (const object of view.stores.objects.values())
      if (isAffected(object)) this.#enqueueObject(keyOf(object));
    for (const key of view.environments.store.keys()) this.#enqueueObject(key);
    for (const split of splits.store.values()) this.#enqueueSplit(split);
    for (const grant of view.stores.namespaceGrants.values()) this.#enqueueGrant(tenantOf(grant));
  }

  /** Whether a change of this peer can matter to the object. Otherwise one shard's upgrade would make all others resync. */
  #bearsOn({ name, selector }: Peer, object: RouteResource): boolean {
    const { view } = this.#cluster;
    return (
      [view.identity.name, ownerOf(object), ...servingShards(object)].includes(name) ||
      this.#splitsOf(keyOf(object)).length > 0 ||
      view.environments.get(keyOf(object)) !== undefined ||
      (selector !== undefined && selects(selector, object, view.namespaceLabels(namespaceOf(object)) ?? {}))
    );
  }

  /** Besides its parent, a route matters to splits and to objects with the same matches, which wait for it to exist. */
  #childChanged(parent: Key | undefined): void {
    if (parent === undefined) return;
    const { matches } = this.#cluster;
    const competitors = matches.candidatesOf(parent).flatMap(({ match }) => matches.contendersFor(match));
    for (const key of new Set([parent, ...competitors])) this.#enqueueObject(key);
    this.#enqueueSuperseded(parent);
    for (const split of this.#splitsOf(parent)) this.#enqueueSplit(split);
  }

  /** An object that is Ready stays so while its app sleeps and wakes, so only the removal of a slice matters to it. */
  #frontChanged(key: Key, wasRemoved: boolean): void {
    const object = this.#cluster.view.served(key);
    const isSettled =
      object?.owned && findCondition(object.resource.status?.conditions, "Ready")?.status === "True";
    if (wasRemoved || !isSettled) this.#enqueueObject(key);
  }

  #objectChanged(key: Key): void {
    const { view } = this.#cluster;
    this.#enqueueObject(key);
    this.#enqueueSuperseded(key);
    for (const split of this.#splitsOf(key)) {
      this.#enqueueSplit(split);
      for (const member of memberKeys(split)) this.#enqueueObject(member);
    }
    const object = view.stores.objects.get(key);
    if (!object || !view.ownsOrDrains(object))
      this.#enqueueGrant(splitKey(key).namespace, { unless: object && key });
  }

  /** The view tells of its members. */
  #environmentChanged(key: Key): void {
    const { view } = this.#cluster;
    const environment = view.environments.store.get(key);
    this.#enqueueObject(key);
    if (!environment || !view.owns(environment)) this.#enqueueGrant(splitKey(key).namespace);
  }

  #splitChanged(split: TrafficSplit): void {
    for (const member of memberKeys(split)) this.#enqueueObject(member);
    for (const other of this.#cluster.splits.store.inNamespace(namespaceOf(split))) this.#enqueueSplit(other);
  }

  #enqueueSuperseded(key: Key): void {
    const { kind, namespace, name } = splitKey(key);
    if (kind === INTERCEPTOR_ROUTES.kind)
      this.#enqueueObject(makeKey(HTTP_SCALED_OBJECTS.kind, namespace, name));
  }

  #enqueueObject(key: Key): void {
    const { ownership } = this.#cluster;
    const tracked =
      splitKey(key).kind === ENVIRONMENTS.kind ? ownership.getEnvironment(key) : ownership.get(key);
    const state = tracked?.handover.state ?? "Ignored";
    if (state === "Standby") this.#standby.add(key);
    else this.#standby.delete(key);
    if (state !== "Standby" && state !== "Ignored") this.#enqueue(key);
  }

  #enqueueSplit(split: TrafficSplit): void {
    if (this.#cluster.view.trusts(namespaceOf(split))) this.#enqueue(keyOf(split));
  }

  /** Only an existing grant needs a job: a claim creates a missing one. If `unless` is about to be claimed, the grant stays. */
  #enqueueGrant(namespace: string, { unless }: { unless?: Key | undefined } = {}): void {
    const { view, ownership } = this.#cluster;
    if (
      view.namespaceGrantsOf(namespace).length === 0 ||
      (unless && ownership.get(unless)?.handover.state === "Claiming")
    )
      return;
    this.#enqueue(namespaceKey(namespace));
  }
}

/** The scaler writes the `Awake` and `ScalingIn` conditions often, and no reconcile reads them. */
function onlyStateDiffers(now: ServedRoute | undefined, before: ServedRoute | undefined): boolean {
  if (!now || !before || now.resource === before.resource) return false;
  const withoutState = ({ resource: { metadata, status }, owned }: ServedRoute): object => ({
    owned,
    metadata: { ...metadata, resourceVersion: undefined },
    status: {
      ...status,
      conditions: status?.conditions?.filter(({ type }) => type !== AWAKE && type !== SCALING_IN),
    },
  });
  return isDeepStrictEqual(withoutState(now), withoutState(before));
}
