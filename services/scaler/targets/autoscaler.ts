import type { Config } from "../../../shared/config/schema.ts";
import { reportedState } from "../../../shared/model/app-state.ts";
import { REPORT_INTERVAL_MS } from "../../../shared/protocol/load-stream.ts";
import { monotonic } from "../../../shared/runtime/clock.ts";
import type { AppTracker } from "../app-tracker.ts";
import type { MetricCollector } from "../collector/metric-collector.ts";
import { AppScaler } from "../policy/app-scaler.ts";
import { planConditions, type WorkloadHealth } from "../policy/condition.ts";
import { Pacer } from "../policy/pacer.ts";
import type { TrackedApp } from "../policy/scale-cache.ts";
import type { MarkChange } from "../policy/scale-in-gate.ts";
import { Schedule } from "../policy/schedule.ts";
import type { TargetClient } from "./client.ts";
import type { FairLimiter } from "../../../shared/runtime/fair-limiter.ts";

/** In each namespace. A flood of new objects would otherwise wait longer for `Ready`, behind writes that nobody waits for. */
const FIRST_STATES_PER_SECOND = 10;

export interface AutoscalerParts {
  readonly config: Config;
  readonly apps: AppTracker;
  readonly collector: MetricCollector;
  readonly client: TargetClient;
  readonly limiter: FairLimiter;
  /** `isLeader` reads the clock, so after the process has stalled it is false even before the term's signal aborts. */
  readonly election: { readonly isLeader: boolean };
}

interface ScaledApp {
  readonly tracked: TrackedApp;
  readonly scaler: AppScaler;
  readonly schedule: Schedule;
  /** When its first `Awake` condition may be written. */
  firstStateAt?: number;
  /** Set if an interceptor may have confirmed a hold since the last reconcile began. */
  isUrgent?: boolean;
}

/** The leader's loop, for one term. It reconciles an App every second until the App has settled. */
export class Autoscaler {
  readonly #parts: AutoscalerParts;
  readonly #term: AbortSignal;
  readonly #apps = new Map<TrackedApp, ScaledApp>();
  /** Cached versions of route objects that a write has replaced. They are skipped until the watch brings the next. */
  readonly #outdated = new WeakSet<object>();
  readonly #firstStates = new Pacer(FIRST_STATES_PER_SECOND);

  constructor(parts: AutoscalerParts, term: AbortSignal) {
    this.#parts = parts;
    this.#term = term;
    const timer = setInterval(
      () => this.#apps.forEach((app) => this.#reconcileIfDue(app)),
      REPORT_INTERVAL_MS,
    );
    const unsubscribes = [
      parts.apps.onChange((tracked) => this.#appChanged(tracked)),
      parts.apps.onRemoved((tracked) => this.#apps.delete(tracked)),
    ];
    term.addEventListener("abort", () => {
      clearInterval(timer);
      for (const unsubscribe of unsubscribes) unsubscribe();
      this.#apps.clear();
    });
    for (const tracked of parts.apps.all()) this.#appChanged(tracked);
  }

  scalers(): Iterable<AppScaler> {
    return this.#apps.values().map(({ scaler }) => scaler);
  }

  scalerOf(tracked: TrackedApp): AppScaler | undefined {
    return this.#apps.get(tracked)?.scaler;
  }

  loadReported(tracked: TrackedApp): void {
    const app = this.#apps.get(tracked);
    app?.schedule.loadReported();
    if (!app) return;
    app.isUrgent = app.scaler.scaleIn.wait?.type === "Holding";
    // The interceptors may be holding requests until the count is lowered, or until the `Idle` condition goes.
    if (app.isUrgent || tracked.app.idleNoticedAt !== Infinity) this.#reconcileIfDue(app);
  }

  #appChanged(tracked: TrackedApp): void {
    const { collector, config } = this.#parts;
    const app = this.#apps.get(tracked) ?? {
      tracked,
      scaler: new AppScaler(
        tracked,
        collector,
        config.scaling,
        monotonic(),
        config.frontServices.propagationDelay,
        config.interceptor.upstream.address === "pod",
      ),
      schedule: new Schedule(config.controller.resyncPeriod),
    };
    this.#apps.set(tracked, app);
    app.schedule.appChanged();
    this.#reconcileIfDue(app);
  }

