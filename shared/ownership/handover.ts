/**
 * The handover: one state machine for each shard and route object or Environment. docs/architecture.md draws it.
 *
 * The state is stored nowhere. It is worked out from the object, its routes, the shards and the time, so a controller
 * can restart at any point.
 */
import type { Condition, KubeObject, StringMap } from "../api/meta.ts";
import { ownerOf, servingShards, UNCLAIMED } from "../api/names.ts";
import type { RouteResource } from "../api/route-resource.ts";
import type { Config } from "../config/schema.ts";
import { findCondition } from "../kube/conditions.ts";
import type { Peer } from "../model/peer.ts";
import { assign, type Assignment, type Subject } from "./assign.ts";

/** Reasons of a route object's `Assigned` condition, and types of a Shard's conditions. */
export const OVERLAP = "Overlap";
export const HANDOVER_STUCK = "HandoverStuck";

/** A route object or an Environment. */
export type Claimable = KubeObject & { readonly status?: { readonly conditions?: Condition[] | undefined } };

/** How the owner of an object compares with the shard that should own it. All shards and the CLI agree on this. */
export type Ownership =
  | { readonly state: "Unselected" }
  | { readonly state: "NoShardReady"; readonly selecting: readonly string[] }
  /** The object has no owner, or another than the winner. */
  | { readonly state: "AwaitingClaim"; readonly winner: string }
  | { readonly state: "Owned"; readonly overlap: readonly string[] };

export function ownershipOf(object: KubeObject, { winner, selecting, overlap }: Assignment): Ownership {
  if (selecting.length === 0) return { state: "Unselected" };
  if (winner === undefined) return { state: "NoShardReady", selecting };
  return winner === ownerOf(object) ? { state: "Owned", overlap } : { state: "AwaitingClaim", winner };
}

/** Whether the object's last owner has reported that no shard selects it. The scaler then wakes its app. */
export function isReportedUnclaimed({ status }: Claimable): boolean {
  return ["Assigned", "Ready"].some((type) => findCondition(status?.conditions, type)?.reason === UNCLAIMED);
}

export type HandoverState =
  /** The object is another shard's. */
  | "Ignored"
  /** Other shards rank higher. Each has `failoverAfter` to claim the object before this one may. */
  | "Standby"
  /** The shard should write the owner label now. */
  | "Claiming"
  /** The shard owns the object, but its routes still send to the previous owner. */
  | "TakingOver"
  | "Owned"
  /** The shard owns the object, and serves it until another shard claims it. */
  | "HandingOver"
  /** Another shard owns the object, but a route still sends its traffic here. */
  | "Rerouting"
  /** No route sends here any more. A gateway may lag, so the shard serves the object for `drainPeriod`. */
  | "Draining"
  /** The shard stops serving the object once its interceptors too have seen no request for `drainPeriod`. */
  | "Drained"
  /** No shard selects the object. Its owner serves it for `gracePeriod`. */
  | "GracePeriod"
  /** The owner should delete the object's children and remove its own labels, as soon as the app is awake. */
  | "Releasing";

export interface Handover {
  readonly state: HandoverState;
  /** The shards that have to act, or to be replaced, before the state can end. */
  readonly waitingFor: readonly string[];
  /** How long the present wait has lasted. */
  readonly elapsedMs: number;
  /** The wait has lasted longer than `failoverAfter`, or is known not to end by itself. */
  readonly stuck: boolean;
  /** When time alone may change the state. Infinity if only an event can. */
  readonly requeueAfterMs: number;
}

/** What one shard knows about one route object. */
export interface HandoverFacts<Resource extends Claimable = RouteResource> {
  readonly shard: string;
  readonly resource: Resource;
  /** What the assignment was made for. */
  readonly subject: Subject;
  readonly namespaceLabels: StringMap;
  readonly peers: readonly Peer[];
  readonly assignment: Assignment;
  /** Whether the running configuration selects the object. During an upgrade, the Shard may publish another selector. */
  readonly selected: boolean;
  readonly owned: boolean;
  /** Whether the shard owns the object, or still serves it after another shard's claim. */
  readonly serving: boolean;
  /** For each generated HTTPRoute or front slice that sends the object's traffic here, the shard that can end that. */
  readonly routeWriters: readonly (string | undefined)[];
  /** Shards whose `serves` label the object has, although they report serving nothing that they do not select. */
  readonly strayLabels?: readonly string[];
  /** Set by an owner that could not write the object's routes yet. */
  readonly routesPending?: boolean;
  /** Whether the `Assigned` condition says that the handover is stuck. A restart resets the time, but not this. */
  readonly reportedStuck: boolean;
  /** Whether another replica may already take the winner for dead, as each replica times a peer's silence by itself. */
  readonly winnerMayBeDead: boolean;
}

export type HandoverPeriods = Pick<Config["handover"], "drainPeriod" | "gracePeriod" | "failoverAfter">;

type Transition = Pick<Handover, "state"> & Partial<Handover>;

const LIVENESS_RECHECK_MS = 2000;

/** Names what the shard waits for. The elapsed time starts again at zero whenever this changes. */
export function waitKey({
  resource,
  assignment,
  owned,
  routeWriters,
  strayLabels,
}: HandoverFacts<Claimable>): string {
  const { winner, selecting } = assignment;
  const rerouting = !owned && routeWriters.length > 0;
  return [
    resource.metadata.uid,
    ownerOf(resource),
    winner,
    selecting.length > 0,
    rerouting,
    strayLabels,
  ].join();
}

