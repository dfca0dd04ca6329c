import type { Problem } from "../../../../shared/api/meta.ts";
import { type AppSummary, UNSEEN } from "../report.ts";
import { type EnvironmentConfig, idleAt } from "./goal.ts";
import { isUp, type Memory } from "./memory.ts";
import type { ObservedEnvironment } from "./observed.ts";

/** Undefined for an Environment that this replica does not lead, or that has no state. */
export function summarize(
  seen: ObservedEnvironment,
  memory: Memory,
  config: EnvironmentConfig,
): AppSummary | undefined {
  const { environment, role, status, steps, activity, stayAwake } = seen;
  if (role !== "lead" || status.state === undefined) return undefined;
  const isSpared = status.state !== "Awake";
  return {
    key: environment.key,
    state: status.state,
    activity,
    timetable: environment,
    stayAwake,
    obstacle: obstacleOf(seen),
    idleAt: status.state === "Awake" ? idleAt(seen, memory, config) : Infinity,
    neverReady: isUp(memory.phase) && status.neverReady !== undefined,
    savings: steps
      .filter((step) => step.role !== "leave")
      .map(({ workload, count, wakeTo, idlesAt = wakeTo }) => ({
        workload,
        replicas: isSpared && count === 0 ? idlesAt : 0,
      })),
  };
}

function obstacleOf({ fault, canScaleDown, completeSince }: ObservedEnvironment): Problem | undefined {
  if (fault) return { reason: "Fault", message: fault.message };
  if (completeSince === Infinity) return UNSEEN;
  return canScaleDown
    ? undefined
    : { reason: "Fault", message: "a route object cannot be scaled down; see its conditions" };
}
