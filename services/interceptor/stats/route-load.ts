import type { ClientRequest } from "../../../shared/model/client-request.ts";
import type { LoadSample } from "../../../shared/protocol/load-stream.ts";
import type { RequestHead } from "../http/message.ts";
import { clientRequestOf } from "./client-request.ts";

/**
 * After such a gap, no further request is likely to replace a head soon. Heads that many routes kept until their report
 * would fill the old generation, so these are described at once.
 */
const SPARSE_MS = 20;

export interface LoadObserver {
  now(): number;
  /** Called for a route's first request after a reporting interval without load. */
  onBusy(load: RouteLoad, client: ClientRequest | undefined): void;
  /** Called when a route that held no request holds one. */
  onFirstHeld(load: RouteLoad, client: ClientRequest | undefined): void;
}

/**
 * The one count of a route object's open and held requests. The load stream, the metrics and the route report read it.
 *
 * Each request calls `arrive` and later `finish`, and calls `hold` and `release` around any wait for a pod. An `ignored`
 * request is left out of the load stream only. None of these calls allocates while requests follow each other closely.
 */
export class RouteLoad {
  readonly key: string;
  /** The open requests that the scalers are told of, held ones included. */
  open = 0;
  held = 0;
  /** Whether the scalers were ever told of a request. */
  used = false;
  readonly #observer: LoadObserver;
  #ignoredOpen = 0;
  #ignoredHeld = 0;
  #ignoredAt = -Infinity;
  #arrivals = 0;
  #busyMs = 0;
  #changedAt: number;
  #reporting = false;
  /** Whether the last sample had open requests. Their end must be reported, even if the clock has not moved since. */
  #reportedOpen = false;
  /** The latest counted request. `#client` replaces it at the next sample or sooner, because a head can be large. */
  #latest: RequestHead | undefined;
  #client: ClientRequest | undefined;

  constructor(key: string, observer: LoadObserver) {
    this.key = key;
    this.#observer = observer;
    this.#changedAt = observer.now();
  }

  get allOpen(): number {
    return this.open + this.#ignoredOpen;
  }

  get allHeld(): number {
    return this.held + this.#ignoredHeld;
  }

  /** The time since a request was last open or, if none ever was, since the route appeared. */
  get idleMs(): number {
    return this.open > 0 ? 0 : this.#observer.now() - this.#changedAt;
  }

  /** Like `idleMs`, but an ignored request also ends it. */
  get allIdleMs(): number {
    return this.allOpen > 0 ? 0 : Math.min(this.idleMs, this.#observer.now() - this.#ignoredAt);
  }

  arrive(ignored = false, request?: RequestHead): void {
    if (ignored) {
      this.#ignoredOpen++;
      return;
    }
    const lastChangeAt = this.#changedAt;
    this.#integrate();
    this.open++;
    this.#arrivals++;
    this.#latest = request;
    if (!this.#reporting || this.#changedAt - lastChangeAt > SPARSE_MS) this.#describeLatest();
    if (this.#reporting) return;
    this.#reporting = this.used = true;
    this.#observer.onBusy(this, request && this.#client);
  }

  finish(ignored = false): void {
    if (ignored) {
      this.#ignoredOpen--;
      this.#ignoredAt = this.#observer.now();
    } else {
      this.#integrate();
      this.open--;
    }
  }

  hold(ignored = false, request?: RequestHead): void {
    if (ignored) this.#ignoredHeld++;
    else if (this.held++ === 0) this.#observer.onFirstHeld(this, request && clientRequestOf(request));
  }

  release(ignored = false): void {
    if (ignored) this.#ignoredHeld--;
    else this.held--;
  }

  /** Returns the present state, without the counts that the next `collect` will report. */
  snapshot(): LoadSample {
    const { key, open, held } = this;
    const idleMs = Math.round(this.idleMs);
    this.#describeLatest();
    const client = this.#client;
    return { type: "sample", key, spanMs: 0, arrivals: 0, busyMs: 0, open, held, idleMs, client };
  }

  /** Returns the counts since the last call and resets them. After undefined, there are none until `onBusy`. */
  collect(spanMs: number): LoadSample | undefined {
    if (this.open > 0) this.#integrate();
    else if (this.#arrivals === 0 && this.#busyMs === 0 && !this.#reportedOpen) {
      this.#reporting = false;
      return undefined;
    }
    const sample = { ...this.snapshot(), spanMs, arrivals: this.#arrivals, busyMs: Math.ceil(this.#busyMs) };
    this.#arrivals = this.#busyMs = 0;
    this.#reportedOpen = this.open > 0;
    return sample;
  }

  #describeLatest(): void {
    if (this.#latest !== undefined) this.#client = clientRequestOf(this.#latest);
    this.#latest = undefined;
  }

  #integrate(): void {
    const now = this.#observer.now();
    this.#busyMs += this.open * (now - this.#changedAt);
    this.#changedAt = now;
  }
}

/** The load of requests that are only passed on. The scalers are not told, because whoever serves them counts them. */
export function unreportedLoad(key: string): RouteLoad {
  return new RouteLoad(key, { now: () => performance.now(), onBusy: () => {}, onFirstHeld: () => {} });
}
