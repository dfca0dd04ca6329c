import { keyOf, type Key } from "../../../shared/api/meta.ts";
import { ownerOf } from "../../../shared/api/names.ts";
import type { RouteResource } from "../../../shared/api/route-resource.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import type { Cluster } from "../cluster.ts";
import { HANDOVER_STUCK, OVERLAP, UNCLAIMED } from "../ownership/next-step.ts";

/** The keys of the route objects in each state. An object can be in several. */
export type Census = Record<"owned" | "not_ready" | "departing" | "overlap" | "unclaimed" | "stuck", Key[]>;

export function takeCensus(cluster: Cluster): Census {
  const { view, standings, config } = cluster;
  const census: Census = { owned: [], not_ready: [], departing: [], overlap: [], unclaimed: [], stuck: [] };
  for (const object of view.stores.objects.values()) {
    const ready = findCondition(object.status?.conditions, "Ready");
    if (ownerOf(object) === undefined && ready?.reason === UNCLAIMED) census.unclaimed.push(keyOf(object));
    if (!view.ownsOrDrains(object)) continue;

    const key = keyOf(object);
    const standing = standings.of(key);
    if (!standing?.facts.assignment.selecting.includes(config.shard.name)) census.departing.push(key);
    if (!view.owns(object)) {
      const overdue = (standing?.elapsedMs ?? 0) > config.handover.failoverAfter;
      if (standing?.facts.routedHere && (overdue || isKnownStuck(cluster, object))) census.stuck.push(key);
      continue;
    }
    census.owned.push(key);
    if (ready?.status === "False") census.not_ready.push(key);
    const trouble = findCondition(object.status?.conditions, "Assigned")?.reason;
    if (trouble === OVERLAP) census.overlap.push(key);
    if (trouble === UNCLAIMED) census.unclaimed.push(key);
    if (trouble === HANDOVER_STUCK) census.stuck.push(key);
  }
  return census;
}

/** What shows, without the time that a restart forgets, that an object's traffic will not leave this shard. */
function isKnownStuck({ peers, routes }: Cluster, object: RouteResource): boolean {
  const movers = [object, ...routes.sendingHere(keyOf(object))].map((each) => peers.get(ownerOf(each)));
  return (
    movers.some((peer) => peer && (!peer.alive || peer.presumedDead)) ||
    findCondition(object.status?.conditions, "Assigned")?.reason === HANDOVER_STUCK
  );
}
