/** Decides where a request goes: to a pod, to a local reply, or into its route's queue until a pod can take it. */
import type { ColdStart } from "../../../shared/api/route-object.ts";
import type { Backend } from "../control/backend.ts";
import type { HeldRequest } from "../control/destination.ts";
import type { Refusal } from "../http/refusals.ts";
import type { HoldReason } from "../telemetry/telemetry.ts";
import type { ProxyRequest } from "./proxy-request.ts";
import { startTimeout } from "./timeouts.ts";
import { PAGE_DELAY_MS } from "./waiting-page/reply.ts";
import type { BackendReason } from "../../../shared/model/backend-ready.ts";

/** How long a request waits for its app before it goes to the fallback, if no readiness timeout is set. */
const FALLBACK_WAIT_MS = 30_000;
/** The scaler's findings that no wait can mend. */
const HOPELESS: Partial<Record<BackendReason, Refusal>> = {
  PausedAtZero: "paused",
  SelectorMismatch: "misconfigured",
};

/** Runs when a request arrives, when the endpoints of a held request change, and before a retry. */
export function dispatch(request: ProxyRequest): void {
  // While a request waits, its route object may be replaced, or move on to a further shard.
  const outdated = request.route.removed || (request.relay !== undefined && request.hasWaited);
  if (outdated && !request.reroute()) return request.refuse("no_route");
  const { route, staticRoute, context } = request;
  if (!request.hasWaited && !context.memory.admits(request.namespace)) return request.refuse("memory_full");
  if (request.hasPassedNextShard)
    return request.refuse("loop", "each shard takes another for the app's owner");
  const { primary, asleepUntil, needsMet } = route;
  const available = primary.ready && needsMet && asleepUntil === undefined;
  if (staticRoute !== undefined && (staticRoute.mode === "Always" || !available)) {
    return request.replyStatic(staticRoute.response);
  }
  if (asleepUntil !== undefined)
    return request.getsPage ? request.replyPage("asleep", asleepUntil) : request.replyAsleep(asleepUntil);
  if (primary.problem !== undefined) return request.refuse("misconfigured", primary.problem);
  if (request.ignoredByRule && !available) return request.refuse("ignored");
  // The app comes first, even for a request that has already given up waiting for it.
  if (needsMet && forward(request, primary)) return;
  if (!primary.ready && route.pausedAsleep)
    return giveUp(request, "paused", "its Environment was paused while it slept");
  const refusal = !primary.ready && route.backendReason && HOPELESS[route.backendReason];
  if (refusal)
    return giveUp(
      request,
      refusal,
      `${route.backendReason}; the route object's Ready condition has the remedy`,
    );
  if (primary.stalled !== undefined) return giveUp(request, "misconfigured", primary.stalled);
  const fallback = request.readinessTimedOut ? route.fallback : undefined;
  if (fallback !== undefined) return fallBack(request, fallback);
  hold(request, available || request.relay !== undefined ? "connect" : "readiness");
}

/** Returns false if the backend has no endpoint to take the request now. */
function forward(request: ProxyRequest, backend: Backend): boolean {
  // A request waits behind a fence for the scaler to see it, and the scaler never sees an ignored one.
  const endpoint = backend.pick(request.attempt?.endpoint, !request.ignoredByRule);
  if (endpoint === undefined) return false;
  request.hold?.release();
  request.forward(backend, endpoint);
  return true;
}

function fallBack(request: ProxyRequest, fallback: Backend): void {
  const problem = fallback.problem ?? fallback.stalled;
  if (problem !== undefined) request.refuse("misconfigured", problem);
  else if (!forward(request, fallback)) hold(request, "connect");
}

/** Ends the wait for a pod that is known not to come, with whatever the route object offers in the app's place. */
function giveUp(request: ProxyRequest, refusal: Refusal, detail: string): void {
  const { fallback, object } = request.route;
  const { placeholder } = object.coldStart;
  const prefersFallback = placeholder === undefined || isOnlyForOverflow(object.coldStart);
  if (prefersFallback && fallback?.ready) fallBack(request, fallback);
  else if (placeholder) request.replyStatic(placeholder);
  else request.refuse(refusal, detail);
}

