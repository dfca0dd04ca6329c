import { isDeepStrictEqual } from "node:util";
import { keyOf, makeKey, namespaceOf, splitKey, type Key } from "../../shared/api/meta.ts";
import { ownerOf, servingShards } from "../../shared/api/names.ts";
import { HTTP_SCALED_OBJECTS, INTERCEPTOR_ROUTES } from "../../shared/api/resources.ts";
import { serviceNameOf, type RouteResource } from "../../shared/api/route-resource.ts";
import type { TrafficSplit } from "../../shared/api/traffic-split.ts";
import type { Index } from "../../shared/kube/store.ts";
import type { Peer } from "../../shared/model/peer.ts";
import { selects } from "../../shared/ownership/selector.ts";
import { tenantOf } from "../../shared/ownership/shard-view.ts";
import { memberKeys } from "../../shared/model/splits.ts";
import { destinationsOf, parentKeyOf } from "./children/generated-routes.ts";
import type { Cluster } from "./cluster.ts";
import { namespaceKey } from "./reconcile/namespace.ts";
import { namedKeys } from "./reconcile/split-verdict.ts";

/**
 * Turns each change in the caches into the keys that it bears on. It runs in every replica, since asking for an
 * object's standing also keeps its time, though only the leader's `enqueue` does anything.
 */
export class Triggers {
  readonly #cluster: Cluster;
  readonly #enqueue: (key: Key) => void;
  readonly #splitsOf: Index<TrafficSplit>;
  /** Objects that another shard is expected to claim. Most soon are, so they cost no job until then. */
  readonly #waiting = new Set<Key>();

  constructor(cluster: Cluster, enqueue: (key: Key) => void) {
    const { view, matches, splits, routes, scaledObjects, services, peers, routeSchema } = cluster;
    this.#cluster = cluster;
    this.#enqueue = enqueue;
    this.#splitsOf = splits.store.index((split) => [...namedKeys(split), ...memberKeys(split)]);
    const usersOf = view.stores.objects.index((object) => [
      `${namespaceOf(object)}/${serviceNameOf(object)}`,
    ]);

    view.onChange((key) => this.#objectChanged(key));
    matches.onChange((match, _winner, before) => {
      for (const { route } of [...matches.candidatesFor(match), ...(before ? [before] : [])])
        this.#object(route.key);
    });
    splits.store.onChange((now, before) => {
      for (const split of [now, before]) if (split) this.#splitChanged(split);
    });
    routes.store.onChange((now, before) => {
      for (const route of [now, before]) {
        if (!route) continue;
        this.#childChanged(parentKeyOf(route));
        for (const [member] of destinationsOf(route)) this.#object(member);
      }
      if (before && before.metadata.generation !== now?.metadata.generation)
        this.#namespace(namespaceOf(before));
    });
    scaledObjects.onChange((key) => this.#object(key));
    services.onChange((now, before, key) => {
      if (isDeepStrictEqual(now?.spec, before?.spec)) return;
      const { namespace, name } = splitKey(key);
      for (const object of usersOf(`${namespace}/${name}`)) {
        this.#object(keyOf(object));
        // A split's HTTPRoutes belong to its first backend, and follow the protocol of every member's Service.
        const head = splits.of(keyOf(object))?.head;
        if (head) this.#object(head.key);
      }
    });
    routeSchema.onChange(() => this.everything());
    view.stores.namespaceGrants.onChange((now, before) => {
      for (const record of [now, before]) if (record) enqueue(namespaceKey(tenantOf(record)));
    });
    peers.onChange((changed) => this.#all((object) => changed.some((peer) => this.#bearsOn(peer, object))));
  }

  everything(): void {
    this.#all(() => true);
  }

  /** Looks again at the objects whose turn comes by time alone. */
  tick(): void {
    for (const key of this.#waiting) this.#object(key);
  }

  #all(isAffected: (object: RouteResource) => boolean): void {
    const { view, splits } = this.#cluster;
    for (const object of view.stores.objects.values()) if (isAffected(object)) this.#object(keyOf(object));
    for (const split of splits.store.values()) this.#split(split);
    for (const record of view.stores.namespaceGrants.values()) this.#namespace(tenantOf(record));
  }

  /** Most shards have nothing to do with each other's objects, and one's upgrade must not set them all to work. */
  #bearsOn({ name, selector }: Peer, object: RouteResource): boolean {
    const { view } = this.#cluster;
    return (
      [view.identity.name, ownerOf(object), ...servingShards(object)].includes(name) ||
      this.#splitsOf(keyOf(object)).length > 0 ||
      (selector !== undefined && selects(selector, object, view.namespaceLabels(namespaceOf(object)) ?? {}))
    );
  }

  /** Rivals and splits wait for a parent's children too. */
  #childChanged(parent: Key | undefined): void {
    if (parent === undefined) return;
    const { matches } = this.#cluster;
    const rivals = matches
      .candidatesOf(parent)
      .flatMap(({ match }) => matches.candidatesFor(match).map(({ route }) => route.key));
    for (const key of new Set([parent, ...rivals])) this.#object(key);
    this.#hidden(parent);
    for (const split of this.#splitsOf(parent)) this.#split(split);
  }

  #objectChanged(key: Key): void {
    const { view } = this.#cluster;
    this.#object(key);
    this.#hidden(key);
    for (const split of this.#splitsOf(key)) {
      this.#split(split);
      for (const member of memberKeys(split)) this.#object(member);
    }
    const object = view.stores.objects.get(key);
    if (!object || !view.ownsOrDrains(object))
      this.#namespace(splitKey(key).namespace, { unless: object && key });
  }

  #splitChanged(split: TrafficSplit): void {
    for (const member of memberKeys(split)) this.#object(member);
    for (const other of this.#cluster.splits.store.inNamespace(namespaceOf(split))) this.#split(other);
  }

  #hidden(key: Key): void {
    const { kind, namespace, name } = splitKey(key);
    if (kind === INTERCEPTOR_ROUTES.kind) this.#object(makeKey(HTTP_SCALED_OBJECTS.kind, namespace, name));
  }

  #object(key: Key): void {
    const step = this.#cluster.standings.of(key)?.step.do ?? "ignore";
    if (step === "wait") this.#waiting.add(key);
    else this.#waiting.delete(key);
    if (step !== "wait" && step !== "ignore") this.#enqueue(key);
  }

  #split(split: TrafficSplit): void {
    if (this.#cluster.view.trusts(namespaceOf(split))) this.#enqueue(keyOf(split));
  }

  /** A namespace without a record gets one from the first claim, and one with an object about to be claimed keeps it. */
  #namespace(namespace: string, { unless }: { unless?: Key | undefined } = {}): void {
    const { view, standings } = this.#cluster;
    if (
      view.namespaceGrantsOf(namespace).length === 0 ||
      (unless && standings.of(unless)?.step.do === "claim")
    )
      return;
    this.#enqueue(namespaceKey(namespace));
  }
}
