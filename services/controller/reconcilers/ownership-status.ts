/** What the statuses of route objects and of Environments have in common. */
import type { Problem } from "../../../shared/api/meta.ts";
import { SYSTEM_NAMESPACE, UNCLAIMED } from "../../../shared/api/names.ts";
import type { Resource } from "../../../shared/api/resources.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import {
  type Claimable,
  type Handover,
  HANDOVER_STUCK,
  type HandoverFacts,
  OVERLAP,
} from "../../../shared/ownership/handover.ts";
import type { DesiredStatus } from "../compare.ts";
import type { Action } from "./reconciler.ts";

/** Why an object that has been released is not Ready. */
export const NOT_SELECTED: Problem = {
  reason: UNCLAIMED,
  message:
    "no shard selects this object, so it is not served; label it for a shard, or extend a shard's selector",
};

/** What the owner reports in the `Assigned` condition. */
export function findAssignmentProblem(
  { shard, assignment }: HandoverFacts<Claimable>,
  { state, stuck, waitingFor }: Handover,
): Problem | undefined {
  const others = waitingFor.join(", ");
  if (state === "GracePeriod" || state === "Releasing") {
    const until = state === "GracePeriod" ? "for its grace period" : "until its scaler has woken the app";
    const message = `no shard selects this object, and shard ${shard} serves it only ${until}; label it for a shard, or extend a shard's selector`;
    return { reason: UNCLAIMED, message };
  }
  if (state === "HandingOver" && stuck) {
    const message = `no other shard that selects this object (${others}) is ready and has claimed it, so shard ${shard} still serves it; see "kubectl get shards -n ${SYSTEM_NAMESPACE}"`;
    return { reason: HANDOVER_STUCK, message };
  }
  if ((state === "Owned" || state === "TakingOver") && assignment.overlap.includes(shard)) {
    const message = `shards ${assignment.overlap.join(", ")} select this object with the same priority; give one a higher shard.priority, narrow a selector, or put them in one shard.pool`;
    return { reason: OVERLAP, message };
  }
  return undefined;
}

/** Writes the status, and records an Event for each problem that it did not report before. */
export function writeStatus(resource: Resource, object: Claimable, status: DesiredStatus): Action[] {
  const events = Object.entries(status.conditions).flatMap(([type, event]): Action[] => {
    const isNew =
      event?.status === "False" && event.reason !== findCondition(object.status?.conditions, type)?.reason;
    return isNew ? [{ type: "event", object, eventType: "Warning", event }] : [];
  });
  return [{ type: "status", resource, object, status }, ...events];
}
