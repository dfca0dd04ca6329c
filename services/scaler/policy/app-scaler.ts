import type { Target } from "../../../shared/api/scaling.ts";
import type { ScalingSettings } from "../../../shared/config/scaling.ts";
import { hasPods, type ScaleReason } from "../../../shared/model/app-state.ts";
import type { MetricCollector } from "../collector/metric-collector.ts";
import { activityOf, type AppActivity } from "../collector/windows.ts";
import { stateOf, summarizeApp } from "./app-summary.ts";
import { reportedHealth, type WorkloadHealth } from "./condition.ts";
import {
  decide,
  type Decision,
  idleAt,
  idlePeriodMs,
  NO_MEMORY,
  settleTimeMs,
  type Write,
} from "./decide.ts";
import type { AppSummary } from "./report.ts";
import { CONTESTED_AFTER, isContested, NO_RESETS } from "./resets.ts";
import type { ObservedApp } from "./observed-app.ts";
import type { TrackedApp } from "./scale-cache.ts";
import { ScaleInGate } from "./scale-in-gate.ts";
import { SleepGate } from "./sleep-gate.ts";
import { StartMonitor } from "./start-monitor.ts";

/** The leader's state for one App. It feeds `decide`, and judges the workload's health. It does no I/O and reads no clock. */
export class AppScaler {
  readonly tracked: TrackedApp;
  readonly scaleIn: ScaleInGate;
  readonly #collector: MetricCollector;
  readonly #config: ScalingSettings;
  readonly #starts: StartMonitor;
  readonly #gate: SleepGate;
  #last: Decision;
  /** Why this replica last put the App to sleep. It is forgotten once the App runs again. */
  #sleepReason: ScaleReason | undefined;

  /** Starts from what the last leader reported, so that a change of leader rewrites no condition. */
  constructor(
    tracked: TrackedApp,
    collector: MetricCollector,
    config: ScalingSettings,
    now: number,
    propagationDelayMs = 0,
    dialsPods = true,
  ) {
    this.tracked = tracked;
    this.#collector = collector;
    this.#config = config;
    const { problem, contested } = reportedHealth(tracked.app);
    const resets = contested ? { count: CONTESTED_AFTER, lastAt: now } : NO_RESETS;
    this.#last = { memory: { ...NO_MEMORY, resets } };
    this.#starts = new StartMonitor(tracked.app, config.neverReadyAfter, now);
    this.#gate = new SleepGate(tracked.app, propagationDelayMs, now);
    this.scaleIn = new ScaleInGate(tracked.app, collector, config, dialsPods);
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
      // Requests that wait for the rest of an Environment say nothing about this workload.
      const held = app.mayWake ? this.#collector.activity(app.trafficKeys, now).held : 0;
      this.#starts.observe(app, replicas ?? 0, held, now);
    }

    const activity = this.activity(app.settings?.targets ?? [], now);
    const externalChange = cache.takeExternalChange();
    this.#last = decide({ app, activity, replicas, externalChange, now }, this.#last.memory, this.#config);
    if (app.role !== "scale") cache.disown();
    // The sleep gate keeps requests from a fronted App's last pods.
    const skipsScaleIn = isGated(app) && this.#last.write?.replicas === 0;
    const passed = this.scaleIn.pass(app, skipsScaleIn ? undefined : this.#last.write, replicas, now);
    if (!skipsScaleIn) this.#last = { ...this.#last, write: passed };
    if (!isGated(app)) this.#gate.reset();
    else if (replicas !== undefined || !app.workload)
      this.#gateSleep(activity, replicas ?? Number(hasPods(app.pods)), now);
    if (this.#last.write?.reason.type === "StartTimeout") this.#starts.startTimedOut();
    if (replicas) this.#sleepReason = this.#last.write?.replicas === 0 ? this.#last.write.reason : undefined;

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
      idle: isGated(this.tracked.app) && this.#gate.wantsCondition,
      scaleIn: this.scaleIn.wait,
      awake: stateOf(
        this.tracked,
        this.#collector.activity(this.tracked.app.trafficKeys, now),
        this.#sleepReason,
        now,
      ),
    };
  }

  /** Undefined for an App that nobody scales, and for one of an Environment, which has its own summary. */
  summary(now: number): AppSummary | undefined {
    const { app } = this.tracked;
    const { settings, role } = app;
    const activity = this.activity([], now);
    const isKnown = settings && role === "scale";
    return summarizeApp(app, this.health(now), {
      activity: this.#collector.activity(app.trafficKeys, now),
      completeSince: activity.completeSince,
      idleAt: isKnown
        ? idleAt({ app, activity, settings, config: this.#config }, this.#last.memory)
        : Infinity,
    });
  }

  /** Whether only a request or a change in the cluster can lead to another decision, and time alone cannot. */
  isSettled(now: number): boolean {
    const { app, cache } = this.tracked;
    if (cache.stale || cache.writeProblem || this.#starts.isWaiting || this.scaleIn.isUnderWay) return false;
    if (this.health(now).contested) return false;
    if (isGated(app) && (this.#gate.isWaiting || (isScaledByKeda(app) && hasPods(app.pods)))) return false;
    if (app.role !== "scale" || !app.settings) return true;

    const { min, hpaMin } = app.settings;
    const replicas = cache.scale?.replicas;
    if (replicas !== this.#last.desired) return false;
    if (replicas === 0 && !app.mayWake) return true;
    if (this.#last.state === "Paused" || (hpaMin !== undefined && min > 0)) return true;
    const { lastActiveAt } = this.#collector.activity(app.trafficKeys, now);
    const lowest = app.stayAwake ? Math.max(min, 1) : min;
    const cannotFall = replicas === lowest || app.settings.pausedScaleIn || app.mayBeBypassed;
    return cannotFall && now - lastActiveAt > this.#settleTimeMs();
  }

  /** Holds a write of zero back until the `Idle` condition has spread. KEDA is held back by the answers that it gets. */
  #gateSleep(activity: AppActivity, replicas: number, now: number): void {
    const { app } = this.tracked;
    const { write } = this.#last;
    const putsToSleep = write?.replicas === 0 && write.reason.type !== "Pause";
    const idle = putsToSleep || (isScaledByKeda(app) && isQuiet(app, activity, now));
    const wanted = replicas === 0 ? "stayAsleep" : idle ? "sleep" : "run";
    const maySleep = this.#gate.advance(app, wanted, this.#collector, now);
    if (putsToSleep && !maySleep) this.#last = { ...this.#last, write: undefined };
  }

  #settleTimeMs(): number {
    const { role, settings } = this.tracked.app;
    return role && settings ? settleTimeMs(settings, this.#config) : 0;
  }
}

/** The time of KEDA's write is not known, so its Apps pass the gate only if their own Service needs the interceptors. */
function isGated(app: ObservedApp): boolean {
  return isScaledByKeda(app) ? app.ownFronts.length > 0 : app.routes.some(({ front }) => front.service);
}

function isScaledByKeda({ writer }: ObservedApp): boolean {
  return writer.kind === "keda" || writer.kind === "foreign";
}

/** Whether an App that KEDA scales has had no request for the idle periods of its route objects. */
function isQuiet(app: ObservedApp, { lastActiveAt, completeSince }: AppActivity, now: number): boolean {
  if (app.stayAwake || (app.settings?.min ?? 0) > 0) return false;
  const readySince = app.pods === "ready" ? app.readySince : -Infinity;
  const quietMs = now - Math.max(lastActiveAt, completeSince, readySince);
  return app.routes.every(({ scaling }) => quietMs >= idlePeriodMs(app.settings ?? scaling));
}
