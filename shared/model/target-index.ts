import { isDeepStrictEqual } from "node:util";
import { namespaceOf } from "../api/meta.ts";
import type { RouteObject } from "../api/route-object.ts";
import { type RouteResource, serviceNameOf } from "../api/route-resource.ts";
import { parseScaling } from "../api/scaling.ts";
import { workloadKey } from "../kube/autoscalers.ts";
import type { Index, Store } from "../kube/store.ts";
import { Listeners } from "../runtime/listeners.ts";
import { routeInForce } from "./last-valid-spec.ts";

/**
 * Looks route objects up by their targets, which are the keys of their Service and their workload. Unlike the AppIndex,
 * it also covers objects that the shard sees but does not serve.
 */
export class TargetIndex {
  readonly #byTarget: Index<RouteResource>;
  readonly #parsed = new WeakMap<RouteResource, RouteObject | undefined>();
  readonly #listeners = new Listeners<[targets: readonly string[]]>();

  /** Calls the listener with the old and new targets of an included object that has changed in more than its status. */
  readonly onChange = this.#listeners.add;

  constructor(objects: Store<RouteResource>, includes: (resource: RouteResource) => boolean = () => true) {
    const indexed = (resource: RouteResource | undefined): string[] =>
      resource && includes(resource) ? targetsOf(resource) : [];
    this.#byTarget = objects.index(indexed);
    objects.onChange((now, before) => {
      if (isDeepStrictEqual(withoutStatus(now), withoutStatus(before))) return;
      this.#listeners.emit([...indexed(now), ...indexed(before)]);
    });
  }

  /** The objects that have any of these targets, and a valid spec now or on record. */
  find(targets: readonly string[]): { resource: RouteResource; route: RouteObject }[] {
    return [...new Set([...new Set(targets)].flatMap(this.#byTarget))].flatMap((resource) => {
      if (!this.#parsed.has(resource)) this.#parsed.set(resource, routeInForce(resource));
      const route = this.#parsed.get(resource);
      return route ? { resource, route } : [];
    });
  }
}

function targetsOf(resource: RouteResource): string[] {
  const namespace = namespaceOf(resource);
  const { workload } = parseScaling(resource);
  return [`${namespace}/${serviceNameOf(resource)}`, ...(workload ? [workloadKey(namespace, workload)] : [])];
}

function withoutStatus(resource: RouteResource | undefined): unknown[] {
  const { uid, generation, labels, annotations } = resource?.metadata ?? {};
  return [uid, generation, labels, annotations];
}
