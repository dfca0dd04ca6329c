import type { RouteObject } from "../../../shared/api/route-object.ts";
import type { Endpoint } from "../upstream/endpoint.ts";
import { windowOf } from "./burst-window.ts";
import type { Destination } from "./destination.ts";

/** An app that answers within this time keeps up. Each such answer widens the window, which thus doubles with every round. */
const QUICK_ANSWER_MS = 1000;
/** How often held requests are offered the window that has grown meanwhile. */
const TICK_MS = 100;

type WakingRoute = Pick<Destination, "primary" | "load" | "held"> & { readonly object: RouteObject };

export interface BurstOptions {
  readonly periodMs: number;
  /** The number of the shard's ready interceptors. */
  readonly interceptors: () => number;
}

/** Releases the requests for an app that has just woken gradually, so that some are left for the pods that still start. */
export class Burst {
  readonly #route: WakingRoute;
  readonly #options: BurstOptions;
  #readyAt: number | undefined;
  #peak = 0;
  #quickAnswers = 0;
  #pacing = false;
  #ticking = false;

  constructor(route: WakingRoute, options: BurstOptions) {
    this.#route = route;
    this.#options = options;
  }

  get awaitsFirstPod(): boolean {
    return this.#readyAt === undefined;
  }

  get over(): boolean {
    return this.#readyAt !== undefined && performance.now() - this.#readyAt >= this.#options.periodMs;
  }

  /** Returns an endpoint that has room for one more request. It is `avoid` only if no other has. */
  pick(avoid?: Endpoint): Endpoint | undefined {
    const { primary, object, load, held } = this.#route;
    const endpoints = primary.candidates();
    if (endpoints.length === 0) return undefined;
    const now = performance.now();
    this.#readyAt ??= now;
    this.#peak = Math.max(this.#peak, load.open);
    const window = windowOf({
      scaling: object.scaling,
      peak: this.#peak,
      ready: endpoints.length,
      starting: primary.starting,
      interceptors: Math.max(1, this.#options.interceptors()),
      elapsedMs: now - this.#readyAt,
      periodMs: this.#options.periodMs,
    });
    this.#pacing = window < Infinity;
    if (!this.#pacing && held.size === 0) return primary.pick(avoid);
    const withRoom = endpoints.filter(({ inFlight }) => inFlight < window + this.#quickAnswers);
    const busyness = (endpoint: Endpoint): number => (endpoint === avoid ? Infinity : endpoint.inFlight);
    if (withRoom.length > 0) return withRoom.reduce((a, b) => (busyness(b) < busyness(a) ? b : a));
    if (this.#ticking) return undefined;
    this.#ticking = true;
    setTimeout(() => {
      this.#ticking = false;
      this.#release();
    }, TICK_MS).unref();
    return undefined;
  }

  /** Call this as a request is sent. Call what it returns once the request has ended. */
  track(): (() => void) | undefined {
    if (!this.#pacing) return undefined;
    const sentAt = performance.now();
    return () => {
      if (performance.now() - sentAt < QUICK_ANSWER_MS) this.#quickAnswers++;
      queueMicrotask(() => this.#release());
    };
  }

  #release(): void {
    const { held } = this.#route;
    for (const request of held) {
      request.retry();
      if (held.has(request)) return;
    }
  }
}
