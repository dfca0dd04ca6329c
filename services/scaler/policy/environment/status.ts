/** Renders an Environment's status. Nothing in it changes with time alone, since each change costs a write. */
import { isDeepStrictEqual } from "node:util";
import type { EnvironmentStatus, SavedReplicas } from "../../../../shared/api/environment.ts";
import { type Problem, splitKey } from "../../../../shared/api/meta.ts";
import { PAUSED_ANNOTATION } from "../../../../shared/api/scaling.ts";
import {
  type DesiredCondition,
  findCondition,
  updateConditions,
} from "../../../../shared/kube/conditions.ts";
import { type AppState, AWAKE, type ScaleReason } from "../../../../shared/model/app-state.ts";
import { awakeCondition } from "../awake-condition.ts";
import type { EnvironmentConfig } from "./goal.ts";
import { isUp, type Memory } from "./memory.ts";
import { isOurs, type ObservedEnvironment, type ObservedStep } from "./observed.ts";

/** What a plan has decided. An Environment that is left alone has no state. */
export interface Progress {
  readonly state?: AppState | undefined;
  readonly reason?: ScaleReason | undefined;
  readonly saved?: readonly SavedReplicas[] | undefined;
}

/** Gives the whole status as it should be, or undefined if it is so already. */
export function nextStatus(
  seen: ObservedEnvironment,
  progress: Progress,
  memory: Memory,
  config: EnvironmentConfig,
): EnvironmentStatus | undefined {
  const { status, generation, unseenTraffic, wallNow } = seen;
  const { state, saved = [] } = progress;
  const stalled = findStalled(seen, state, memory, config);
  const fields = {
    state,
    since: state === status.state ? status.since : state && new Date(wallNow).toISOString(),
    savedReplicas: saved.length > 0 ? [...saved] : undefined,
    neverReady: stalled.length > 0 ? stalled.map(({ workload }) => workload.name) : undefined,
    usualWakeSeconds: usualWakeSeconds(seen, state, memory),
  };
  const desired = {
    ...describeReady(seen, state, stalled),
    Scaling: state && unseenTraffic && ({ status: "False", ...unseenTraffic } as const),
    [AWAKE]: state && describeState(seen, state, progress.reason),
  };
  const conditions = updateConditions(status.conditions, desired, generation, new Date(wallNow));
  const isSame = Object.entries(fields).every(([name, value]) =>
    isDeepStrictEqual(value, status[name as keyof typeof fields]),
  );
  return isSame && !conditions ? undefined : { ...fields, conditions: conditions ?? status.conditions };
}

/** The steps that never got ready stay on record while it sleeps, until the next wake-up begins. */
function findStalled(
  { steps, status, now }: ObservedEnvironment,
  state: AppState | undefined,
  memory: Memory,
  { neverReadyAfter }: EnvironmentConfig,
): ObservedStep[] {
  if (state === undefined || (state === "Awake" && memory.servedSince < Infinity)) return [];
  // An Environment that is applied to running workloads is Awake at once, although one of them may not be ready.
  if (!isUp(state)) return steps.filter(({ workload }) => status.neverReady?.includes(workload.name));
  const startingForMs = ({ key }: ObservedStep): number =>
    now - (memory.steps.get(key)?.startingSince ?? Infinity);
  return steps.filter((step) => isOurs(step) && startingForMs(step) >= neverReadyAfter);
}

function usualWakeSeconds(
  { status, now }: ObservedEnvironment,
  state: AppState | undefined,
  { isColdStart, phaseSince }: Memory,
): number | undefined {
  const usual = status.usualWakeSeconds;
  if (state !== "Awake" || status.state !== "Waking" || !isColdStart || status.neverReady) return usual;
  const seconds = (now - phaseSince) / 1000;
  return Math.max(1, Math.round(usual === undefined ? seconds : (usual + seconds) / 2));
}

/** Without a problem to report, an Environment that is left alone keeps the condition that the controller gives it. */
function describeReady(
  { environment, role, status, fault, steps }: ObservedEnvironment,
  state: AppState | undefined,
  stalled: readonly ObservedStep[],
): { Ready?: DesiredCondition } {
  const refusal = steps.find(({ writeProblem }) => writeProblem)?.writeProblem;
  // Only another write can show whether writes are still refused, so the last report stands until the state changes.
  const reported = findCondition(status.conditions, "Ready");
  const lastRefusal = reported?.reason === "ScaleRefused" && state === status.state ? reported : undefined;
  const problem =
    environment.problem ?? (state && (fault ?? refusal ?? lastRefusal)) ?? describeStalled(stalled, state);
  if (problem) return { Ready: { status: "False", reason: problem.reason, message: problem.message } };
  if (role !== "lead") return {};
  return { Ready: { status: "True", reason: "Managed", message: "its workloads sleep and wake together" } };
}

function describeStalled(
  [first, ...others]: readonly ObservedStep[],
  state: AppState | undefined,
): Problem | undefined {
  if (!first) return undefined;
  const { field, workload, service } = first;
  const more =
    others.length > 0 ? `; the same goes for ${others.map((step) => step.workload.name).join(", ")}` : "";
  const fault = isUp(state)
    ? `${workload.kind} ${workload.name} has replicas, but Service ${service} has no ready pod`
    : `the last wake-up ended without a ready pod of ${workload.kind} ${workload.name} behind Service ${service}`;
  const remedy =
    "look at its Events and its pods' for a quota, a bad image or a failing probe, and at the Service's selector";
  return {
    reason: isUp(state) ? "NeverReady" : "StartFailed",
    message: `${field}: ${fault}${more}; ${remedy}`,
  };
}

function describeState(
  { environment, status }: ObservedEnvironment,
  state: AppState,
  reason: ScaleReason | undefined,
): DesiredCondition | undefined {
  const reported = findCondition(status.conditions, AWAKE);
  if (state !== "Paused" || !environment.pausedBy)
    return reason ? awakeCondition(state, reason, reported) : reported;
  const { kind, name } = splitKey(environment.pausedBy);
  const message = `${kind} ${name} is paused, so nothing is woken or put to sleep; remove its annotation ${PAUSED_ANNOTATION} or ${PAUSED_ANNOTATION}-replicas to resume`;
  return { status: "Unknown", reason: state, message };
}
