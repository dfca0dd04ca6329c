/** The state of a single workload's App, and why it is in it. */
import type { Problem } from "../../../shared/api/meta.ts";
import { type AppState, appState, hasPods, type ScaleReason } from "../../../shared/model/app-state.ts";
import { leastReplicas } from "../../../shared/model/app.ts";
import type { Activity } from "../collector/metric-collector.ts";
import type { WorkloadHealth } from "./condition.ts";
import { msSinceRequest, RECENT_MS } from "./decide.ts";
import type { ObservedApp } from "./observed-app.ts";
import { type AppSummary, PAUSED, UNSEEN } from "./report.ts";
import type { TrackedApp } from "./scale-cache.ts";

export interface StateAndReason {
  readonly state: AppState;
  readonly reason: ScaleReason;
}

/**
 * Any replica, or KEDA, may have woken the App, so the reason for that is read from its activity. `Sleeping` lasts only a
 * moment here, and is not worth a write. Undefined while neither the count nor the pods are known.
 */
export function stateOf(
  { app, cache }: TrackedApp,
  activity: Activity,
  sleepReason: ScaleReason | undefined,
  now: number,
): StateAndReason | undefined {
  const { workload, pods, stayAwake, settings } = app;
  const replicas = workload ? cache.scale?.replicas : pods && Number(hasPods(pods));
  if (replicas === undefined) return undefined;
  const state = appState(app, replicas, pods);
  if (state === "Paused") return { state, reason: { type: "Pause" } };
  if (replicas === 0) return { state: "Asleep", reason: sleepReason ?? { type: "Found", goal: "asleep" } };
  if (msSinceRequest(app, activity, now) < RECENT_MS)
    return { state, reason: { type: "Request", client: activity.firstClient } };
  if (stayAwake) return { state, reason: { type: stayAwake } };
  return { state, reason: settings?.min ? { type: "Minimum", bound: settings.min } : { type: "Found" } };
}

export function summarizeApp(
  app: ObservedApp,
  health: WorkloadHealth,
  { activity, completeSince, idleAt }: Pick<AppSummary, "activity" | "idleAt"> & { completeSince: number },
): AppSummary | undefined {
  const { workload, settings, stayAwake, timetable, writer } = app;
  const route = settings?.from ?? app.routes[0];
  const isScaled = writer.kind === "foreign" || (workload && settings);
  if (!route || !health.awake || !isScaled || !app.owned || app.environment) return undefined;
  const { state } = health.awake;
  const obstacle = obstacleOf(app, health, completeSince);
  const replicas = state === "Asleep" ? (settings ? leastReplicas(settings) : 1) : 0;
  const sleepsWhenIdle = !obstacle && (stayAwake === undefined || stayAwake === "Command");
  return {
    key: route.key,
    state,
    activity,
    timetable,
    stayAwake,
    obstacle,
    idleAt: sleepsWhenIdle ? idleAt : Infinity,
    savings: workload ? [{ workload, replicas }] : [],
  };
}

function obstacleOf(
  { settings }: ObservedApp,
  { problem, contested }: WorkloadHealth,
  completeSince: number,
): Problem | undefined {
  if (settings?.min) return { reason: "Minimum", message: `its minimum is ${settings.min}` };
  if (settings?.pausedScaleIn) return PAUSED;
  const fault =
    settings?.problem?.message ?? problem?.message ?? (contested && "someone keeps resetting its replicas");
  if (fault) return { reason: "Fault", message: fault };
  return completeSince === Infinity ? UNSEEN : undefined;
}