  #reconcileIfDue(app: ScaledApp): void {
    if (app.schedule.tryStart(monotonic())) void this.#reconcile(app);
  }

  async #reconcile(app: ScaledApp): Promise<void> {
    app.isUrgent = false;
    const scaled = await this.#scale(app);
    const reported = await this.#report(app);
    for (const change of app.scaler.scaleIn.markChanges(app.tracked.app)) await this.#mark(app, change);
    const now = monotonic();
    const outcome = app.scaler.isSettled(now) ? "settled" : "unsettled";
    app.schedule.finish(scaled && reported ? outcome : "failed", now, Math.random());
    if (app.isUrgent) this.#reconcileIfDue(app);
  }

  async #mark({ tracked, scaler }: ScaledApp, change: MarkChange): Promise<void> {
    await this.#asLeader(tracked, async () => {
      scaler.scaleIn.markChanged(change, await this.#parts.client.writeMark(tracked, change), monotonic());
      return true;
    });
  }

  async #scale({ tracked, scaler, schedule }: ScaledApp): Promise<boolean> {
    const { client, collector } = this.#parts;
    const { cache } = tracked;
    const now = monotonic();
    const { lastActiveAt } = collector.activity(tracked.app.trafficKeys, now);
    if (!schedule.needsRead(tracked, lastActiveAt, now) && !scaler.nextWrite(now)) return true;

    return this.#asLeader(tracked, async () => {
      schedule.called("read", monotonic(), Math.random());
      const wasRead = await client.readReplicas(tracked);
      // The decision is made again after the read, so that a request which arrived meanwhile counts.
      const write = scaler.nextWrite(monotonic());
      if (!wasRead) return false;
      if (!write || !cache.scale || !this.#leads(tracked)) return true;
      schedule.called("write", monotonic(), Math.random());
      if (!(await client.writeReplicas(tracked, write, cache.scale))) return false;
      // A request may have arrived while the App was being put to sleep.
      const wake = write.replicas === 0 && cache.scale?.replicas === 0 && scaler.nextWrite(monotonic());
      return wake ? client.writeReplicas(tracked, wake) : true;
    });
  }

  async #report(scaled: ScaledApp): Promise<boolean> {
    const { tracked } = scaled;
    const { app, cache } = tracked;
    const unread = app.workload && !cache.scale && !cache.readProblem;
    if (unread || !app.synced) return true;
    let succeeded = true;
    for (const update of planConditions(app, this.#healthToReport(scaled), new Date())) {
      if (this.#outdated.has(update.resource)) continue;
      const written = await this.#asLeader(tracked, async () => {
        if (!(await this.#parts.client.writeConditions(update, this.#term))) return false;
        this.#outdated.add(update.resource);
        return true;
      });
      succeeded &&= written;
    }
    return succeeded;
  }

  /** Leaves the state out until the App's turn, unless something has happened to it. */
  #healthToReport(scaled: ScaledApp): WorkloadHealth {
    const { app } = scaled.tracked;
    const now = monotonic();
    const health = scaled.scaler.health(now);
    if (health.awake?.reason.type !== "Found" || app.served.some(({ resource }) => reportedState(resource)))
      return health;
    scaled.firstStateAt ??= this.#firstStates.reserve(app.namespace, now);
    if (now >= scaled.firstStateAt) return health;
    scaled.schedule.dueBy(scaled.firstStateAt);
    return { ...health, awake: undefined };
  }

  /** Runs the task when the limiter admits it, unless this replica no longer leads the App by then. */
  #asLeader(tracked: TrackedApp, task: () => Promise<boolean>): Promise<boolean> {
    return this.#parts.limiter.run(tracked.app.namespace, async () => !this.#leads(tracked) || task());
  }

  #leads(tracked: TrackedApp): boolean {
    return this.#apps.has(tracked) && this.#parts.election.isLeader;
  }
}
