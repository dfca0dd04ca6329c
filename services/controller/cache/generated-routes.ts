import type { HttpRoute } from "../../../shared/api/http-route.ts";
import { controllerOf, makeKey, namespaceOf, type Key, type KubeObject } from "../../../shared/api/meta.ts";
import { MEMBERS_ANNOTATION, ownerOf } from "../../../shared/api/names.ts";
import type { Index, Store } from "../../../shared/kube/store.ts";

/** The HTTPRoutes that this shard wrote, and those by which others send it traffic. */
export class GeneratedRoutes {
  readonly store: Store<HttpRoute>;
  readonly #sendingHere: Index<HttpRoute>;
  readonly #byParent: Index<HttpRoute>;
  readonly #sendingHereFrom: Index<HttpRoute>;

  constructor(store: Store<HttpRoute>, shard: string) {
    this.store = store;
    this.#sendingHereFrom = store.index((route) =>
      destinationsOf(route).some(([, destination]) => destination === shard) ? [namespaceOf(route)] : [],
    );
    this.#byParent = store.index((route) => [controllerOf(route)?.uid ?? ""]);
    this.#sendingHere = store.index((route) =>
      destinationsOf(route).flatMap(([key, destination]) => (destination === shard ? [key] : [])),
    );
  }

  /** The routes that send a route object's traffic to this shard. */
  sendingHere(key: Key): HttpRoute[] {
    return this.#sendingHere(key);
  }

  anySendHere(namespace: string): boolean {
    return this.#sendingHereFrom.has(namespace);
  }

  childrenOf(parent: KubeObject): HttpRoute[] {
    return this.#byParent(parent.metadata.uid ?? "").filter(
      (route) => namespaceOf(route) === namespaceOf(parent),
    );
  }
}

export function parentKeyOf(child: KubeObject): Key | undefined {
  const parent = controllerOf(child);
  return parent && makeKey(parent.kind, namespaceOf(child), parent.name);
}

/**
 * Lists the route objects behind a route, each with the shard that must serve it. The parent counts even at weight 0 in
 * a split, because the route's hosts are its own.
 */
export function destinationsOf(route: HttpRoute): [key: Key, shard: string | undefined][] {
  const parent = parentKeyOf(route);
  const destinations = new Map(parent ? [[parent, ownerOf(route)]] : []);
  for (const member of route.metadata.annotations?.[MEMBERS_ANNOTATION]?.split(",") ?? []) {
    const [kind = "", name = "", shard] = member.split(/[/=]/);
    destinations.set(makeKey(kind, namespaceOf(route), name), shard);
  }
  return [...destinations];
}