/** The state of an object whose `waitKey` has been the same for `elapsedMs`. */
export function handoverOf(
  facts: HandoverFacts<Claimable>,
  elapsedMs: number,
  periods: HandoverPeriods,
): Handover {
  const next = facts.owned ? asOwner(facts, elapsedMs, periods) : asOtherShard(facts, elapsedMs, periods);
  return { waitingFor: [], elapsedMs, stuck: false, requeueAfterMs: Infinity, ...next };
}

function asOwner(facts: HandoverFacts<Claimable>, elapsedMs: number, periods: HandoverPeriods): Transition {
  const { shard, resource, assignment } = facts;
  const others = (shards: readonly string[]): string[] => shards.filter((name) => name !== shard);
  // A shard whose published selector cannot be read gives nothing up.
  const { state } = ownerAmong(facts)?.selector ? ownershipOf(resource, assignment) : { state: "Owned" };

  if (state === "Unselected") {
    const leftMs = periods.gracePeriod - elapsedMs;
    return leftMs > 0 ? { state: "GracePeriod", requeueAfterMs: leftMs } : { state: "Releasing" };
  }
  if (state === "AwaitingClaim" || (state === "NoShardReady" && !assignment.selecting.includes(shard))) {
    const wait = stuckAfterFailover(facts, elapsedMs, periods);
    // After a restart, a winner that died long ago counts as alive for just as long as this wait may last.
    const undecided = wait.stuck && !facts.reportedStuck && facts.winnerMayBeDead;
    return {
      state: "HandingOver",
      waitingFor: others(assignment.selecting),
      ...(undecided ? { requeueAfterMs: LIVENESS_RECHECK_MS } : wait),
    };
  }
  const previous = others(servingShards(resource));
  if (previous.length === 0 || !facts.routesPending) return { state: "Owned" };
  return { state: "TakingOver", waitingFor: previous, ...stuckAfterFailover(facts, elapsedMs, periods) };
}

function asOtherShard(
  facts: HandoverFacts<Claimable>,
  elapsedMs: number,
  periods: HandoverPeriods,
): Transition {
  const { resource, assignment, peers, routeWriters } = facts;
  const ahead = shardsAhead(facts);
  const claimInMs = ahead ? ahead.length * periods.failoverAfter - elapsedMs : Infinity;
  // If the owner is uninstalled and no shard selects the object, only a shard that still serves it can release it.
  const abandoned = facts.serving && assignment.selecting.length === 0 && !ownerAmong(facts);
  if (claimInMs <= 0 || abandoned) return { state: "Claiming" };

  const requeueAfterMs = Math.min(claimInMs, facts.winnerMayBeDead ? LIVENESS_RECHECK_MS : Infinity);
  if (!facts.serving)
    return { state: ahead ? "Standby" : "Ignored", waitingFor: ahead ?? [], requeueAfterMs };

  if (routeWriters.length > 0) {
    const waitingFor = [...new Set([ownerOf(resource), ...routeWriters])].flatMap((name) => name ?? []);
    const anyDead = peers.some(
      (peer) => waitingFor.includes(peer.name) && (!peer.alive || peer.presumedDead),
    );
    const stuck = anyDead || stuckAfterFailover(facts, elapsedMs, periods).stuck;
    return { state: "Rerouting", waitingFor, stuck, requeueAfterMs };
  }
  const leftMs = periods.drainPeriod - elapsedMs;
  if (leftMs <= 0) return { state: "Drained", requeueAfterMs };
  return { state: "Draining", requeueAfterMs: Math.min(requeueAfterMs, leftMs) };
}

/** A wait for another shard is stuck after `failoverAfter`. Once reported, it stays so until the traffic has moved. */
function stuckAfterFailover(
  { reportedStuck }: HandoverFacts<Claimable>,
  elapsedMs: number,
  { failoverAfter }: HandoverPeriods,
): Pick<Handover, "stuck" | "requeueAfterMs"> {
  const stuck = reportedStuck || elapsedMs >= failoverAfter;
  return { stuck, requeueAfterMs: stuck ? Infinity : failoverAfter - elapsedMs };
}

/** The shards that may claim the object before this one, best first. Undefined if this one may never claim it. */
function shardsAhead(facts: HandoverFacts<Claimable>): string[] | undefined {
  const { shard, subject, namespaceLabels, peers, assignment } = facts;
  const owner = ownerAmong(facts);
  // A newer release may publish a selector that this one cannot read. That shard keeps its objects.
  const unreadable = owner !== undefined && !owner.selector && owner.alive && owner.ready && !owner.draining;
  if (!facts.selected || unreadable) return undefined;

  const ahead: string[] = [];
  let { winner } = assignment;
  while (winner !== shard) {
    if (winner === undefined || winner === owner?.name) return undefined;
    ahead.push(winner);
    ({ winner } = assign(subject, namespaceLabels, peers, ahead));
  }
  return ahead;
}

function ownerAmong({ resource, peers }: HandoverFacts<Claimable>): Peer | undefined {
  const owner = ownerOf(resource);
  return peers.find(({ name }) => name === owner);
}
