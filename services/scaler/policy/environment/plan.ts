/**
 * Goes from an Environment, its activity, its workloads and the time to the next writes and the reason for them.
 *
 * The status is the only record, so the scaler may be killed between any two writes. No count is lost, because a workload is
 * zeroed only once the status has its present count, and that count is dropped only once the workload is known to be up.
 */
import { isDeepStrictEqual } from "node:util";
import type { EnvironmentStatus, SavedReplicas } from "../../../../shared/api/environment.ts";
import type { AppState, ScaleReason } from "../../../../shared/model/app-state.ts";
import { mayHaveSleepers } from "../../../../shared/model/environment.ts";
import { nextBoundary } from "../../../../shared/model/override.ts";
import { chooseFollowerGoal, chooseGoal, type EnvironmentConfig, idleAt } from "./goal.ts";
import { isCurrent, type Memory, remember } from "./memory.ts";
import type { ObservedEnvironment, ObservedStep } from "./observed.ts";
import {
  dueToStop,
  dueToWake,
  isConfirmedZero,
  isServing,
  isStarted,
  needsLastRead,
  needsWake,
} from "./order.ts";
import { nextStatus, type Progress } from "./status.ts";

/** How often an Environment is looked at while no event would tell of progress. */
const POLL_MS = 1000;
/** A timer does not follow the wall clock when that is set, so none runs for longer. */
const MAX_WAIT_MS = 60_000;
/** A workload that someone starts during a forced sleep runs at least this long, or a GitOps tool would be fought in a loop. */
const MIN_RESTART_GRACE_MS = 60_000;

/** A workload that cannot be woken holds a deletion back for no longer. The Events still have its count. */
const DELETION_TIMEOUT_MS = 300_000;

export interface EnvironmentPlan {
  readonly read: readonly ObservedStep[];
  /** Each goes to its `wakeTo`, if it is at zero. */
  readonly wake: readonly ObservedStep[];
  /** Each goes to zero, or stays there. */
  readonly stop: readonly ObservedStep[];
  readonly reason: ScaleReason;
  /** Undefined if the status is as it should be. */
  readonly status: EnvironmentStatus | undefined;
  readonly requeueAfterMs: number;
  readonly memory: Memory;
}

type Actions = Partial<Pick<EnvironmentPlan, "read" | "wake" | "stop" | "reason">> & {
  readonly progress?: Progress;
};

export function planEnvironment(
  seen: ObservedEnvironment,
  before: Memory,
  config: EnvironmentConfig,
): EnvironmentPlan {
  const memory = remember(seen, before);
  const {
    read = [],
    wake = [],
    stop = [],
    reason = { type: "Returned" },
    progress,
  } = actionsOf(seen, memory, config);
  // Until a new leader has read every workload, the last one's report stands.
  const isInformed = seen.steps.every(
    ({ role, count, readProblem }) => role === "leave" || count !== undefined || readProblem,
  );
  const mustWrite =
    progress?.state !== seen.status.state ||
    !isDeepStrictEqual(progress?.saved ?? [], seen.status.savedReplicas ?? []) ||
    seen.role === "standDown";
  const status =
    progress && ((isInformed && seen.synced) || mustWrite)
      ? nextStatus(seen, progress, memory, config)
      : undefined;
  return { read, wake, stop, reason, status, requeueAfterMs: waitMs(seen, memory, config), memory };
}

function actionsOf(seen: ObservedEnvironment, memory: Memory, config: EnvironmentConfig): Actions {
  const { environment, role, status } = seen;
  if (role === "standDown") return standDown(seen);
  if (role === "lead") return lead(seen, memory, config);
  const mayWake = role === "wake" && !environment.pausedBy && status.state !== "Awake";
  const wish = mayWake ? chooseFollowerGoal(seen, memory) : undefined;
  return wish ? { wake: dueToWake(seen, memory), reason: wish.reason } : {};
}

/** There is no order here: a step that never gets ready must not keep the others asleep, or the object from being deleted. */
function standDown({ steps, status, deletedAt = Infinity, wallNow }: ObservedEnvironment): Actions {
  const hasFailed = ({ readProblem, writeProblem }: ObservedStep): boolean =>
    Boolean(readProblem ?? writeProblem);
  const isOverdue = wallNow - deletedAt > DELETION_TIMEOUT_MS;
  const sleepers = mayHaveSleepers(status) ? steps.filter((step) => !isStarted(step)) : [];
  return {
    read: sleepers.filter((step) => !needsWake(step) && !step.writing),
    wake: sleepers.filter(needsWake),
    progress:
      sleepers.length > 0 && !(isOverdue && sleepers.every(hasFailed))
        ? { state: status.state, saved: status.savedReplicas }
        : {},
  };
}

