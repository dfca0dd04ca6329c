/** Turns what the collector has recorded into an App's load over its stable and panic windows. */
import type { Key } from "../../../shared/api/meta.ts";
import type { RouteObject } from "../../../shared/api/route-object.ts";
import type { Target } from "../../../shared/api/scaling.ts";
import type { ScalingSettings } from "../../../shared/config/scaling.ts";
import { REPORT_INTERVAL_MS } from "../../../shared/protocol/load-stream.ts";
import { latestWindow } from "./history.ts";
import type { Activity, MetricCollector } from "./metric-collector.ts";

export type Windows = Pick<ScalingSettings, "stableWindow" | "panicWindow">;

/** The average of one target's metric over its stable and its panic window. */
export interface Load {
  readonly target: Target;
  readonly stable: number;
  readonly panic: number;
}

export interface AppActivity extends Pick<Activity, "firstClient"> {
  /** When a request was last open. It equals the present time while one is. */
  readonly lastActiveAt: number;
  /** Since when no request can have gone unseen. Infinity while some may. */
  readonly completeSince: number;
  readonly loads: readonly Load[];
}

/** What measuring needs to know about an App. */
interface MeasuredApp {
  readonly trafficKeys: readonly Key[];
  readonly watchedSince: number;
  readonly handingOver: boolean;
  readonly handoverEndedAt: number;
  readonly mayBeBypassed: boolean;
  readonly lastUnseenAt: number;
  readonly formerKeys: readonly Key[];
}

export function activityOf(
  collector: MetricCollector,
  app: MeasuredApp,
  targets: readonly Target[],
  windows: Windows,
  now: number,
): AppActivity {
  const { lastActiveAt, firstClient } = collector.activity(app.trafficKeys, now);
  return {
    lastActiveAt,
    firstClient,
    completeSince: completeSince(collector, app, now),
    loads: targets.map((target) => measureLoad(collector, app, target, windows, now)),
  };
}

/** During a handover another shard gets some of the App's requests, and this scaler does not see those. */
export function completeSince(collector: MetricCollector, app: MeasuredApp, now: number): number {
  if (app.handingOver || app.mayBeBypassed) return Infinity;
  const lastStrayAt = collector.lastActiveOfDeleted(app.formerKeys, now);
  return Math.max(
    collector.completeSince(now),
    app.watchedSince,
    app.handoverEndedAt,
    app.lastUnseenAt,
    lastStrayAt,
  );
}

/** Rounds a load, in replicas, up. Measuring overshoots a little: 30.2 requests at a target of 10 need three, not four. */
export function replicasFor(load: number): number {
  return Math.max(0, Math.ceil(load - 0.05));
}

/** A rate target has its own window. Concurrency uses the shard's. */
export function stableWindowOf(target: Target, windows: Windows): number {
  return target.metric === "rate" ? target.windowMs : windows.stableWindow;
}

export function longestWindow(targets: readonly Target[], windows: Windows): number {
  return Math.max(...targets.map((target) => stableWindowOf(target, windows)));
}

/** How long load must be kept for the windows of these route objects. KEDA may ask about any. Undefined if there are none. */
export function retentionFor(routes: readonly RouteObject[], windows: Windows): number | undefined {
  const targets = routes.flatMap(({ scaling }) => scaling.targets);
  if (targets.length === 0) return undefined;
  const reach = (target: Target): number =>
    stableWindowOf(target, windows) + (target.metric === "rate" ? target.granularityMs : 0);
  return targets.reduce((longest, target) => Math.max(longest, reach(target)), 0) + 4 * REPORT_INTERVAL_MS;
}

/**
 * Idle seconds count as zero, but those before `watchedSince` were not seen and are left out. Otherwise a
 * scaler that started 6 s ago would take a busy app's load for a tenth of what it is.
 */
export function measureLoad(
  collector: MetricCollector,
  { trafficKeys, watchedSince }: MeasuredApp,
  target: Target,
  windows: Windows,
  now: number,
): Load {
  const granularityMs = target.metric === "rate" ? target.granularityMs : 1000;
  const stableMs = stableWindowOf(target, windows);
  // Whoever asks for a rate over ten minutes does not want every burst of six seconds followed.
  const shortMs = target.metric === "rate" ? Math.max(stableMs / 10, granularityMs) : 0;
  const panicMs = Math.min(stableMs, Math.max(windows.panicWindow, shortMs));
  const seenMs = Math.min(stableMs, Math.max(panicMs, now - watchedSince - 2000));
  return {
    target,
    stable: collector.average(trafficKeys, target.metric, latestWindow(now, seenMs, granularityMs)),
    panic: collector.average(trafficKeys, target.metric, latestWindow(now, panicMs, granularityMs)),
  };
}
