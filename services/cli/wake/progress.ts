/** How far an App has come towards a command's goal. It is pure. */
import { keyOf } from "../../../shared/api/meta.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import { reportedState } from "../../../shared/model/app-state.ts";
import { type StepState, stepState, type Step } from "../../../shared/model/environment.ts";
import { some } from "../terminal/text.ts";
import type { Workloads } from "./observe.ts";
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

export function wakeProgress(app: CommandedApp, { readyServices, replicas }: Workloads): Progress {
  // The pods of a workload that has just been set to zero are still listed as ready for a moment.
  const isReady = (service: string): boolean =>
    readyServices.has(service) &&
    app.steps.some((step) => step.service === service && replicas.get(step.key) !== 0);
  const steps = app.steps.map((step) => progressOf(step, stepState(app, step, isReady)));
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

/** An App that KEDA scales may have no state, and then its workload alone decides. */
function stateOtherThan(
  wanted: "Awake" | "Asleep",
  { object, environment }: CommandedApp,
): string | undefined {
  const state = reportedState(object);
  if (state === undefined) return environment && "its scaler has reported no state";
  return state === wanted ? undefined : `its state is ${state}`;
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
