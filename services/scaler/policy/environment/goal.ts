/** Whether an Environment should be awake or asleep. A command wins over the schedule, and the schedule over traffic. */
import type { Goal } from "../../../../shared/api/schedule.ts";
import type { ScalingSettings } from "../../../../shared/config/scaling.ts";
import type { ScaleReason } from "../../../../shared/model/app-state.ts";
import { overrideAt } from "../../../../shared/model/override.ts";
import { idlePeriodMs, RECENT_MS } from "../decide.ts";
import { isUp, type Memory } from "./memory.ts";
import type { ObservedEnvironment } from "./observed.ts";

export type EnvironmentConfig = Pick<ScalingSettings, "startTimeout" | "stopTimeout" | "neverReadyAfter">;

export interface Wish {
  readonly goal: Goal;
  readonly reason: ScaleReason;
}

/** Undefined while that depends on counts that have not been read. */
export function chooseGoal(
  seen: ObservedEnvironment,
  memory: Memory,
  config: EnvironmentConfig,
): Wish | undefined {
  const { environment, stayAwake, now, wallNow } = seen;
  const { phase, restart } = memory;
  const awake = (reason: ScaleReason): Wish => ({ goal: "awake", reason });
  if (stayAwake === "Release") return awake({ type: stayAwake });

  const override = overrideAt(environment, wallNow);
  if (override && (override.goal === "awake" || !isUp(phase) || maySleep(seen)))
    return { goal: override.goal, reason: { type: override.by, goal: override.goal } };
  if (!isUp(phase) && wasRequested(seen, memory)) return awake(requestReason(seen));
  if (stayAwake) return awake({ type: stayAwake });
  if (phase === undefined) return undefined;
  if (restart) return awake({ type: "Restarted", workload: restart.step.workload });
  if (!isUp(phase)) return { goal: "asleep", reason: { type: "Found", goal: "asleep" } };

  if (now < idleAt(seen, memory, config)) return awake({ type: "Found", goal: "awake" });
  const periodMs = environment.idleAfterMs;
  return {
    goal: "asleep",
    reason: memory.servedSince === Infinity ? { type: "StartTimeout" } : { type: "Idle", periodMs },
  };
}

/** What a replica that does not lead acts on: only a request that has just come. */
export function chooseFollowerGoal(seen: ObservedEnvironment, memory: Memory): Wish | undefined {
  return isRecent(seen, memory) ? { goal: "awake", reason: requestReason(seen) } : undefined;
}

/**
 * When an awake Environment becomes idle if no request comes. As for any App, the period begins only once it can serve or its
 * start has timed out, and only while all of its traffic is seen.
 */
export function idleAt(seen: ObservedEnvironment, memory: Memory, config: EnvironmentConfig): number {
  const { environment, activity, completeSince, keepAwakeUntil, stayAwake } = seen;
  if (stayAwake || !maySleep(seen)) return Infinity;
  const startTimesOutAt = Math.max(activity.lastActiveAt, memory.phaseSince) + config.startTimeout;
  const servingSince = Math.min(memory.servedSince, startTimesOutAt);
  const idleSince = Math.max(activity.lastActiveAt, completeSince, servingSince);
  return Math.max(idleSince + idlePeriodMs({ scaledownMs: environment.idleAfterMs }), keepAwakeUntil);
}

export function maySleep({ fault, canScaleDown }: ObservedEnvironment): boolean {
  return canScaleDown && !fault;
}

/** Whether a request has come since it went to sleep. One that came while no scaler ran counts within the idle period. */
function wasRequested(seen: ObservedEnvironment, memory: Memory): boolean {
  const { environment, status, activity, now, wallNow } = seen;
  const sleptAt = now - (wallNow - Date.parse(status.since ?? ""));
  const since = Math.max(sleptAt, memory.lastForcedAt, now - environment.idleAfterMs);
  return isRecent(seen, memory) || activity.lastActiveAt > since;
}

function isRecent({ activity, now }: ObservedEnvironment, { isForcedAsleep, lastForcedAt }: Memory): boolean {
  return !isForcedAsleep && activity.lastActiveAt >= lastForcedAt && now - activity.lastActiveAt < RECENT_MS;
}

function requestReason({ activity }: ObservedEnvironment): ScaleReason {
  return { type: "Request", client: activity.firstClient };
}
