/** What the leader says of an App beyond its conditions: to the CLI, and in the metrics. */
import type { Problem } from "../../../shared/api/meta.ts";
import { type AppState, describeReason, type StayAwake } from "../../../shared/model/app-state.ts";
import type { Workload } from "../../../shared/kube/scale.ts";
import { firstTime, overrideAt, type Timetable } from "../../../shared/model/override.ts";
import type { AppReport } from "../../../shared/protocol/app-report.ts";
import type { Activity } from "../collector/metric-collector.ts";

/** The same facts for a single workload's App and for an Environment. */
export interface AppSummary {
  /** The key of the Environment, or of the route object whose settings apply. */
  readonly key: string;
  readonly state: AppState;
  readonly activity: Activity;
  readonly timetable: Timetable;
  readonly stayAwake: StayAwake | undefined;
  /** What else keeps it from sleeping for idleness. */
  readonly obstacle: Problem | undefined;
  /** When it becomes idle if no request comes, on the monotonic clock. Infinity if that is not known. */
  readonly idleAt: number;
  /** Set for an Environment that has long waited for a step. */
  readonly neverReady?: boolean;
  /** For each workload, the replicas that it is spared right now. */
  readonly savings: readonly { readonly workload: Workload; readonly replicas: number }[];
}

export const PAUSED: Problem = { reason: "Pause", message: "a pause annotation keeps it from scaling down" };
export const UNSEEN: Problem = {
  reason: "UnseenTraffic",
  message:
    "some of its requests may go unseen; if this lasts, see its Scaling condition and the interceptors",
};

export function reportOf(summary: AppSummary, now: number, wallNow: number): AppReport {
  const { open, lastActiveAt, client } = summary.activity;
  const toDate = (time: number): string | undefined =>
    Number.isFinite(time) ? new Date(time).toISOString() : undefined;
  const at = toDate(wallNow - (now - lastActiveAt));
  const keptAwakeBy = whyAwake(summary, wallNow);
  return {
    open,
    lastRequest: at === undefined ? undefined : { at, client },
    sleepsAt: keptAwakeBy && toDate(sleepsAt(summary, now, wallNow)),
    keptAwakeBy,
  };
}

/** Undefined while it sleeps. */
export function whyAwake(summary: AppSummary, wallNow: number): Problem | undefined {
  const { state, timetable, stayAwake, obstacle } = summary;
  if (state === "Asleep" || state === "Sleeping") return undefined;
  if (state === "Paused") return PAUSED;
  const override = overrideAt(timetable, wallNow);
  if (override?.goal === "awake")
    return { reason: override.by, message: describeReason({ type: override.by, goal: "awake" }).message };
  if (stayAwake) return { reason: stayAwake, message: describeReason({ type: stayAwake }).message };
  if (obstacle) return obstacle;
  if (state === "Waking") return { reason: "Starting", message: "it is not ready yet" };
  return { reason: "Requests", message: "its idle period has not passed since it woke or had a request" };
}

function sleepsAt({ state, activity, timetable, idleAt }: AppSummary, now: number, wallNow: number): number {
  if (state === "Paused") return Infinity;
  const idleFrom = activity.open > 0 ? Infinity : wallNow + Math.max(0, idleAt - now);
  return Math.min(
    firstTime(timetable, wallNow, (goal) => goal === "asleep"),
    idleFrom === Infinity ? Infinity : firstTime(timetable, idleFrom, (goal) => goal !== "awake"),
  );
}
