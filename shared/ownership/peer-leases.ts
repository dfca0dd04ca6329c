/**
 * Chooses whose Leases a shard watches. If each shard watched all, the events would grow with the square of their number.
 * So a shard times only the peers that may select one of its objects, and the next shard by name. That one's death it
 * reports in its status, from which all the others learn of it.
 */
import { componentName, SYSTEM_NAMESPACE } from "../api/names.ts";
import { LEASES } from "../api/resources.ts";
import type { Source } from "../kube/reflector.ts";
import type { Peer } from "../model/peer.ts";
import { mayOverlap } from "./selector.ts";

export interface Watcher {
  readonly shard: string;
  /** Whether the process writes the shard's status, and so has to look after the next shard. */
  readonly reports: boolean;
}

/** `peers` is sorted by name. A shard that any other reports dead is watched, so that its return is seen. */
export function peersToIgnore(
  { shard, reports }: Watcher,
  peers: readonly Peer[],
  reportedDead: ReadonlySet<string>,
): Set<string> {
  const at = peers.findIndex(({ name }) => name === shard);
  if (at < 0) return new Set();
  const following = [...peers.slice(at + 1), ...peers.slice(0, at)];
  // Dead shards look after no one. Twice as many take their place, so that a long run of them is soon found.
  const deadInARow = following.findIndex(({ alive, presumedDead }) => alive && !presumedDead);
  const lookedAfter = !reports ? 0 : deadInARow < 0 ? following.length : 2 * deadInARow + 1;
  const isIgnored = ({ name, selector, alive }: Peer): boolean =>
    alive && !reportedDead.has(name) && !mayOverlap(peers[at]!.selector, selector);
  return new Set(following.slice(lookedAfter).flatMap((peer) => (isIgnored(peer) ? peer.name : [])));
}

/**
 * All Leases come on one watch, the shard's own too. That one shows that the watch is working, and so that a peer's
 * silence is real. A field selector cannot list names, so it lists those to leave out.
 */
export function leaseSources(peers: readonly Peer[], ignored: ReadonlySet<string>): Source[] {
  if (peers.length - ignored.size <= 1) return [];
  const terms = Array.from(ignored, (name) => `metadata.name!=${componentName(name, "controller")}`);
  return [{ resource: LEASES, namespace: SYSTEM_NAMESPACE, fieldSelector: terms.join() }];
}
