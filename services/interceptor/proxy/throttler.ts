import type { HeldRequest, Route } from "../control/route.ts";
import { startDeadline } from "./deadline.ts";
import type { HoldLimits } from "./hold-limits.ts";
import type { Refusal } from "../http/refusals.ts";

/** A pod to become ready, or a ready one to accept connections. */
export type Awaited = "readiness" | "connect";

export interface HoldOptions {
  readonly request: HeldRequest;
  readonly route: Route;
  /** Whether the scalers hear of it. */
  readonly counted: boolean;
  /** Undefined for a request that no cap applies to. */
  readonly limits: HoldLimits | undefined;
  /** What the request's body takes of memory so far. */
  readonly bytes: number;
  readonly onTimeout: (awaited: Awaited) => void;
}

/** One request's waiting. It may be released and held again, and its time limits run on from the first time. */
export class Hold {
  readonly #options: HoldOptions;
  readonly #since: Partial<Record<Awaited, number>> = {};
  #bytes: number;
  #awaited: Awaited | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(options: HoldOptions) {
    this.#options = options;
    this.#bytes = options.bytes;
  }

  /** When the request first found no ready pod, if it ever did. */
  get coldSince(): number | undefined {
    return this.#since.readiness;
  }

  wait(awaited: Awaited, limitMs: number): void {
    if (this.#awaited === undefined) this.#enter();
    this.#awaited = awaited;
    const now = performance.now();
    // A pod that comes up gets the whole time to accept connections, whatever an earlier one did.
    if (awaited === "readiness") this.#since.connect = undefined;
    const since = (this.#since[awaited] ??= now);
    clearTimeout(this.#timer);
    const left = limitMs === 0 ? 0 : Math.max(1, Math.ceil(limitMs - (now - since)));
    this.#timer = startDeadline(left, () => this.#options.onTimeout(awaited));
  }

  /** The request's body now takes `bytes`. Returns the cap that this breaks, if it does. */
  grow(bytes: number): Refusal | undefined {
    if (this.#awaited === undefined || bytes <= this.#bytes) return undefined;
    const { route, limits } = this.#options;
    const exceeded = limits?.grow(route.object.namespace, bytes - this.#bytes);
    if (exceeded === undefined) this.#bytes = bytes;
    return exceeded;
  }

  release(): void {
    if (this.#awaited === undefined) return;
    this.#awaited = undefined;
    clearTimeout(this.#timer);
    const { request, route, counted, limits } = this.#options;
    route.held.delete(request);
    route.stats.held--;
    limits?.giveBack(route.object.namespace, this.#bytes);
    if (counted) route.load.release();
  }

  #enter(): void {
    const { request, route, counted, limits } = this.#options;
    route.held.add(request);
    route.stats.held++;
    limits?.take(route.object.namespace, this.#bytes);
    if (counted) route.load.hold();
  }
}
