import { isDeepStrictEqual } from "node:util";
import type { Key } from "../../../shared/api/meta.ts";
import { POOL_KEY_ANNOTATION } from "../../../shared/api/names.ts";
import type { RouteObject } from "../../../shared/api/route-object.ts";
import type { RouteResource } from "../../../shared/api/route-resource.ts";
import { appKeyOf, poolServiceOf, serviceKeyOf } from "../../../shared/model/app.ts";
import { TargetIndex } from "../../../shared/model/target-index.ts";
import { assign } from "../../../shared/ownership/assign.ts";
import type { Peers } from "../../../shared/ownership/peers.ts";
import type { ShardView } from "../../../shared/ownership/shard-view.ts";
import { Listeners } from "../../../shared/runtime/listeners.ts";

/** Works out by which Service's name a pool should place each route object, so that an App with several stays together. */
export class PoolKeys {
  readonly #view: ShardView;
  readonly #peers: Peers;
  /** Undefined if the shard is in no pool. */
  readonly #index: TargetIndex | undefined;
  readonly #listeners = new Listeners<[key: Key]>();

  /** Calls the listener with a route object's key when a change to another object may have changed its answer. */
  readonly onChange = this.#listeners.add;

  constructor(view: ShardView, peers: Peers, inPool: boolean) {
    this.#view = view;
    this.#peers = peers;
    const index = (this.#index = inPool ? new TargetIndex(view.stores.objects) : undefined);
    index?.onChange((targets) => {
      const near = index.find(targets).map(({ route }) => route);
      const services = new Set(near.map(serviceKeyOf));
      const hasKey = (found: { resource: RouteResource }): boolean =>
        POOL_KEY_ANNOTATION in (found.resource.metadata.annotations ?? {});
      const related = index.find([...services, ...near.map(appKeyOf)]);
      // Where all have one Service and none has a key, there is nothing to note or to remove.
      if (new Set(related.map(({ route }) => serviceKeyOf(route))).size < 2 && !related.some(hasKey)) return;
      for (const { route } of related) this.#listeners.emit(route.key);
    });
  }

  serviceFor(resource: RouteResource, route: RouteObject): string {
    const index = this.#index;
    if (!index) return route.target.service;
    const owners = route.scaling.workload
      ? [route]
      : index.find([serviceKeyOf(route)]).map((found) => found.route);
    const others = index.find(owners.map(appKeyOf)).filter((other) => other.route.key !== route.key);
    if (others.every((other) => other.route.target.service === route.target.service))
      return route.target.service;

    // An object counts only if the same shards select it. Otherwise one of them might not see it, and undo the key.
    const labels = this.#view.namespaceLabels(route.namespace) ?? {};
    const selecting = (object: RouteResource): readonly string[] =>
      assign(object, labels, this.#peers.all).selecting;
    const own = selecting(resource);
    const alike = others.filter((other) => isDeepStrictEqual(selecting(other.resource), own));
    return poolServiceOf(
      route,
      alike.map((other) => other.route),
    );
  }
}
