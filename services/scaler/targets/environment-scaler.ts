import { isDeepStrictEqual } from "node:util";
import type { Config } from "../../../shared/config/schema.ts";
import { monotonic } from "../../../shared/runtime/clock.ts";
import type { AppTracker } from "../app-tracker.ts";
import type { EnvironmentTracker, TrackedEnvironment } from "../environment-tracker.ts";
import { NO_MEMORY } from "../policy/environment/memory.ts";
import type { ObservedEnvironment, ObservedStep } from "../policy/environment/observed.ts";
import { type EnvironmentPlan, planEnvironment } from "../policy/environment/plan.ts";
import { summarize } from "../policy/environment/summary.ts";
import type { AppSummary } from "../policy/report.ts";
import { Calls, type Limiters } from "./calls.ts";
import type { ScaleTarget, TargetClient } from "./client.ts";

/** How long the workloads of a deleted Environment are tried. */
const DELETED_TIMEOUT_MS = 120_000;

export interface EnvironmentParts extends Limiters {
  readonly config: Config;
  readonly apps: AppTracker;
  readonly environments: EnvironmentTracker;
  readonly client: TargetClient;
  readonly election: { readonly isLeader: boolean };
}

/**
 * Carries out one Environment's plans, in every scaler replica. It plans again after each change and each finished call, and
 * no call waits for another, so a slow status write cannot delay the next step of a wake-up.
 */
export class EnvironmentScaler {
  readonly #parts: EnvironmentParts;
  readonly #tracked: TrackedEnvironment;
  /** By workload, and one for the status. */
  readonly #calls: Calls;
  readonly #done = Promise.withResolvers<void>();
  #memory = NO_MEMORY;
  #last: Pick<ObservedEnvironment, "role" | "status"> | undefined;
  #ordered: readonly string[] = [];
  /** The version on which a write of other saved counts was last tried. Until that has an outcome, it may still replace them. */
  #savingOver: string | undefined;
  #resyncAt = 0;
  #giveUpAt = Infinity;
  #queued = false;
  #stopped = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(parts: EnvironmentParts, tracked: TrackedEnvironment) {
    this.#parts = parts;
    this.#tracked = tracked;
    this.#calls = new Calls(parts, tracked.environment.namespace, () => this.reconcileSoon());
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
      this.#calls.cancel();
      return this.#done.resolve();
    }

    this.#start(seen, plan);
    const waitMs = Math.min(plan.requeueAfterMs, this.#calls.nextRetryAt(seen.now) - seen.now);
    this.#timer = setTimeout(() => this.#reconcile(), Math.ceil(waitMs)).unref();
  }

  /** Forgets the counts that another replica may have changed, and now and then has the leader read them again. */
  #observeFresh(): ObservedEnvironment {
    const seen = this.#observe();
    const { role, status, now } = seen;
    const caches = [...this.#tracked.caches.values()];
    const hasMovedOn = status.since !== this.#last?.status.since;
    const wentToSleep = hasMovedOn && ["Sleeping", "Asleep"].includes(status.state ?? "");
    if (hasMovedOn) for (const cache of caches) cache.writeProblem = undefined;
    const isOutdated = role !== this.#last?.role || (role === "lead" ? now >= this.#resyncAt : wentToSleep);
    this.#last = { role, status };
    if (!isOutdated) return seen;

    this.#resyncAt = now + this.#parts.config.controller.resyncPeriod * (0.5 + Math.random());
    for (const cache of caches) cache.clear();
    return this.#observe();
  }

  #start({ activity }: ObservedEnvironment, { read, wake, stop, status, reason }: EnvironmentPlan): void {
    const { client } = this.#parts;
    const isUrgent = reason.type === "Request" || activity.held > 0;
    for (const step of read)
      this.#calls.start(step.key, "read", false, () => client.read(this.#targetOf(step)));
    for (const step of wake) {
      this.#calls.start(step.key, "write", isUrgent, async () => {
        if (!this.#replan().wake.some(({ key, wakeTo }) => key === step.key && wakeTo === step.wakeTo))
          return true;
        const target = this.#targetOf(step);
        const cause = step.role === "return" ? ({ type: "Returned" } as const) : this.#wakeReason(reason);
        const written = await client.write(target, { replicas: step.wakeTo, reason: cause });
        // If someone else was first, or the workload is gone, only a read can tell.
        return target.cache.stale ? (await client.read(target)) && written : written;
      });
    }
    const restored = stop.filter((step) => step.role === "restore");
    for (const step of this.#isSaveInDoubt ? [] : restored) {
      this.#calls.start(step.key, "stop", false, async () => {
        const target = this.#targetOf(step);
        const isDue = !this.#isSaveInDoubt && this.#replan().stop.some(({ key }) => key === step.key);
        if (!isDue || !target.cache.scale) return true;
        return client.write(
          target,
          { replicas: 0, reason: { type: "Environment", goal: "asleep" } },
          target.cache.scale,
        );
      });
    }
    if ((status || (this.#isSaveInDoubt && restored.length > 0)) && !this.#tracked.deleted)
      this.#calls.start("status", "write", false, () => this.#writeStatus());
  }

  get #isSaveInDoubt(): boolean {
    return this.#savingOver === this.#tracked.resource.metadata.resourceVersion;
  }

  /** A request may have arrived, or the lead passed to another replica, while a call waited for its limiter. */
  #replan(): EnvironmentPlan {
    return planEnvironment(this.#observe(), this.#memory, this.#parts.config.scaling);
  }

  /** Only the first steps of a wake-up know its cause. The `Awake` condition keeps it. */
  #wakeReason(reason: EnvironmentPlan["reason"]): EnvironmentPlan["reason"] {
    return reason.type === "Found" ? { type: "Environment", goal: "awake" } : reason;
  }

  async #writeStatus(): Promise<boolean> {
    const { client, environments } = this.#parts;
    const { resource } = this.#tracked;
    // Writing the same status again succeeds only if a write that seemed to fail has not landed.
    const status = this.#replan().status ?? (this.#isSaveInDoubt ? resource.status : undefined);
    if (!status) return true;
    if (!isDeepStrictEqual(status.savedReplicas ?? [], resource.status?.savedReplicas ?? []))
      this.#savingOver = resource.metadata.resourceVersion;
    const written = await client.writeEnvironmentStatus(resource, status);
    if (written) {
      this.#savingOver = undefined;
      environments.accept(this.#tracked, written);
    }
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
}
