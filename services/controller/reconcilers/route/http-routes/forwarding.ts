import type { Key } from "../../../../../shared/api/meta.ts";
import type { Peer } from "../../../../../shared/model/peer.ts";
import type { Member, Split } from "../../../../../shared/model/splits.ts";

/** Where an object's HTTPRoutes send its requests. */
export interface Forwarding {
  /** One entry for each shard. The interceptors there pick among the members that they serve. */
  readonly backends: readonly { readonly shard: Peer; readonly weight: number }[];
  readonly mirrors: readonly { readonly shard: Peer; readonly percent: number }[];
  readonly split?: {
    readonly id: string;
    /** The shard that each member's traffic or copies go to. That shard serves the member until this changes. */
    readonly members: ReadonlyMap<Key, string>;
    /** The backends that get requests. Mirrors are left out, because their responses are discarded. */
    readonly answering: readonly Key[];
  };
}

/** The Gateway API's limit. */
const MAX_WEIGHT = 1_000_000;

/** Pass `split` only if the object is its first backend. The share of a member whose shard is not ready goes to the others. */
export function forwardingOf(self: Peer, split: Split | undefined): Forwarding {
  if (!split) return { backends: [{ shard: self, weight: 1 }], mirrors: [] };

  const reachable = <M extends Member>(members: readonly M[]): (M & { shard: Peer })[] =>
    members.flatMap((member) => {
      const shard = member.key === split.head.key ? self : member.shard;
      return shard && (shard === self || shard.ready) ? [{ ...member, shard }] : [];
    });
  const weighted = reachable(split.backends).filter(({ weight }) => weight > 0);
  const backends = weighted.length > 0 ? weighted : [{ key: split.head.key, shard: self, weight: 1 }];
  const mirrors = reachable(split.mirrors).filter(({ percent }) => percent > 0);

  const sums = byShard(backends, (members) => members.reduce((sum, { weight }) => sum + weight, 0));
  const divisor = Math.ceil(Math.max(...sums.values()) / MAX_WEIGHT);
  const copies = byShard(
    mirrors.filter(({ byGateway }) => byGateway),
    (members) => Math.max(...members.map(({ percent }) => percent)),
  );
  return {
    backends: [...sums].map(([shard, sum]) => ({ shard, weight: Math.ceil(sum / divisor) })),
    mirrors: [...copies].map(([shard, percent]) => ({ shard, percent })),
    split: {
      id: split.id,
      members: new Map([...backends, ...mirrors].map(({ key, shard }) => [key, shard.name])),
      answering: backends.map(({ key }) => key),
    },
  };
}

function byShard<M extends { shard: Peer }>(
  members: M[],
  combine: (members: M[]) => number,
): Map<Peer, number> {
  return new Map(
    [...Map.groupBy(members, ({ shard }) => shard)].map(([shard, own]) => [shard, combine(own)]),
  );
}
