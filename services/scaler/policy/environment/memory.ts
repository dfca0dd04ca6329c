/** What a scaler remembers of an Environment. Only times: a new process waits longer, and loses nothing else. */
import type { AppState } from "../../../../shared/model/app-state.ts";
import { overrideAt } from "../../../../shared/model/override.ts";
import { isOurs, type ObservedEnvironment, type ObservedStep } from "./observed.ts";

/** An old pod never stops if the count rose again before the workload's controller saw the zero. */
const OLD_POD_WAIT_MS = 5000;

/** The state, without `Paused`. */
export type Phase = Exclude<AppState, "Paused">;

export interface StepMemory {
  /** Since when the count is known to have been zero in the present sleep. Infinity otherwise. */
  readonly zeroSince: number;
  /** When the count was last seen at zero, and the addresses of the pods that have looked ready ever since. */
  readonly zeroAt: number;
  readonly oldPods: readonly string[];
  /** Since when it has had replicas but no ready pod. Infinity otherwise. */
  readonly startingSince: number;
}

export interface Memory {
  /** Undefined while it depends on counts that have not been read. */
  readonly phase: Phase | undefined;
  readonly phaseSince: number;
  /** When all steps were first ready since it woke. Infinity until then. */
  readonly servedSince: number;
  /** Whether the present wake-up began with everything at zero. */
  readonly isColdStart: boolean;
  /** Whether a command or the schedule holds it asleep, and when one last did. */
  readonly isForcedAsleep: boolean;
  readonly lastForcedAt: number;
  /** Set if a workload that had been put to sleep has replicas again. */
  readonly restart: { readonly at: number; readonly step: ObservedStep } | undefined;
  readonly steps: ReadonlyMap<string, StepMemory>;
}

export const NO_MEMORY: Memory = {
  phase: undefined,
  phaseSince: -Infinity,
  servedSince: Infinity,
  isColdStart: false,
  isForcedAsleep: false,
  lastForcedAt: -Infinity,
  restart: undefined,
  steps: new Map(),
};

export function remember(seen: ObservedEnvironment, before: Memory): Memory {
  const { environment, steps, now, wallNow } = seen;
  const phase = phaseOf(seen);
  const isSame = phase === before.phase;
  const timed = { phase, phaseSince: isSame ? before.phaseSince : now };
  const isForcedAsleep = overrideAt(environment, wallNow)?.goal === "asleep";
  const remembered = {
    steps: new Map(
      steps.map((step) => [step.key, rememberStep(seen, step, timed, before.steps.get(step.key))]),
    ),
  };
  return {
    ...timed,
    ...remembered,
    servedSince:
      phase === "Awake"
        ? Math.min(before.servedSince, areReady(steps, remembered) ? now : Infinity)
        : Infinity,
    isColdStart: isSame ? before.isColdStart : before.phase === "Asleep",
    isForcedAsleep,
    lastForcedAt: isForcedAsleep || before.isForcedAsleep ? now : before.lastForcedAt,
    restart: seen.role === "lead" && !isUp(phase) ? findRestart(seen, phase, before) : undefined,
  };
}

/** Nothing announces a change of a count that no Service shows, so one that was read before this phase began proves nothing. */
export function isCurrent(
  { role, readAt, stale }: ObservedStep,
  { phaseSince }: Pick<Memory, "phaseSince">,
): boolean {
  return !stale && (role === "autoscale" || readAt >= phaseSince);
}

export function isUp(state: AppState | undefined): boolean {
  return state === "Waking" || state === "Awake";
}

/** A pod that was ready while the count was zero does not count, because it is about to stop. */
export function isReady({ key, readyAddresses }: ObservedStep, { steps }: Pick<Memory, "steps">): boolean {
  return readyAddresses.some((address) => !steps.get(key)?.oldPods.includes(address));
}

export function areReady(steps: readonly ObservedStep[], memory: Pick<Memory, "steps">): boolean {
  return steps.every((step) => !isOurs(step) || step.service === undefined || isReady(step, memory));
}

/** The status says which phase it is in. A new Environment, or one that was paused, is as its workloads are. */
function phaseOf({ status: { state }, steps }: ObservedEnvironment): Phase | undefined {
  if (state !== undefined && state !== "Paused") return state;
  const readable = steps.filter(({ role, readProblem }) => role !== "leave" && !readProblem);
  if (readable.some(({ count }) => count === undefined)) return undefined;
  return readable.every(({ count }) => count === 0) ? "Asleep" : "Waking";
}

function findRestart(
  { steps, now }: ObservedEnvironment,
  phase: Phase | undefined,
  before: Memory,
): Memory["restart"] {
  const wasStopped = (key: string): boolean =>
    phase === "Asleep" || (before.steps.get(key)?.zeroSince ?? Infinity) < Infinity;
  const step = steps.find(
    ({ key, role, count = 0, stale }) =>
      (role === "restore" || role === "autoscale") && count > 0 && !stale && wasStopped(key),
  );
  if (step) return { at: now, step };
  return steps.some(({ key, count }) => key === before.restart?.step.key && count !== 0)
    ? before.restart
    : undefined;
}

function rememberStep(
  { status, now }: ObservedEnvironment,
  step: ObservedStep,
  timed: Pick<Memory, "phase" | "phaseSince">,
  before: StepMemory | undefined,
): StepMemory {
  const { count, readyAddresses, service, workload } = step;
  const { zeroSince = Infinity, zeroAt = -Infinity, oldPods = [] } = before ?? {};
  if (count === 0) {
    const since = isUp(timed.phase) ? Infinity : Math.min(zeroSince, isCurrent(step, timed) ? now : Infinity);
    return { zeroSince: since, zeroAt: now, oldPods: readyAddresses, startingSince: Infinity };
  }

  const stillOld =
    now - zeroAt < OLD_POD_WAIT_MS ? oldPods.filter((old) => readyAddresses.includes(old)) : [];
  const isStarting = service !== undefined && readyAddresses.length === stillOld.length;
  // A new leader starts from what the last one reported, so that it rewrites no condition.
  const wasReported = isUp(timed.phase) && status.neverReady?.includes(workload.name);
  const startingSince = Math.min(before?.startingSince ?? Infinity, wasReported ? -Infinity : now);
  return {
    zeroSince: Infinity,
    zeroAt,
    oldPods: stillOld,
    startingSince: isStarting ? startingSince : Infinity,
  };
}
