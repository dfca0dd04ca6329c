import type { Key } from "../../../shared/api/meta.ts";
import type { Route } from "./route.ts";

/** What this shard does for one TrafficSplit. */
export interface SplitPlan {
  readonly key: Key;
  readonly backends: readonly { readonly key: Key; readonly weight: number; readonly owned: boolean }[];
  readonly mirrors: readonly { readonly key: Key; readonly percent: number; readonly copiedHere: boolean }[];
  /** Other shards whose mirrors get their copies from us: a proxy Service's name, and its largest percent. */
  readonly peers: readonly { readonly host: string; readonly percent: number }[];
  /** A mirror that had the split's matches as its own: until its HTTPRoute is gone, real requests come for it. */
  readonly formerlyRouted?: Key | undefined;
}

/** A number from 0 up to but not including 1. */
export type Random = () => number;

/** Picks among a split's members for one match, by chance alone: nothing in a request has a say. */
export class Split {
  /** How many requests it has been asked to place. */
  picks = 0;
  #plan: SplitPlan;
  readonly #routes: ReadonlyMap<Key, Route>;
  /** The last backends that this shard had for the match. */
  readonly #former: SplitPlan["backends"];

  /** `previous` had the match until now. */
  constructor(plan: SplitPlan, routes: ReadonlyMap<Key, Route>, previous?: Split) {
    this.#plan = plan;
    this.#routes = routes;
    this.#former = previous && previous.#plan.key === plan.key ? previous.#candidates() : [];
  }

  /**
   * The gateway has weighed the shards, so the choice is among the backends that this one owns. A request that comes
   * although they have no weight, or have left the split, is from a gateway that lags, and any still served will do.
   */
  pickBackend(random: Random): Route | undefined {
    this.picks++;
    const served = this.#candidates();
    const owned = served.filter((backend) => backend.owned);
    const picked = byWeight(owned, random) ?? byWeight(served, random) ?? served[0];
    return this.#routes.get(picked?.key ?? this.#plan.formerlyRouted ?? "");
  }

  stopMirroring(): void {
    this.#plan = { ...this.#plan, mirrors: [], peers: [] };
  }

  /** The mirrors of this shard that get a copy of one real request. */
  pickMirrors(random: Random): Route[] {
    return this.#plan.mirrors.flatMap(({ key, percent, copiedHere }) =>
      copiedHere && random() * 100 < percent ? (this.#routes.get(key) ?? []) : [],
    );
  }

  /** The other shards that get a copy of one real request. */
  pickPeers(random: Random): string[] {
    return this.#plan.peers.filter(({ percent }) => random() * 100 < percent).map(({ host }) => host);
  }

  /** The mirrors that get a copy sent by another shard or the gateway, which sampled at our largest percent. */
  pickMirrorsOfCopy(random: Random): Route[] {
    const served = this.#plan.mirrors.filter(({ key }) => this.#routes.has(key));
    const largest = Math.max(...served.map(({ percent }) => percent));
    return served
      .filter(({ percent }) => random() * largest < percent)
      .map(({ key }) => this.#routes.get(key)!);
  }

  #candidates(): SplitPlan["backends"] {
    const isServed = ({ key }: { key: Key }): boolean => this.#routes.has(key);
    const served = this.#plan.backends.filter(isServed);
    return served.length > 0 ? served : this.#former.filter(isServed);
  }
}

function byWeight<Backend extends { weight: number }>(
  backends: readonly Backend[],
  random: Random,
): Backend | undefined {
  let point = random() * backends.reduce((sum, { weight }) => sum + weight, 0);
  return backends.find(({ weight }) => (point -= weight) < 0);
}
