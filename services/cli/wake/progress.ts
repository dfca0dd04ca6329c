/** How far an App has come towards a command's goal. It is pure. */
import { keyOf } from "../../../shared/api/meta.ts";
import { workloadKey } from "../../../shared/kube/autoscalers.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import { reportedState } from "../../../shared/model/app-state.ts";
import { type StepState, stepState, type Step } from "../../../shared/model/environment.ts";
import { isEnvironment } from "../cluster/objects.ts";
import { readinessOf, type Workloads } from "../cluster/workloads.ts";
import { some } from "../terminal/text.ts";
import type { CommandedApp } from "./resolve.ts";

export interface StepProgress {
  /** Such as `StatefulSet db`. */
  readonly workload: string;
  readonly service: string | undefined;
  readonly state: StepState | "Running" | "Stopped";
}

export interface Progress {
  readonly steps: readonly StepProgress[];
  /** What is still missing. Undefined once the goal is reached. */
  readonly outstanding: string | undefined;
}

export function wakeProgress(app: CommandedApp, workloads: Workloads): Progress {
  const isReady = readinessOf(app.steps, workloads);
  const steps = app.steps.map((step) => {
    const isOff = workloads.replicas.get(step.key) === 0 && staysAtZero(app, step);
    return progressOf(step, isOff ? "Stopped" : stepState(app, step, isReady));
  });
  const starting = steps
    .filter(({ state }) => state === "Starting")
    .map(({ workload, service }) => `${workload} is not ready (Service ${service} has no ready pod)`);
  const outstanding = some(starting) || stateOtherThan("Awake", app) || findUnreadyRoute(app);
  return { steps, outstanding };
}

export function sleepProgress(app: CommandedApp, { replicas }: Workloads): Progress {
  const steps = app.steps.map((step) => progressOf(step, replicas.get(step.key) ? "Running" : "Stopped"));
  const running = new Set(steps.filter(({ state }) => state === "Running").map(({ workload }) => workload));
  const outstanding =
    running.size > 0 ? `still running: ${some([...running])}` : stateOtherThan("Asleep", app);
  return { steps, outstanding };
}

function progressOf({ workload, service }: Step, state: StepProgress["state"]): StepProgress {
  return { workload: `${workload.kind} ${workload.name}`, service, state };
}

function stateOtherThan(wanted: "Awake" | "Asleep", { object }: CommandedApp): string | undefined {
  const state = reportedState(object);
  if (state === undefined) return "its scaler has reported no state";
  return state === wanted ? undefined : `its state is ${state}`;
}

/** A workload that was at zero before its Environment slept stays there, unless a route object or another one needs it. */
function staysAtZero({ object, environment }: CommandedApp, { key, replicas }: Step): boolean {
  if (!environment || !isEnvironment(object) || replicas !== undefined) return false;
  const { namespace, steps, members } = environment;
  return (
    !object.status?.savedReplicas?.some((saved) => workloadKey(namespace, saved) === key) &&
    !steps.some(({ needs }) => needs.includes(key)) &&
    !members.some(({ step }) => step === key)
  );
}

/** A new object's pods can be ready before the gateway has its route. */
function findUnreadyRoute({ routes }: CommandedApp): string | undefined {
  for (const route of routes) {
    const ready = findCondition(route.status?.conditions, "Ready");
    if (ready?.status === "True" || ready?.reason === "Superseded") continue;
    return `${keyOf(route)} is not Ready${ready ? ` (${ready.reason}: ${ready.message})` : ""}`;
  }
  return undefined;
}
