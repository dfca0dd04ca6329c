import type { Problem, StringMap } from "../../../shared/api/meta.ts";
import { ownerOf, UNCLAIMED } from "../../../shared/api/names.ts";
import type { RouteResource } from "../../../shared/api/route-resource.ts";
import type { Config } from "../../../shared/config/schema.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import { assign, type Assignment } from "../../../shared/ownership/assign.ts";
import type { Peer } from "../../../shared/model/peer.ts";

/** What one shard knows about one route object. */
export interface Facts {
  readonly shard: string;
  readonly resource: RouteResource;
  readonly namespaceLabels: StringMap;
  readonly peers: readonly Peer[];
  readonly assignment: Assignment;
  /** By the running configuration, which during an upgrade differs from the published selector. */
  readonly selected: boolean;
  readonly owned: boolean;
  /** Owned, or still served after a handover. */
  readonly held: boolean;
  /** Whether a generated HTTPRoute sends its traffic to this shard. */
  readonly routedHere: boolean;
}

export type Step =
  | { readonly do: "ignore" }
  /** Another shard has the first right to claim it, for now. */
  | { readonly do: "wait"; readonly requeueAfterMs: number }
  | { readonly do: "claim" }
  | { readonly do: "keep"; readonly trouble?: Problem | undefined; readonly requeueAfterMs?: number }
  | { readonly do: "release" }
  /** Another shard owns it now. Once `quiet`, no route has sent to this one for the drain period. */
  | { readonly do: "drain"; readonly quiet: boolean; readonly requeueAfterMs: number };

export const OVERLAP = "Overlap";
export { UNCLAIMED };
export const HANDOVER_STUCK = "HandoverStuck";

/** Every period runs from when this last changed. */
export function situationOf({ resource, assignment, owned, routedHere }: Facts): string {
  const { winner, selecting } = assignment;
  return [
    resource.metadata.uid,
    ownerOf(resource),
    winner,
    selecting.length > 0,
    !owned && routedHere,
  ].join();
}

/** What a shard does about an object that has been in its present situation for `elapsedMs`. */
export function nextStep(facts: Facts, elapsedMs: number, periods: Config["handover"]): Step {
  if (facts.owned) return ownersStep(facts, elapsedMs, periods);

  const ahead = shardsAhead(facts);
  const claimInMs = ahead === Infinity ? Infinity : ahead * periods.failoverAfter - elapsedMs;
  if (claimInMs <= 0) return { do: "claim" };
  if (!facts.held)
    return claimInMs === Infinity ? { do: "ignore" } : { do: "wait", requeueAfterMs: claimInMs };

  // With its owner gone and no successor, only a shard that still serves it can release it in good order.
  if (facts.assignment.selecting.length === 0 && !ownerAmong(facts)) return { do: "claim" };
  const quietInMs = facts.routedHere ? Infinity : periods.drainPeriod - elapsedMs;
  return {
    do: "drain",
    quiet: quietInMs <= 0,
    requeueAfterMs: Math.min(claimInMs, quietInMs > 0 ? quietInMs : Infinity),
  };
}

function ownersStep(
  facts: Facts,
  elapsedMs: number,
  { gracePeriod, failoverAfter }: Config["handover"],
): Step {
  const { shard, assignment } = facts;
  const { winner, selecting, overlap } = assignment;
  if (!ownerAmong(facts)?.selector) return { do: "keep" };

  if (selecting.length === 0) {
    if (elapsedMs >= gracePeriod) return { do: "release" };
    const message = `no shard selects this object, and shard ${shard} serves it only for its grace period; label it for a shard, or extend a shard's selector`;
    return { do: "keep", trouble: { reason: UNCLAIMED, message }, requeueAfterMs: gracePeriod - elapsedMs };
  }
  if (winner === shard || (winner === undefined && selecting.includes(shard))) {
    const message = `shards ${overlap.join(", ")} select this object with the same priority; give one a higher shard.priority, narrow a selector, or put them in one shard.pool`;
    return { do: "keep", trouble: overlap.length > 0 ? { reason: OVERLAP, message } : undefined };
  }
  const message = `no other shard that selects this object (${selecting.filter((name) => name !== shard).join(", ")}) is ready and has claimed it, so shard ${shard} still serves it; see "kubectl get shards -n shardgate-system"`;
  const trouble = { reason: HANDOVER_STUCK, message };
  return elapsedMs >= failoverAfter || reports(facts.resource, trouble)
    ? { do: "keep", trouble }
    : { do: "keep", requeueAfterMs: failoverAfter - elapsedMs };
}

/** A restart begins every period anew, and must not take back what was reported when one ran out. */
export function reports(resource: RouteResource, trouble: Problem): boolean {
  return findCondition(resource.status?.conditions, "Assigned")?.message === trouble.message;
}

/** How many shards must let their time to claim pass before it is this one's turn. */
function shardsAhead(facts: Facts): number {
  const { shard, resource, namespaceLabels, peers, assignment } = facts;
  const owner = ownerAmong(facts);
  // A newer version may publish a selector that this one cannot read. Its objects are no less its own.
  const unreadable = owner !== undefined && !owner.selector && owner.alive && owner.ready && !owner.draining;
  if (!facts.selected || unreadable) return Infinity;

  const skipped: string[] = [];
  let { winner } = assignment;
  while (winner !== shard) {
    if (winner === undefined || winner === owner?.name) return Infinity;
    skipped.push(winner);
    ({ winner } = assign(resource, namespaceLabels, peers, skipped));
  }
  return skipped.length;
}

function ownerAmong({ resource, peers }: Facts): Peer | undefined {
  const owner = ownerOf(resource);
  return peers.find(({ name }) => name === owner);
}
