import type { Config } from "../../../shared/config/schema.ts";
import { REPORT_INTERVAL_MS } from "../../../shared/protocol/load-stream.ts";
import { backoff, monotonic } from "../../../shared/runtime/clock.ts";
import type { App } from "../app.ts";
import type { Apps } from "../apps.ts";
import type { LoadLedger } from "../load/ledger.ts";
import type { Actuator } from "./actuator.ts";
import { Course } from "./course.ts";
import type { Reporter } from "./reporter.ts";
import type { Turns } from "./turns.ts";

const RETRY_CAP_MS = 60_000;
/** KEDA can wake an app whose pods never appear, and then no EndpointSlice tells of it. */
const WAITING_READ_MS = 5000;
/** Nor does one tell of a write that is undone before any pod changes. So it is read back, after ever longer waits. */
const FIRST_READ_BACK_MS = 5000;
const READ_BACK_GROWTH = 4;

export interface AutoscalerParts {
  readonly config: Config;
  readonly apps: Apps;
  readonly ledger: LoadLedger;
  readonly actuator: Actuator;
  readonly reporter: Reporter;
  readonly turns: Turns;
  /** Reads the clock, so it is false after a pause of the process even before the term's signal aborts. */
  readonly isLeader: () => boolean;
}

interface Entry {
  readonly course: Course;
  dueAt: number;
  resyncAt: number;
  wroteAt: number;
  failures: number;
  running: boolean;
}

/** The leader's loop, for one term. It visits an app each second while there is anything to decide, and else leaves it be. */
export class Autoscaler {
  readonly #parts: AutoscalerParts;
  readonly #term: AbortSignal;
  readonly #entries = new Map<App, Entry>();

  constructor(parts: AutoscalerParts, term: AbortSignal) {
    this.#parts = parts;
    this.#term = term;
    const { apps } = parts;
    const timer = setInterval(() => this.#tick(), REPORT_INTERVAL_MS);
    const listeners = [
      apps.onChange((app) => this.#changed(app)),
      apps.onRemoved((app) => this.#entries.delete(app)),
    ];
    term.addEventListener("abort", () => {
      clearInterval(timer);
      for (const remove of listeners) remove();
      this.#entries.clear();
    });
    for (const app of apps.all()) this.#changed(app);
  }

  courses(): Iterable<[App, Course]> {
    return this.#entries.entries().map(([app, { course }]) => [app, course]);
  }

  /** Call when an app's load is reported. */
  stir(app: App): void {
    const entry = this.#entries.get(app);
    if (entry?.failures === 0) entry.dueAt = 0;
  }

  #changed(app: App): void {
    const { ledger, config } = this.#parts;
    const entry = this.#entries.get(app) ?? {
      course: new Course(app, ledger, config.scaling, monotonic()),
      dueAt: 0,
      resyncAt: 0,
      wroteAt: -Infinity,
      failures: 0,
      running: false,
    };
    this.#entries.set(app, entry);
    entry.dueAt = 0;
    void this.#visit(app, entry);
  }

  #tick(): void {
    const now = monotonic();
    for (const [app, entry] of this.#entries) if (entry.dueAt <= now) void this.#visit(app, entry);
  }

  async #visit(app: App, entry: Entry): Promise<void> {
    if (entry.running) return;
    entry.running = true;
    entry.dueAt = Infinity;
    const scaled = await this.#scale(app, entry);
    const reported = await this.#report(app, entry);
    entry.running = false;

    const now = monotonic();
    entry.failures = scaled && reported ? 0 : entry.failures + 1;
    const restUntil = entry.course.isAtRest(now) && !app.replicas.doubted ? entry.resyncAt : 0;
    const dueAt = entry.failures > 0 ? now + backoff(entry.failures, 1000, RETRY_CAP_MS) : restUntil;
    entry.dueAt = Math.min(entry.dueAt, dueAt);
  }

  async #scale(app: App, entry: Entry): Promise<boolean> {
    const { actuator } = this.#parts;
    const { replicas } = app;
    const now = monotonic();
    const { course } = entry;
    if (!this.#needsRead(app, entry, now) && !course.next(now)) return true;

    return this.#inTurn(app, async () => {
      this.#planRead(entry);
      const read = await actuator.read(app);
      // Decided after the read, so that a request which arrived meanwhile counts.
      const change = course.next(monotonic());
      if (!read) return false;
      if (!change || !replicas.scale || !this.#leads(app)) return true;
      entry.wroteAt = monotonic();
      this.#planRead(entry);
      if (!(await actuator.apply(app, replicas.scale, change))) return false;
      // A request may have arrived while the app was being put to sleep.
      const wake = change.replicas === 0 && replicas.scale.replicas === 0 && course.next(monotonic());
      return wake ? actuator.apply(app, 0, wake) : true;
    });
  }

  #planRead(entry: Entry): void {
    const now = monotonic();
    const resyncMs = this.#parts.config.controller.resyncPeriod * (0.5 + Math.random());
    const readBackMs = Math.max(FIRST_READ_BACK_MS, READ_BACK_GROWTH * (now - entry.wroteAt));
    entry.resyncAt = now + Math.min(resyncMs, readBackMs);
  }

  #needsRead({ replicas, situation }: App, { resyncAt }: Entry, now: number): boolean {
    if (replicas.doubted || now >= resyncAt) return true;
    const waiting =
      situation.pods === "none" &&
      this.#parts.ledger.activity(situation.keys, now).lastActiveAt > replicas.askedAt;
    return waiting && now - replicas.askedAt >= WAITING_READ_MS;
  }

  async #report(app: App, { course }: Entry): Promise<boolean> {
    const { replicas, situation } = app;
    const unread = situation.workload && !replicas.scale && !replicas.problem;
    if (unread || !situation.synced) return true;
    let succeeded = true;
    for (const write of this.#parts.reporter.pending(app, course.troubles(monotonic()))) {
      succeeded = (await this.#inTurn(app, () => write(this.#term))) && succeeded;
    }
    return succeeded;
  }

  #inTurn(app: App, task: () => Promise<boolean>): Promise<boolean> {
    return this.#parts.turns.take(app.namespace, async () => !this.#leads(app) || task());
  }

  #leads(app: App): boolean {
    return this.#entries.has(app) && this.#parts.isLeader();
  }
}