function lead(seen: ObservedEnvironment, memory: Memory, config: EnvironmentConfig): Actions {
  const { environment, steps } = seen;
  const wish = environment.pausedBy ? undefined : chooseGoal(seen, memory, config);
  const next = wish ? (wish.goal === "awake" ? wakeUp(seen, memory) : goToSleep(seen, memory, config)) : {};
  const state = environment.pausedBy ? "Paused" : next.state;
  const unread = steps.filter(
    ({ role, count }) => role !== "leave" && role !== "autoscale" && count === undefined,
  );
  const wake = [
    ...new Set([...(next.wake ?? []), ...steps.filter((step) => step.role === "return" && needsWake(step))]),
  ];
  return {
    read: [...new Set([...unread, ...(next.read ?? [])])].filter((step) => !wake.includes(step)),
    wake,
    stop: next.stop,
    reason: wish?.reason,
    progress: state && {
      state,
      reason: wish?.reason,
      saved: state === "Awake" ? savedOf(returning(steps)) : savedOf(steps, next.save),
    },
  };
}

type Move = Pick<Actions, "read" | "wake" | "stop"> & { state?: AppState; save?: readonly ObservedStep[] };

function wakeUp(seen: ObservedEnvironment, memory: Memory): Move {
  if (!mayHaveSleepers(seen.status) && seen.status.state === "Awake") return { state: "Awake" };
  // Requests are held while it is Waking. Applied to running workloads with a wrong `service`, that would take the app offline.
  const isNew = seen.status.state === undefined || seen.status.state === "Paused";
  const isAwake = isNew ? seen.steps.every(isStarted) : isServing(seen, memory);
  return { wake: dueToWake(seen, memory), state: isAwake ? "Awake" : memory.phase && "Waking" };
}

function goToSleep(seen: ObservedEnvironment, memory: Memory, config: EnvironmentConfig): Move {
  const { environment, steps, status, now } = seen;
  const { phase, restart } = memory;
  const restored = steps.filter(({ role }) => role === "restore");
  if (phase === "Asleep" && !restart) return { state: "Asleep", read: restored.filter(({ stale }) => stale) };
  // The interceptors begin to hold requests for what an app needs when they see this state, so it comes first.
  if (status.state !== "Sleeping") return { state: phase && "Sleeping" };
  if (restart && now - restart.at < Math.max(environment.idleAfterMs, MIN_RESTART_GRACE_MS))
    return { state: "Sleeping" };

  const due = dueToStop(seen, memory, config.stopTimeout);
  const running = due.filter(
    (step) => step.role === "restore" && isCurrent(step, memory) && (step.count ?? 0) > 0,
  );
  const isDone = steps.every(
    (step) =>
      step.role === "leave" || step.role === "return" || step.readProblem || isConfirmedZero(step, memory),
  );
  return {
    state: isDone ? "Asleep" : "Sleeping",
    read: due.filter(
      (step) =>
        step.role === "restore" &&
        (!isCurrent(step, memory) || needsLastRead(step, memory, config.stopTimeout, now)),
    ),
    // Each count is saved just before its workload stops. That write fails if another scaler has taken over meanwhile.
    save: running,
    stop: [
      ...due.filter(({ role }) => role === "autoscale"),
      ...running.filter(({ count, saved }) => count === saved),
    ],
  };
}

function returning(steps: readonly ObservedStep[]): ObservedStep[] {
  return steps.filter(({ role }) => role === "return");
}

/** The counts to keep: those in the status, except of unlisted workloads that are up again, and the present ones of `save`. */
function savedOf(steps: readonly ObservedStep[], save: readonly ObservedStep[] = []): SavedReplicas[] {
  return steps.flatMap((step) => {
    const { apiVersion, kind, name } = step.workload;
    const replicas = save.includes(step) ? step.count : step.saved;
    return replicas === undefined || (step.role === "return" && isStarted(step))
      ? []
      : { apiVersion, kind, name, replicas };
  });
}

function waitMs(seen: ObservedEnvironment, memory: Memory, config: EnvironmentConfig): number {
  const { environment, role, status, now, wallNow } = seen;
  const boundaryMs = Math.min(MAX_WAIT_MS, nextBoundary(environment, wallNow) - wallNow);
  // No event tells when a watch has recovered.
  if (!seen.synced) return Math.min(boundaryMs, POLL_MS);
  if (role === "standDown") return mayHaveSleepers(status) ? POLL_MS : MAX_WAIT_MS;
  if (role !== "lead" || environment.pausedBy || status.state === "Asleep") return boundaryMs;
  if (status.state !== "Awake" || memory.servedSince === Infinity) return Math.min(boundaryMs, POLL_MS);
  // No event tells when the load reports are complete again.
  const idleInMs = seen.completeSince === Infinity ? POLL_MS : idleAt(seen, memory, config) - now;
  return Math.min(boundaryMs, idleInMs > 0 ? idleInMs : Infinity);
}