function isOnlyForOverflow({ overflow, maxPendingRequests }: ColdStart): boolean {
  return overflow === "Placeholder" && maxPendingRequests !== undefined;
}

function hold(request: ProxyRequest, reason: HoldReason): void {
  if (request.hold === undefined) {
    if (reason === "readiness") request.route.onCold();
    const { coldStart } = request.route.object;
    if (coldStart.placeholder && reason === "readiness" && !isOnlyForOverflow(coldStart) && !request.getsPage)
      return request.replyStatic(coldStart.placeholder);

    const exceeded = request.context.holdLimits?.exceeded(request.route, request.client.readAhead);
    if (exceeded !== undefined && reason === "readiness" && request.getsPage)
      return request.replyPage(exceeded);
    if (exceeded !== undefined) return shed(request, exceeded);
    request.hold = new Hold(request);
  }
  request.info.onHold(reason);
  request.hold.wait(reason);
}

/** Answers a request for which the hold limits have no room. */
function shed(request: ProxyRequest, exceeded: Refusal): void {
  const { placeholder, overflow } = request.route.object.coldStart;
  if (!placeholder || overflow === "Reject") return request.refuse(exceeded);
  request.info.refusal = exceeded;
  request.replyStatic(placeholder);
}

/** A request's place in its route's queue. If the request is released and held again, its timeouts run on. */
export class Hold implements HeldRequest {
  readonly request: ProxyRequest;
  readonly #since: Partial<Record<HoldReason, number>> = {};
  /** The memory that the hold limits count for the request's body. */
  #bytes: number;
  #timer: NodeJS.Timeout | undefined;

  constructor(request: ProxyRequest) {
    this.request = request;
    this.#bytes = request.client.readAhead;
  }

  wait(reason: HoldReason): void {
    const { route, context, namespace, ignored, client } = this.request;
    if (!route.held.has(this)) {
      route.held.add(this);
      context.holdLimits?.add(namespace, 1, this.#bytes);
      route.load.hold(ignored, client.request);
    }
    const now = performance.now();
    // A new pod gets the whole connect timeout, however much of it an earlier pod used.
    if (reason === "readiness") this.#since.connect = undefined;
    const waited = now - (this.#since[reason] ??= now);
    const limit = this.#timeout(reason);
    const endsInPage =
      reason === "readiness" && this.request.getsPage && (limit === 0 || limit >= PAGE_DELAY_MS);
    const timeout = endsInPage ? PAGE_DELAY_MS : limit;
    clearTimeout(this.#timer);
    const left = timeout === 0 ? 0 : Math.max(1, Math.ceil(timeout - waited));
    this.#timer = startTimeout(left, () => (endsInPage ? this.request.replyPage() : this.#onTimeout(reason)));
  }

  retry(): void {
    dispatch(this.request);
  }

  /** Counts the body that has arrived since against the hold limits, and sheds the request if it exceeds one. */
  onReadAhead(): void {
    const { route, context, namespace, client } = this.request;
    const growth = client.readAhead - this.#bytes;
    if (growth <= 0 || !route.held.has(this)) return;
    const exceeded = context.holdLimits?.exceededBy(namespace, 0, growth);
    if (exceeded !== undefined) return shed(this.request, exceeded);
    context.holdLimits?.add(namespace, 0, growth);
    this.#bytes += growth;
  }

  release(): void {
    const { route, context, namespace, ignored } = this.request;
    if (!route.held.delete(this)) return;
    clearTimeout(this.#timer);
    context.holdLimits?.add(namespace, -1, -this.#bytes);
    route.load.release(ignored);
  }

  #timeout(reason: HoldReason): number {
    const { route, context, requestTimer } = this.request;
    const defaults = context.settings.timeouts;
    if (reason === "connect") return requestTimer === undefined ? defaults.connectRetry : 0;
    const { timeouts, coldStart } = route.object;
    return (timeouts.readiness ?? defaults.readiness) || (coldStart.fallback ? FALLBACK_WAIT_MS : 0);
  }

  #onTimeout(reason: HoldReason): void {
    const { request } = this;
    if (reason === "connect") return request.refuse("connect_timeout");
    if (request.route.fallback === undefined) return request.refuse("readiness_timeout");
    request.readinessTimedOut = true;
    dispatch(request);
  }
}
