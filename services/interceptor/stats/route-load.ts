import type { LoadSample } from "../../../shared/protocol/load-stream.ts";

/** What a route needs from its meter. */
export interface LoadObserver {
  now(): number;
  /** The route has load to report, and had none in the last round. */
  stirred(route: RouteLoad): void;
  /** The route has begun to hold requests. */
  holding(route: RouteLoad): void;
}

/**
 * The counters of one route object. Each request calls `arrive` and later `finish`, once each, and brackets
 * any wait for a pod with `hold` and `release`. None of them allocates while the route is busy.
 */
export class RouteLoad {
  readonly key: string;
  readonly #observer: LoadObserver;
  #open = 0;
  #held = 0;
  #arrivals = 0;
  #busyMs = 0;
  #changedAt: number;
  #used = false;
  #reporting = false;

  constructor(key: string, observer: LoadObserver) {
    this.key = key;
    this.#observer = observer;
    this.#changedAt = observer.now();
  }

  /** Requests in progress, held ones included. */
  get open(): number {
    return this.#open;
  }

  get held(): number {
    return this.#held;
  }

  /** The time since a request was last open or, if none ever was, since the route appeared. */
  get idleMs(): number {
    return this.#open > 0 ? 0 : this.#observer.now() - this.#changedAt;
  }

  /** Whether the route has ever had a request. */
  get used(): boolean {
    return this.#used;
  }

  arrive(): void {
    this.#integrate();
    this.#open++;
    this.#arrivals++;
    if (this.#reporting) return;
    this.#reporting = this.#used = true;
    this.#observer.stirred(this);
  }

  finish(): void {
    this.#integrate();
    this.#open--;
  }

  hold(): void {
    if (this.#held++ === 0) this.#observer.holding(this);
  }

  release(): void {
    this.#held--;
  }

  /** The present state, without the counts that the next `collect` will report. */
  snapshot(): LoadSample {
    const { key, open, held } = this;
    const idleMs = Math.round(this.idleMs);
    return { type: "sample", key, spanMs: 0, arrivals: 0, busyMs: 0, open, held, idleMs };
  }

  /** Takes the counts since the last call. Undefined means that there were none, until the route stirs again. */
  collect(spanMs: number): LoadSample | undefined {
    if (this.#open > 0) this.#integrate();
    else if (this.#arrivals === 0 && this.#busyMs === 0) {
      this.#reporting = false;
      return undefined;
    }
    const sample = { ...this.snapshot(), spanMs, arrivals: this.#arrivals, busyMs: Math.ceil(this.#busyMs) };
    this.#arrivals = this.#busyMs = 0;
    return sample;
  }

  #integrate(): void {
    const now = this.#observer.now();
    this.#busyMs += this.#open * (now - this.#changedAt);
    this.#changedAt = now;
  }
}
