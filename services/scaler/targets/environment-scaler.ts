import type { EnvironmentStatus } from "../../../shared/api/environment.ts";
import type { Config } from "../../../shared/config/schema.ts";
import { backoff, monotonic } from "../../../shared/runtime/clock.ts";
import type { FairLimiter } from "../../../shared/runtime/fair-limiter.ts";
import type { AppTracker } from "../app-tracker.ts";
import type { EnvironmentTracker, TrackedEnvironment } from "../environment-tracker.ts";
import { NO_MEMORY } from "../policy/environment/memory.ts";
import type { ObservedEnvironment, ObservedStep } from "../policy/environment/observed.ts";
import { type EnvironmentPlan, planEnvironment } from "../policy/environment/plan.ts";
import { summarize } from "../policy/environment/summary.ts";
import type { AppSummary } from "../policy/report.ts";
import type { ScaleTarget, TargetClient } from "./client.ts";

const RETRY_BASE_MS = 250;
/** A workload that does not exist is read for as long as that lasts, while someone is waiting for each write. */
const RETRY_CAP_MS = { read: 15_000, write: 5000 };
/** How long the workloads of a deleted Environment are tried. */
const DELETED_TIMEOUT_MS = 120_000;

export interface EnvironmentParts {
  readonly config: Config;
  readonly apps: AppTracker;
  readonly environments: EnvironmentTracker;
  readonly client: TargetClient;
  readonly limiter: FairLimiter;
  readonly election: { readonly isLeader: boolean };
}

interface Call {
  kind: keyof typeof RETRY_CAP_MS;
  running: boolean;
  failures: number;
  retryAt: number;
}

/**
 * Carries out one Environment's plans, in every scaler replica. It plans again after each change and each finished call, and
 * no call waits for another, so a slow status write cannot delay the next step of a wake-up.
 */
