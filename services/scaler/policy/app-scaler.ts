import type { Target } from "../../../shared/api/scaling.ts";
import type { ScalingSettings } from "../../../shared/config/scaling.ts";
import type { MetricCollector } from "../collector/metric-collector.ts";
import { activityOf, type AppActivity } from "../collector/windows.ts";
import { reportedHealth, type WorkloadHealth } from "./condition.ts";
import { decide, type Decision, NO_MEMORY, settleTimeMs, type Write } from "./decide.ts";
import { CONTESTED_AFTER, isContested, NO_RESETS } from "./resets.ts";
import type { TrackedApp } from "./scale-cache.ts";
import { StartMonitor } from "./start-monitor.ts";

/** The leader's state for one App. It feeds `decide`, and judges the workload's health. It does no I/O and reads no clock. */
export class AppScaler {
  readonly tracked: TrackedApp;
  readonly #collector: MetricCollector;
  readonly #config: ScalingSettings;
  readonly #starts: StartMonitor;
  #last: Decision;

  /** Starts from what the last leader reported, so that a change of leader rewrites no condition. */
  constructor(tracked: TrackedApp, collector: MetricCollector, config: ScalingSettings, now: number) {
    this.tracked = tracked;
    this.#collector = collector;
    this.#config = config;
    const { problem, contested } = reportedHealth(tracked.app);
    const resets = contested ? { count: CONTESTED_AFTER, lastAt: now } : NO_RESETS;
    this.#last = { memory: { ...NO_MEMORY, resets } };
    this.#starts = new StartMonitor(tracked.app, config.neverReadyAfter, now);
    tracked.cache.writeProblem ??= problem && { problem, at: now };
    tracked.cache.clear();
  }

  /** The count that the last decision wanted. Undefined while this shard does not set it. */
  get desired(): number | undefined {
    return this.#last.desired;
  }

  nextWrite(now: number): Write | undefined {
    const { app, cache } = this.tracked;
    const replicas = cache.scale?.replicas;
    // Until the count has been read, the last leader's report stands.
    if (replicas !== undefined || cache.readProblem || !app.workload) {
      this.#starts.observe(app, replicas ?? 0, this.#collector.activity(app.trafficKeys, now).held, now);
    }

    const activity = this.activity(app.settings?.targets ?? [], now);
    const externalChange = cache.takeExternalChange();
    this.#last = decide({ app, activity, replicas, externalChange, now }, this.#last.memory, this.#config);
    if (app.role !== "scale") cache.disown();
    if (this.#last.write?.reason.type === "StartTimeout") this.#starts.startTimedOut();

    // Only a write can show that writes work again. If none has been needed for long, the problem no longer matters.
    const problemAgeMs = now - (cache.writeProblem?.at ?? now);
    if (!this.#last.write && problemAgeMs > 2 * this.#settleTimeMs()) cache.writeProblem = undefined;
    return this.#last.write;
  }

  activity(targets: readonly Target[], now: number): AppActivity {
    return activityOf(this.#collector, this.tracked.app, targets, this.#config, now);
  }

  health(now: number): WorkloadHealth {
    const { scale, readProblem, writeProblem } = this.tracked.cache;
    return {
      scale,
      problem: readProblem ?? writeProblem?.problem,
      contested: isContested(this.#last.memory.resets, now, this.#config.contestBackoff),
      start: this.#starts.problem(now),
    };
  }

  /** Whether only a request or a change in the cluster can lead to another decision, and time alone cannot. */
  isSettled(now: number): boolean {
    const { app, cache } = this.tracked;
    if (cache.stale || cache.writeProblem || this.#starts.isWaiting) return false;
    if (this.health(now).contested) return false;
    if (app.role !== "scale" || !app.settings) return true;

    const { min, hpaMin } = app.settings;
    const replicas = cache.scale?.replicas;
    if (replicas !== this.#last.desired) return false;
    if (this.#last.state === "Paused" || (hpaMin !== undefined && min > 0)) return true;
    const { lastActiveAt } = this.#collector.activity(app.trafficKeys, now);
    const lowest = app.stayAwake ? Math.max(min, 1) : min;
    const cannotFall = replicas === lowest || app.settings.pausedScaleIn || app.mayBeBypassed;
    return cannotFall && now - lastActiveAt > this.#settleTimeMs();
  }

  #settleTimeMs(): number {
    const { role, settings } = this.tracked.app;
    return role && settings ? settleTimeMs(settings, this.#config) : 0;
  }
}
