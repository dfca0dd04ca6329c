/** If nobody has waited for this long, the wake-up that they waited for is not the one that ends later. */
const ABANDONED_MS = 30_000;

/** Measures a route's wake-ups, from the first request that waits until a pod is ready. Times are monotonic. */
export class WakeTimer {
  /** How long the last measured wake-up took. */
  lastMs: number | undefined;
  #startedAt: number | undefined;
  #awaitedAt = -Infinity;

  /** Call this when a request finds no ready pod. `hasHeld` says whether earlier ones still wait. */
  onCold(now: number, hasHeld: boolean): void {
    if (!this.#isRunning(now, hasHeld)) this.#startedAt = now;
    this.#awaitedAt = now;
  }

  onReady(now: number, hasHeld: boolean): void {
    if (this.#isRunning(now, hasHeld)) this.lastMs = now - this.#startedAt!;
    this.#startedAt = undefined;
  }

  #isRunning(now: number, hasHeld: boolean): boolean {
    return this.#startedAt !== undefined && (hasHeld || now - this.#awaitedAt < ABANDONED_MS);
  }
}
