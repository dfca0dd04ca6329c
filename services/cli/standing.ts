import { ownerOf } from "../../shared/api/names.ts";
import { findCondition } from "../../shared/kube/conditions.ts";
import { assign, type Assignment } from "../../shared/ownership/assign.ts";
import type { Peer } from "../../shared/model/peer.ts";
import type { Placed } from "./cluster/objects.ts";

export interface Standing {
  readonly state: "Served" | "Unclaimed" | "Pending" | "Moving" | "Overlap" | "NotReady";
  readonly detail: string;
}

/** Undefined if it depends on labels of a Namespace that could not be read. */
export function assignmentOf(
  { object, namespaceLabels }: Placed,
  shards: readonly Peer[],
): Assignment | undefined {
  if (!namespaceLabels && shards.some(({ selector }) => selector?.namespaceSelector)) return undefined;
  return assign(object, namespaceLabels ?? {}, shards);
}

/** How a route object is doing, in one word. A fault in who owns it comes before one that its owner reports. */
export function standingOf({ object }: Placed, assignment: Assignment | undefined): Standing {
  const owner = ownerOf(object);
  const { winner, selecting, overlap } = assignment ?? {};
  if (selecting?.length === 0) {
    const until = owner ? `, so ${owner} serves it only for its grace period` : "";
    return { state: "Unclaimed", detail: `no shard selects it${until}` };
  }
  if (selecting && winner === undefined)
    return { state: "Pending", detail: `no shard that selects it (${selecting.join(", ")}) is ready` };
  if (!owner)
    return { state: "Pending", detail: winner ? `${winner} has yet to claim it` : "it has no owner" };
  if (winner && winner !== owner) return { state: "Moving", detail: `${winner} has yet to take it over` };
  if (overlap?.length)
    return { state: "Overlap", detail: `${overlap.join(", ")} select it with the same priority` };

  const ready = findCondition(object.status?.conditions, "Ready");
  if (ready?.status === "True") return { state: "Served", detail: "" };
  return { state: "NotReady", detail: ready ? `${ready.reason}: ${ready.message}` : "it has no status yet" };
}
