import { MetricCollector } from "../../../services/scaler/collector/metric-collector.ts";
import { activityOf, longestWindow } from "../../../services/scaler/collector/windows.ts";
import { decide, NO_MEMORY } from "../../../services/scaler/policy/decide.ts";
import type { Target } from "../../../shared/api/scaling.ts";
import { describeReason } from "../../../shared/model/app-state.ts";
import type { AppSettings } from "../../../shared/model/app.ts";
import { CONFIG, observed } from "./fixtures.ts";

const KEY = "HTTPScaledObject/store/shop";

export interface Phase {
  seconds: number;
  /** Totals for the shard, as constants or by the second of the phase. */
  concurrency?: number | ((second: number) => number);
  rate?: number | ((second: number) => number);
  /** How many of the two interceptors report nothing. */
  silent?: number;
}

export interface Setup extends Partial<AppSettings> {
  replicas?: number;
  targets?: Target[];
  keepAwakeUntil?: number;
}

/** Plays load through two interceptors, the collector and the decision, a second at a time. */
export function play(setup: Setup, ...phases: Phase[]) {
  const { targets = [{ metric: "concurrency", value: 10 }], keepAwakeUntil = 0 } = setup;
  const base = observed();
  const app = {
    ...base,
    settings: { ...base.settings!, ...setup, targets },
    initialCooldownEndsAt: keepAwakeUntil,
  };
  const collector = new MetricCollector(() => 2 * longestWindow(targets, CONFIG), 0);
  const interceptors = ["a", "b"];
  collector.setInterceptors(new Map(interceptors.map((id) => [id, true])), 0);

  let { replicas = 0 } = setup;
  let memory = { ...NO_MEMORY, wasScaling: true };
  let now = 0;
  const changes: { at: number; to: number; reason: string }[] = [];
  const measured: number[] = [];
  for (const { seconds, silent = 0, ...load } of phases) {
    for (let second = 0; second < seconds; second++) {
      now += 1000;
      const share = (total: Phase["rate"] = 0) => (typeof total === "number" ? total : total(second)) / 2;
      const [open, arrivals] = [share(load.concurrency), share(load.rate)];
      for (const id of interceptors.slice(silent)) {
        const sample = { key: KEY, spanMs: 1000, arrivals, busyMs: open * 1000, open: 0, held: 0, idleMs: 0 };
        if (open + arrivals > 0) collector.record(id, { type: "sample", ...sample }, now);
        collector.record(id, { type: "tick" }, now);
      }
      const activity = activityOf(collector, app, targets, CONFIG, now);
      const decision = decide({ app, activity, replicas, now }, memory, CONFIG);
      collector.sweep(now);
      measured.push(activity.loads[0]!.stable);
      memory = decision.memory;
      if (!decision.write) continue;
      replicas = decision.write.replicas;
      changes.push({ at: now / 1000, to: replicas, reason: describeReason(decision.write.reason).reason });
    }
  }
  return { replicas, changes, counts: changes.map(({ to }) => to), measured };
}
