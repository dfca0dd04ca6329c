import type { Key } from "../../../shared/api/meta.ts";
import type { Route } from "./route.ts";

/** What this shard does for one TrafficSplit. */
export interface SplitPlan {
  readonly key: Key;
  readonly backends: readonly { readonly key: Key; readonly weight: number; readonly owned: boolean }[];
  readonly mirrors: readonly { readonly key: Key; readonly percent: number; readonly copiedHere: boolean }[];
  /** The peers that get copies from this shard: the host of each one's proxy Service, and its mirrors' top percent. */
  readonly peers: readonly { readonly host: string; readonly percent: number }[];
  /** A mirror whose own matches are the split's. Real requests arrive for it until its HTTPRoute is deleted. */
  readonly formerlyRouted?: Key | undefined;
}

/** Returns a number from 0 up to but not including 1. */
export type Random = () => number;

/** Picks a split's backend and mirrors for the requests of one match, at random and whatever a request contains. */
export class Split {
  /** How many times `pickBackend` was called. */
  picks = 0;
  #plan: SplitPlan;
  readonly #routes: ReadonlyMap<Key, Route>;
  /** The backends that this shard last had for the match. They are used if it serves none of the plan's. */
  readonly #former: SplitPlan["backends"];

  /** `previous` is the Split that this one replaces for the match. */
  constructor(plan: SplitPlan, routes: ReadonlyMap<Key, Route>, previous?: Split) {
    this.#plan = plan;
    this.#routes = routes;
    this.#former = previous && previous.#plan.key === plan.key ? previous.#candidates() : [];
  }

  /**
   * Picks by weight among the backends that this shard owns, since the gateway has already weighed the shards. If none
   * has weight, the request comes from a gateway that is behind, and any backend that is still served takes it.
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

  /** Picks the mirrors of this shard that get a copy of one real request. */
  pickMirrors(random: Random): Route[] {
    return this.#plan.mirrors.flatMap(({ key, percent, copiedHere }) =>
      copiedHere && random() * 100 < percent ? (this.#routes.get(key) ?? []) : [],
    );
  }

  /** Picks the peers that get a copy of one real request. */
  pickPeers(random: Random): string[] {
    return this.#plan.peers.filter(({ percent }) => random() * 100 < percent).map(({ host }) => host);
  }

  /** Picks the mirrors for a copy from a peer or the gateway. The sender has already sampled at the largest percent. */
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
