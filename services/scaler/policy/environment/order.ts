/** Which workloads of an Environment start or stop next: each starts after all that it needs, and stops before them. */
import { hasPods } from "../../../../shared/model/app-state.ts";
import { areReady, isReady, type Memory } from "./memory.ts";
import { isOurs, type ObservedEnvironment, type ObservedStep } from "./observed.ts";

/** A wake-up sets a count only if it is zero, so it needs no read first and can be tried on a guess. */
export function needsWake(step: ObservedStep): boolean {
  const { count, stale, pods, readProblem, writing } = step;
  return isOurs(step) && !readProblem && !writing && (count === 0 || (stale && !hasPods(pods)));
}

/**
 * A replica whose watch lags may lack a count that has been saved, and would replace it with one replica. So only the leader
 * wakes a step without one, after its write of `Waking` has shown that its status is the latest.
 */
export function dueToWake({ steps, role, status }: ObservedEnvironment, memory: Memory): ObservedStep[] {
  const isUp = (step: ObservedStep): boolean =>
    step.service === undefined ? isStarted(step) : isReady(step, memory);
  const up = new Set(steps.filter(isUp).map(({ key }) => key));
  const mayGuess = role === "lead" && status.state === "Waking";
  return steps.filter(
    (step) => needsWake(step) && (mayGuess || !step.isGuess) && step.needs.every((key) => up.has(key)),
  );
}

/** Whether the count is known to be up, and no write of ours can still take it down. */
export function isStarted(step: ObservedStep): boolean {
  return !isOurs(step) || (!step.writing && (step.count ?? 0) > 0 && !needsWake(step));
}

export function isServing({ steps }: ObservedEnvironment, memory: Memory): boolean {
  return steps.every(isStarted) && areReady(steps, memory);
}

/**
 * The steps that nothing needs any more, those at zero included. A stopping pod may need its database to the end, so it is
 * waited for, up to `stopTimeoutMs`. Nothing shows the pods of a workload without a Service, which thus gets all of that time.
 */
export function dueToStop(
  { steps, now }: ObservedEnvironment,
  memory: Memory,
  stopTimeoutMs: number,
): ObservedStep[] {
  const hasStopped = (step: ObservedStep): boolean => {
    if (step.readProblem?.reason === "WorkloadNotFound") return true;
    const zeroForMs = now - (memory.steps.get(step.key)?.zeroSince ?? Infinity);
    const hasNoPods =
      step.service === undefined ? step.role === "restore" && step.saved === undefined : !step.hasEndpoints;
    return (
      !(step.stale || step.reading) &&
      isConfirmedZero(step, memory) &&
      (hasNoPods || (zeroForMs >= stopTimeoutMs && !needsLastRead(step, memory, stopTimeoutMs)))
    );
  };
  const running = steps.filter((step) => !hasStopped(step));
  return steps.filter(
    ({ key, role }) =>
      (role === "restore" || role === "autoscale") && !running.some(({ needs }) => needs.includes(key)),
  );
}

/** Nothing shows that a workload without a Service was started again, so its count is read once more after the wait. */
export function needsLastRead(
  step: ObservedStep,
  { steps }: Memory,
  stopTimeoutMs: number,
  now = Infinity,
): boolean {
  const waitEndsAt = (steps.get(step.key)?.zeroSince ?? Infinity) + stopTimeoutMs;
  return (
    step.role === "restore" && step.service === undefined && step.readAt < waitEndsAt && waitEndsAt <= now
  );
}

export function isConfirmedZero({ key, writing }: ObservedStep, { steps }: Memory): boolean {
  return !writing && (steps.get(key)?.zeroSince ?? Infinity) < Infinity;
}
