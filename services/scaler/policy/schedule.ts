import { backoff } from "../../../shared/runtime/clock.ts";
import type { TrackedApp } from "./scale-cache.ts";

const RETRY_BASE_MS = 1000;
const RETRY_CAP_MS = 60_000;
/** KEDA can wake an App whose pods never appear. No EndpointSlice shows that, so the count is read while requests wait. */
const WAITING_READ_MS = 5000;
/** No EndpointSlice shows a write that is undone before a pod changes. So each write is read back, at growing intervals. */
const FIRST_READ_BACK_MS = 5000;
const READ_BACK_GROWTH = 4;

/** When the leader next reconciles one App, and when it reads the App's count again. Each `random` is from 0 to 1. */
export class Schedule {
  readonly #resyncPeriodMs: number;
  #dueAt = 0;
  #readAt = 0;
  #wroteAt = -Infinity;
  #failures = 0;
  #running = false;

  constructor(resyncPeriodMs: number) {
    this.#resyncPeriodMs = resyncPeriodMs;
  }

  appChanged(): void {
    this.#dueAt = 0;
  }

  dueBy(time: number): void {
    this.#dueAt = Math.min(this.#dueAt, time);
  }

  /** Load does not cut a back-off short, or a busy App that cannot be scaled would be retried every second. */
  loadReported(): void {
    if (this.#failures === 0) this.#dueAt = 0;
  }

  /** Returns whether a reconcile is due and none is running. If so, the caller runs one and then calls `finish`. */
  tryStart(now: number): boolean {
    if (this.#running || now < this.#dueAt) return false;
    this.#running = true;
    this.#dueAt = Infinity;
    return true;
  }

  /** A settled App waits for its next read, a failed one backs off, and any other is due again at once. */
  finish(outcome: "settled" | "unsettled" | "failed", now: number, random: number): void {
    this.#running = false;
    this.#failures = outcome === "failed" ? this.#failures + 1 : 0;
    const retryAt = now + backoff(this.#failures, RETRY_BASE_MS, RETRY_CAP_MS, random);
    const dueAt = { settled: this.#readAt, unsettled: 0, failed: retryAt }[outcome];
    // A change that came during the reconcile has already made the next one due.
    this.#dueAt = Math.min(this.#dueAt, dueAt);
  }

  needsRead({ app, cache }: TrackedApp, lastActiveAt: number, now: number): boolean {
    if (cache.stale || now >= this.#readAt) return true;
    const requestsWait = app.pods === "none" && lastActiveAt > cache.lastCallAt;
    return requestsWait && now - cache.lastCallAt >= WAITING_READ_MS;
  }

  /** Records a call to the workload's `/scale`, and plans the next read. */
  called(operation: "read" | "write", now: number, random: number): void {
    if (operation === "write") this.#wroteAt = now;
    const readBackMs = Math.max(FIRST_READ_BACK_MS, READ_BACK_GROWTH * (now - this.#wroteAt));
    this.#readAt = now + Math.min(this.#resyncPeriodMs * (0.5 + random), readBackMs);
  }
}
