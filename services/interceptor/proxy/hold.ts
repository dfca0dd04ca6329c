import type { HeldRequest } from "../control/destination.ts";
import type { Refusal } from "../http/refusals.ts";
import type { HoldReason } from "../telemetry/telemetry.ts";
import type { ProxyRequest } from "./proxy-request.ts";
import { SlotRequest } from "./slot-request.ts";
import { grpcTimeoutOf, startTimeout } from "./timeouts.ts";
import { PAGE_DELAY_MS } from "./waiting-page/reply.ts";

/** How long a request waits for its app before it goes to the fallback, if no readiness timeout is set. */
const FALLBACK_WAIT_MS = 30_000;

/** Answers a request for which the hold limits have no room. */
export function shed(request: ProxyRequest, exceeded: Refusal): void {
  const { placeholder, overflow } = request.route.object.coldStart;
  if (!placeholder || overflow === "Reject") return request.refuse(exceeded);
  request.info.refusal = exceeded;
  request.replyStatic(placeholder);
}

/** A request's place in its route's queue. If the request is released and held again, its timeouts run on. */
export class Hold implements HeldRequest {
  readonly request: ProxyRequest;
  /** Set once the request can no longer wait for its turn in the release of a burst. */
  hurried = false;
  readonly #dispatch: (request: ProxyRequest) => void;
  /** Since when it has waited for a connection, and for the app in any other way. */
  readonly #since: { connect?: number | undefined; app?: number } = {};
  /** The memory that the hold limits count for the request's body. */
  #bytes: number;
  #timer: NodeJS.Timeout | undefined;
  #reason: HoldReason | undefined;
  #unreported = false;
  #slot: SlotRequest | undefined;

  constructor(request: ProxyRequest, dispatch: (request: ProxyRequest) => void) {
    this.request = request;
    this.#dispatch = dispatch;
    this.#bytes = request.client.readAhead;
  }

  wait(reason: HoldReason): void {
    const { route, context, namespace } = this.request;
    if (!route.held.has(this)) {
      route.held.add(this);
      context.holdLimits?.add(namespace, 1, this.#bytes);
    }
    this.#setReason(reason);
    this.#startTimer(reason);
    // The request queues for a slot even while the app has no pod, so that it keeps its place among all interceptors.
    if (this.#slot?.queue !== route.limit?.queue) {
      this.#slot?.cancel();
      this.#slot = route.limit && new SlotRequest(this.request, route.limit.queue, () => this.release());
      this.#slot?.submit();
    } else if (this.#slot !== undefined) context.slots.invalidate(this.#slot.queue);
  }

  retry(): void {
    this.#dispatch(this.request);
  }

  /** Counts the body that has arrived since against the hold limits, and sheds the request if it exceeds one. */
  onReadAhead(): void {
    const { route, context, namespace, client } = this.request;
    const growth = client.readAhead - this.#bytes;
    if (growth <= 0 || !route.held.has(this)) return;
    const exceeded = context.holdLimits?.exceededBy(namespace, 0, growth);
    if (exceeded !== undefined)
      return this.#reason === "release" ? this.#hurry() : shed(this.request, exceeded);
    context.holdLimits?.add(namespace, 0, growth);
    this.#bytes += growth;
  }

  release(): void {
    const { route, context, namespace } = this.request;
    if (!route.held.delete(this)) return;
    clearTimeout(this.#timer);
    context.holdLimits?.add(namespace, -1, -this.#bytes);
    this.#setReason(undefined);
    this.#slot?.cancel();
    this.#slot = undefined;
  }

  /** To the scalers, a held request means that the app has no pod to take it. One that only awaits its turn is just open. */
  #setReason(reason: HoldReason | undefined): void {
    const { route, ignored, client } = this.request;
    const unreported = ignored || reason === "slot" || reason === "release";
    const wasHeld = this.#reason !== undefined;
    this.#reason = reason;
    if (wasHeld && reason !== undefined && unreported === this.#unreported) return;
    if (wasHeld) route.load.release(this.#unreported);
    if (reason !== undefined) route.load.hold(unreported, client.request);
    this.#unreported = unreported;
  }

  #startTimer(reason: HoldReason): void {
    const now = performance.now();
    // A new pod gets the whole connect timeout, however much of it an earlier pod used.
    if (reason !== "connect") this.#since.connect = undefined;
    const waited = now - (this.#since[reason === "connect" ? reason : "app"] ??= now);
    const limit = this.#timeout(reason);
    const endsInPage =
      reason === "readiness" && this.request.getsPage && (limit === 0 || limit >= PAGE_DELAY_MS);
    const timeout = endsInPage ? PAGE_DELAY_MS : limit;
    clearTimeout(this.#timer);
    const left = timeout === 0 ? 0 : Math.max(1, Math.ceil(timeout - waited));
    this.#timer = startTimeout(left, () => (endsInPage ? this.request.replyPage() : this.#onTimeout(reason)));
  }

  #timeout(reason: HoldReason): number {
    const { route, context, requestTimer, client } = this.request;
    const defaults = context.settings.timeouts;
    if (reason === "connect") return requestTimer === undefined ? defaults.connectRetry : 0;
    const { timeouts, coldStart } = route.object;
    const readiness =
      (timeouts.readiness ?? defaults.readiness) || (coldStart.fallback ? FALLBACK_WAIT_MS : 0);
    if (reason !== "release") return readiness;
    // Pacing leaves the app at least half of the time that the request has.
    const whole = Math.min(
      (timeouts.request ?? defaults.request) || Infinity,
      grpcTimeoutOf(client.request.fields),
    );
    return Math.max(1, Math.min(whole / 2, readiness || Infinity));
  }

  #onTimeout(reason: HoldReason): void {
    const { request } = this;
    if (reason === "release") return this.#hurry();
    if (reason === "connect") return request.refuse("connect_timeout");
    if (request.route.fallback === undefined)
      return request.refuse(reason === "slot" ? "queue_timeout" : "readiness_timeout");
    request.readinessTimedOut = true;
    this.retry();
  }

  #hurry(): void {
    this.hurried = true;
    this.retry();
  }
}
