import { keyOf, type Key } from "../../../../shared/api/meta.ts";
import { ownerOf, UNCLAIMED } from "../../../../shared/api/names.ts";
import { findCondition } from "../../../../shared/kube/conditions.ts";
import { HANDOVER_STUCK, OVERLAP } from "../../../../shared/ownership/handover.ts";
import type { Cluster } from "../../cache/cluster.ts";

/** The keys of the route objects in each state, for the Shard's status and the metrics. An object can be in several. */
export type ObjectStates = Record<
  "owned" | "not_ready" | "departing" | "overlap" | "unclaimed" | "stuck",
  Key[]
>;

export function objectStates({ view, ownership, config }: Cluster): ObjectStates {
  const states: ObjectStates = {
    owned: [],
    not_ready: [],
    departing: [],
    overlap: [],
    unclaimed: [],
    stuck: [],
  };
  for (const object of view.stores.objects.values()) {
    const ready = findCondition(object.status?.conditions, "Ready");
    if (ownerOf(object) === undefined && ready?.reason === UNCLAIMED) states.unclaimed.push(keyOf(object));
    if (!view.ownsOrDrains(object)) continue;

    const key = keyOf(object);
    const tracked = ownership.get(key);
    if (!tracked?.facts.assignment.selecting.includes(config.shard.name)) states.departing.push(key);
    if (!view.owns(object)) {
      if (tracked?.handover.stuck) states.stuck.push(key);
      continue;
    }
    states.owned.push(key);
    if (ready?.status === "False") states.not_ready.push(key);
    // The owner writes its handover's state to this condition, so all replicas count the same.
    const reason = findCondition(object.status?.conditions, "Assigned")?.reason;
    if (reason === OVERLAP) states.overlap.push(key);
    if (reason === UNCLAIMED) states.unclaimed.push(key);
    if (reason === HANDOVER_STUCK) states.stuck.push(key);
  }
  // An Environment counts only while it has to leave, so that a drain waits until it has moved or been woken.
  for (const environment of view.environments.store.values().filter((object) => view.owns(object))) {
    const key = keyOf(environment);
    if (!ownership.getEnvironment(key)?.facts.assignment.selecting.includes(config.shard.name))
      states.departing.push(key);
  }
  return states;
}
