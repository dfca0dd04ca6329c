import type { Key } from "../../../shared/api/meta.ts";
import type { Target } from "../../../shared/api/scaling.ts";
import type { ScalingSettings } from "../../../shared/config/scaling.ts";
import { REPORT_INTERVAL_MS } from "../../../shared/protocol/load-stream.ts";
import { latestWindow } from "./history.ts";
import type { LoadLedger } from "./ledger.ts";

export type Windows = Pick<ScalingSettings, "stableWindow" | "panicWindow">;

/** The measured load for one target, over its stable and its panic window. */
export interface Demand {
  readonly target: Target;
  readonly stable: number;
  readonly panic: number;
}

/** Rounds a load, in replicas, up. Measuring overshoots a little: 30.2 requests at a target of 10 need three, not four. */
export function replicasFor(load: number): number {
  return Math.max(0, Math.ceil(load - 0.05));
}

/** A rate brings its own window. */
export function stableWindowOf(target: Target, windows: Windows): number {
  return target.metric === "rate" ? target.windowMs : windows.stableWindow;
}

export function longestWindow(targets: readonly Target[], windows: Windows): number {
  return Math.max(...targets.map((target) => stableWindowOf(target, windows)));
}

/** How far back any of the targets' windows can reach. Undefined without targets. */
export function reachOf(targets: readonly Target[], windows: Windows): number | undefined {
  if (targets.length === 0) return undefined;
  const reach = (target: Target): number =>
    stableWindowOf(target, windows) + (target.metric === "rate" ? target.granularityMs : 0);
  return targets.reduce((longest, target) => Math.max(longest, reach(target)), 0) + 4 * REPORT_INTERVAL_MS;
}

/**
 * Idle seconds count as zero, but those before `watchedSince` were not seen and are left out. Otherwise a
 * scaler that started 6 s ago would take a busy app's load for a tenth of what it is.
 */
export function measure(
  ledger: LoadLedger,
  { keys, watchedSince }: { readonly keys: readonly Key[]; readonly watchedSince: number },
  target: Target,
  windows: Windows,
  now: number,
): Demand {
  const granularityMs = target.metric === "rate" ? target.granularityMs : 1000;
  const stableMs = stableWindowOf(target, windows);
  // Whoever asks for a rate over ten minutes does not want every burst of six seconds followed.
  const shortMs = target.metric === "rate" ? Math.max(stableMs / 10, granularityMs) : 0;
  const panicMs = Math.min(stableMs, Math.max(windows.panicWindow, shortMs));
  const seenMs = Math.min(stableMs, Math.max(panicMs, now - watchedSince - 2000));
  return {
    target,
    stable: ledger.average(keys, target.metric, latestWindow(now, seenMs, granularityMs)),
    panic: ledger.average(keys, target.metric, latestWindow(now, panicMs, granularityMs)),
  };
}
