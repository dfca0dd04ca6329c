import { isDeepStrictEqual } from "node:util";
import type { EnvironmentResource } from "../api/environment.ts";
import { type Key, type KubeObject, splitKey } from "../api/meta.ts";
import { type ParsedEnvironment, parseEnvironment } from "../api/parse-environment.ts";
import type { RouteResource } from "../api/route-resource.ts";
import type { Store } from "../kube/store.ts";
import { Listeners } from "../runtime/listeners.ts";
import { buildEnvironments, type Environment, type RouteFacts, routeFactsOf } from "./environment.ts";

/** Keeps the Environments built. Each stays the same object until a spec or an annotation changes what it is. */
export class EnvironmentIndex {
  /** The resources, with their present labels and status. */
  readonly store: Store<EnvironmentResource>;
  readonly #objects: Store<RouteResource>;
  readonly #byNamespace = new Map<string, Environment[]>();
  /** By an Environment's own key, and by the key of each of its members. */
  readonly #byKey = new Map<Key, Environment>();
  readonly #parsed = new WeakMap<EnvironmentResource, ParsedEnvironment>();
  readonly #facts = new WeakMap<RouteResource, RouteFacts>();
  readonly #listeners = new Listeners<[key: Key, members: readonly Key[]]>();

  /** Calls the listener after any change of an Environment, with the route objects that are or were its members. */
  readonly onChange = this.#listeners.add;

  constructor(store: Store<EnvironmentResource>, objects: Store<RouteResource>) {
    this.store = store;
    this.#objects = objects;
    store.onChange((now, before, key) => {
      const isSame = carryOver(this.#parsed, now, before);
      if (isSame || !this.#rebuild(splitKey(key).namespace).has(key))
        this.#listeners.emit(key, memberKeys(this.get(key)));
    });
    objects.onChange((now, before, key) => {
      const { namespace } = splitKey(key);
      if (this.#byNamespace.has(namespace) && !carryOver(this.#facts, now, before)) this.#rebuild(namespace);
    });
    for (const namespace of new Set(store.keys().map((key) => splitKey(key).namespace)))
      this.#rebuild(namespace);
  }

  /** The Environment with this key, or the one that the route object with this key is a member of. */
  get(key: Key): Environment | undefined {
    return this.#byKey.get(key);
  }

  /** Returns the keys of the Environments that have changed. */
  #rebuild(namespace: string): Set<Key> {
    const before = new Map(this.#byNamespace.get(namespace)?.map((known) => [known.key, known]));
    const routes = this.#objects
      .inNamespace(namespace)
      .map((route) => cached(this.#facts, route, routeFactsOf));
    const built = buildEnvironments(this.store.inNamespace(namespace), routes, (resource) =>
      cached(this.#parsed, resource, parseEnvironment),
    ).map((next) => (isDeepStrictEqual(next, before.get(next.key)) ? before.get(next.key)! : next));

    if (built.length > 0) this.#byNamespace.set(namespace, built);
    else this.#byNamespace.delete(namespace);
    for (const old of before.values())
      for (const key of [old.key, ...memberKeys(old)]) this.#byKey.delete(key);
    for (const next of built) for (const key of [next.key, ...memberKeys(next)]) this.#byKey.set(key, next);

    const keys = [...before.keys(), ...built.map(({ key }) => key)];
    const changed = new Set(keys.filter((key) => this.get(key) !== before.get(key)));
    for (const key of changed)
      this.#listeners.emit(key, [...new Set([before.get(key), this.get(key)].flatMap(memberKeys))]);
    return changed;
  }
}

function memberKeys(environment: Environment | undefined): Key[] {
  return environment?.members.map(({ key }) => key) ?? [];
}

function cached<From extends object, To>(
  cache: WeakMap<From, To>,
  from: From,
  compute: (from: From) => To,
): To {
  if (!cache.has(from)) cache.set(from, compute(from));
  return cache.get(from)!;
}

/** Reuses what was parsed from an object if only its labels or its status have changed, and returns whether it did. */
function carryOver<From extends KubeObject, To>(
  cache: WeakMap<From, To>,
  now?: From,
  before?: From,
): boolean {
  const known = before && cache.get(before);
  if (!now || !known) return false;
  const [a, b] = [now.metadata, before.metadata];
  const isSame =
    a.uid === b.uid && a.generation === b.generation && isDeepStrictEqual(a.annotations, b.annotations);
  if (isSame) cache.set(now, known);
  return isSame;
}
