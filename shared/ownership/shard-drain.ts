/** How far the handovers of a whole shard have come, as its controller reports in the Shard's status. */
import type { Shard } from "../api/shard.ts";
import { findCondition } from "../kube/conditions.ts";

/** The type of a Shard's condition, which is present while the shard is told to drain. */
export const DRAINED = "Drained";

export interface DrainProgress {
  /** `NotStarted`: the controller has not reported on this request yet. */
  readonly state: "NotStarted" | "InProgress" | "Done";
  /** Objects that the shard still serves and has to give up. With none left, it may still be deleting its namespace grants. */
  readonly departing: number;
}

/** The progress of a drain, in which all objects leave. */
export function drainProgress({ status: { conditions, departing = 0 } = {} }: Shard): DrainProgress {
  const drained = findCondition(conditions, DRAINED);
  if (!drained) return { state: "NotStarted", departing };
  return { state: drained.status === "True" ? "Done" : "InProgress", departing };
}

/** The progress of a change of selector, in which some objects leave. `wanted` comes from `formatSelector`. */
export function selectorChangeProgress(
  { status: { selector, departing = 0 } = {} }: Shard,
  wanted: string,
): DrainProgress {
  if (selector !== wanted) return { state: "NotStarted", departing };
  return { state: departing === 0 ? "Done" : "InProgress", departing };
}