export class EnvironmentScaler {
  readonly #parts: EnvironmentParts;
  readonly #tracked: TrackedEnvironment;
  /** By workload, and one for the status. */
  readonly #calls = new Map<string, Call>();
  readonly #done = Promise.withResolvers<void>();
  #memory = NO_MEMORY;
  #last: Pick<ObservedEnvironment, "role" | "status"> | undefined;
  #ordered: readonly string[] = [];
  #resyncAt = 0;
  #giveUpAt = Infinity;
  #queued = false;
  #stopped = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(parts: EnvironmentParts, tracked: TrackedEnvironment) {
    this.#parts = parts;
    this.#tracked = tracked;
  }

  /** Watch events come in batches, and each batch is planned for once. */
  reconcileSoon(): void {
    if (this.#queued) return;
    this.#queued = true;
    setImmediate(() => {
      this.#queued = false;
      this.#reconcile();
    });
  }

  /** While it is awake, a request only puts its sleep off, and the timer finds that out. */
  loadReported(): void {
    if (this.#tracked.resource.status?.state !== "Awake") this.#reconcile();
  }

  summary(): AppSummary | undefined {
    return summarize(this.#observe(), this.#memory, this.#parts.config.scaling);
  }

  /** Stops at once or, if the Environment was deleted in its sleep, once its workloads are woken. */
  finish(): Promise<void> {
    this.#giveUpAt = this.#tracked.deleted ? monotonic() + DELETED_TIMEOUT_MS : -Infinity;
    this.#reconcile();
    return this.#done.promise;
  }

  #observe(): ObservedEnvironment {
    return this.#parts.environments.observe(this.#tracked, this.#parts.election.isLeader);
  }

  #reconcile(): void {
    if (this.#stopped) return;
    clearTimeout(this.#timer);
    const seen = this.#observeFresh();
    const plan = planEnvironment(seen, this.#memory, this.#parts.config.scaling);
    this.#memory = plan.memory;
    const isBusy = plan.read.length + plan.wake.length > 0 || seen.steps.some(({ writing }) => writing);
    const isOver = seen.now >= this.#giveUpAt || (this.#tracked.deleted && !isBusy);
    this.#orderSleep(isOver ? [] : plan.stop);
    if (isOver) {
      this.#stopped = true;
      return this.#done.resolve();
    }

    this.#start(seen, plan);
    const retries = [...this.#calls.values()].map(({ retryAt }) => retryAt).filter((at) => at > seen.now);
    const waitMs = Math.min(plan.requeueAfterMs, ...retries.map((at) => at - seen.now));
    this.#timer = setTimeout(() => this.#reconcile(), Math.ceil(waitMs)).unref();
  }

  /** Forgets the counts that another replica may have changed, and now and then has the leader read them again. */
  #observeFresh(): ObservedEnvironment {
    const seen = this.#observe();
    const { role, status, now } = seen;
    const caches = [...this.#tracked.caches.values()];
    const wentToSleep =
      status.since !== this.#last?.status.since && ["Sleeping", "Asleep"].includes(status.state ?? "");
    const isOutdated = role !== this.#last?.role || (role === "lead" ? now >= this.#resyncAt : wentToSleep);
    this.#last = { role, status };
    if (!isOutdated) return seen;

    this.#resyncAt = now + this.#parts.config.controller.resyncPeriod * (0.5 + Math.random());
    for (const cache of caches) {
      cache.clear();
      cache.writeProblem = undefined;
    }
    return this.#observe();
  }

  #start(
    { role, activity }: ObservedEnvironment,
    { read, wake, stop, status, reason }: EnvironmentPlan,
  ): void {
    const { client } = this.#parts;
    // Only a request is in such a hurry that it skips the limiter.
    const isUrgent = reason.type === "Request" || activity.held > 0;
    for (const step of read) this.#call(step.key, "read", false, () => client.read(this.#targetOf(step)));
    for (const step of wake) {
      this.#call(step.key, "write", isUrgent, async () => {
        const target = this.#targetOf(step);
        const cause = step.role === "return" ? ({ type: "Returned" } as const) : this.#wakeReason(reason);
        const written = await client.write(target, { replicas: step.wakeTo, reason: cause });
        // If someone else was first, or the workload is gone, only a read can tell.
        return target.cache.stale ? (await client.read(target)) && written : written;
      });
    }
    for (const step of stop.filter((candidate) => candidate.role === "restore")) {
      this.#call(step.key, "write", false, async () => {
        // A request may have arrived, or the lead passed to another replica, while this call waited for the limiter.
        const current = planEnvironment(this.#observe(), this.#memory, this.#parts.config.scaling);
        const target = this.#targetOf(step);
        if (!current.stop.some(({ key }) => key === step.key) || !target.cache.scale) return true;
        return client.write(
          target,
          { replicas: 0, reason: { type: "Environment", goal: "asleep" } },
          target.cache.scale,
        );
      });
    }
    if (status && role !== "wake" && !this.#tracked.deleted)
      this.#call("status", "write", isUrgent, () => this.#writeStatus());
  }

  /** Only the first steps of a wake-up know its cause. The `Awake` condition keeps it. */
  #wakeReason(reason: EnvironmentPlan["reason"]): EnvironmentPlan["reason"] {
    return reason.type === "Found" ? { type: "Environment", goal: "awake" } : reason;
  }

  async #writeStatus(): Promise<boolean> {
    const { client, environments, config } = this.#parts;
    const { resource } = this.#tracked;
    const status: EnvironmentStatus | undefined = planEnvironment(
      this.#observe(),
      this.#memory,
      config.scaling,
    ).status;
    if (!status) return true;
    const written = await client.writeEnvironmentStatus(resource, status);
    if (written) environments.accept(this.#tracked, written);
    // After a conflict, the watch may have brought the newer version already. Otherwise the next attempt would be the same.
    return this.#tracked.resource !== resource;
  }

  /** The leader's Autoscaler zeroes the workloads that it scales, because those behind a front Service must pass its gate. */
  #orderSleep(stop: readonly ObservedStep[]): void {
    const keys = stop.filter(({ role }) => role === "autoscale").map(({ key }) => key);
    const { apps } = this.#parts;
    for (const key of this.#ordered) if (!keys.includes(key)) apps.orderSleep(key, false);
    for (const key of keys) apps.orderSleep(key, true);
    this.#ordered = keys;
  }

  #targetOf(step: ObservedStep): ScaleTarget {
    const cache = this.#parts.environments.cacheOf(this.#tracked, step);
    return { workload: step.workload, cache, subject: this.#tracked.resource };
  }

  /** Starts the task, unless another for the same thing is under way or has just failed. */
  #call(id: string, kind: keyof typeof RETRY_CAP_MS, isUrgent: boolean, task: () => Promise<boolean>): void {
    const last = this.#calls.get(id);
    const call = last?.kind === kind ? last : { kind, running: false, failures: 0, retryAt: 0 };
    if (last?.running || monotonic() < call.retryAt) return;
    this.#calls.set(id, call);
    call.running = true;
    const guarded = async (): Promise<boolean> => this.#stopped || task();
    void (isUrgent ? guarded() : this.#parts.limiter.run(this.#tracked.environment.namespace, guarded)).then(
      (succeeded) => {
        if (succeeded) this.#calls.delete(id);
        else
          Object.assign(call, {
            running: false,
            retryAt: monotonic() + backoff(++call.failures, RETRY_BASE_MS, RETRY_CAP_MS[kind]),
          });
        this.reconcileSoon();
      },
    );
  }
}
