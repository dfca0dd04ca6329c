import type { Key } from "../../../shared/api/meta.ts";
import { ownerOf, servingShards } from "../../../shared/api/names.ts";
import type { RouteObject } from "../../../shared/api/route-object.ts";
import { appKeyOf, maxConcurrencyOf, serviceKeyOf } from "../../../shared/model/app.ts";
import type { ServedRoute } from "../../../shared/model/served-route.ts";
import { MultiMap } from "../../../shared/runtime/multimap.ts";

/** The limit per pod that applies to a route object's requests. */
export interface Limit {
  readonly perPod: number;
  /** The name of the queue that its requests wait in. */
  readonly queue: string;
  /** The shards whose interceptors share the slots. */
  readonly shards: readonly string[];
}

interface LimitedRoute {
  readonly route: RouteObject;
  readonly shards: readonly string[];
}

/** Knows the route objects that set a limit. It also binds the others that lead to the same workload or Service. */
export class Limits {
  readonly #self: string;
  readonly #limited = new Map<Key, LimitedRoute>();
  readonly #byTarget = new MultiMap<string, LimitedRoute>();
  readonly #byShard = new MultiMap<string, LimitedRoute>();
  readonly #onShards: ((shards: Iterable<string>) => void) | undefined;

  /** `onShards` is told which shards serve any of the limited route objects. */
  constructor(shard: string, onShards?: (shards: Iterable<string>) => void) {
    this.#self = shard;
    this.#onShards = onShards;
  }

  /** Returns whether the limit of any route object in the same namespace may have changed. */
  set(key: Key, served: ServedRoute | undefined): boolean {
    const before = this.#limited.get(key);
    const now = served?.route.scaling.maxConcurrency ? this.#entryOf(served) : undefined;
    if (now?.route === before?.route && now?.shards.join() === before?.shards.join()) return false;
    if (before) this.#index("delete", before);
    if (now) this.#index("add", now);
    if (now) this.#limited.set(key, now);
    else this.#limited.delete(key);
    this.#onShards?.(this.#byShard.keys());
    return true;
  }

  /** Of several limits, the smallest applies. */
  of(route: RouteObject): Limit | undefined {
    if (this.#limited.size === 0) return undefined;
    const limited = targetsOf(route).flatMap((target) => Array.from(this.#byTarget.get(target)));
    const perPod = maxConcurrencyOf(limited.map((other) => other.route));
    if (perPod === undefined) return undefined;
    return {
      perPod,
      queue: limited.map((other) => serviceKeyOf(other.route)).sort()[0]!,
      shards: [...new Set(limited.flatMap(({ shards }) => shards))],
    };
  }

  #entryOf({ route, resource }: ServedRoute): LimitedRoute {
    const shards = new Set([this.#self, ownerOf(resource) ?? this.#self, ...servingShards(resource)]);
    return { route, shards: [...shards].sort() };
  }

  #index(change: "add" | "delete", entry: LimitedRoute): void {
    for (const target of targetsOf(entry.route)) this.#byTarget[change](target, entry);
    for (const shard of entry.shards) this.#byShard[change](shard, entry);
  }
}

function targetsOf(route: RouteObject): string[] {
  return [appKeyOf(route), serviceKeyOf(route)];
}
