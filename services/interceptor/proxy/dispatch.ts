/** Decides where a request goes: to a pod, to a local reply, or into its route's queue until a pod can take it. */
import type { ColdStart } from "../../../shared/api/route-object.ts";
import type { Backend } from "../control/backend.ts";
import type { Refusal } from "../http/refusals.ts";
import type { HoldReason } from "../telemetry/telemetry.ts";
import type { Endpoint } from "../upstream/endpoint.ts";
import { Hold, shed } from "./hold.ts";
import type { ProxyRequest } from "./proxy-request.ts";
import { hasFreeSlot } from "./slot-request.ts";
import type { BackendReason } from "../../../shared/model/backend-ready.ts";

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
  if (needsMet && route.limit === undefined && forwardToApp(request)) return;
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
  hold(request, available || request.relay !== undefined ? whyReadyAppWaits(request) : "readiness");
}

function whyReadyAppWaits({ route, ignoredByRule }: ProxyRequest): HoldReason {
  if (route.primary.candidates(!ignoredByRule).length === 0) return "connect";
  return route.limit === undefined ? "release" : "slot";
}

/** Returns false if no endpoint may take the request now. */
function forwardToApp(
  request: ProxyRequest,
  paced = !request.ignoredByRule && !request.hold?.hurried,
): boolean {
  const { route } = request;
  if (route.burst?.over) route.burst = undefined;
  const { burst, primary } = route;
  if (burst === undefined) return forward(request, primary, pick(request, primary));
  if (!paced) return forward(request, primary, pick(request, primary), burst.track());
  // A new request goes behind those that are already held.
  if (route.hasHeld && request.hold === undefined) return false;
  return forward(request, primary, burst.pick(request.attempt?.endpoint), burst.track());
}

function pick(request: ProxyRequest, backend: Backend): Endpoint | undefined {
  // A request waits behind a fence for the scaler to see it, and the scaler never sees an ignored one.
  return backend.pick(request.attempt?.endpoint, !request.ignoredByRule);
}

/** Returns false if there is no endpoint. */
function forward(
  request: ProxyRequest,
  backend: Backend,
  endpoint?: Endpoint,
  onStopped?: () => void,
): boolean {
  if (endpoint === undefined) return false;
  request.hold?.release();
  request.forward(backend, endpoint, onStopped);
  return true;
}

function fallBack(request: ProxyRequest, fallback: Backend): void {
  const problem = fallback.problem ?? fallback.stalled;
  if (problem !== undefined) request.refuse("misconfigured", problem);
  else if (!forward(request, fallback, pick(request, fallback))) hold(request, "connect");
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
    if (reason === "readiness") request.route.onCold(request.context.bursts);
    const { coldStart } = request.route.object;
    if (coldStart.placeholder && reason === "readiness" && !isOnlyForOverflow(coldStart) && !request.getsPage)
      return request.replyStatic(coldStart.placeholder);

    const exceeded = request.context.holdLimits?.exceeded(request.route, request.client.readAhead);
    if (exceeded !== undefined && reason === "readiness" && request.getsPage)
      return request.replyPage(exceeded);
    // Pacing a burst must cost no request its answer, nor another app its room in the caps.
    if (
      reason === "release" &&
      (exceeded !== undefined || request.context.holdLimits?.isHalfFull(request.namespace))
    )
      return void forwardToApp(request, false);
    // A request that finds a free slot is held only for a round trip.
    if (exceeded !== undefined && !(reason === "slot" && hasFreeSlot(request)))
      return shed(request, exceeded);
    request.hold = new Hold(request, dispatch);
  }
  request.info.onHold(reason);
  request.hold.wait(reason);
}
