import type { StaticResponse, StaticRoute } from "../../../shared/api/route-object.ts";
import type { InterceptorSettings } from "../../../shared/config/interceptor.ts";
import type { Store } from "../../../shared/kube/store.ts";
import { serviceKeyOf } from "../../../shared/model/app.ts";
import type { Location } from "../../../shared/model/location.ts";
import type { Backend } from "../control/backend.ts";
import type { BurstOptions } from "../control/burst.ts";
import type { Destination } from "../control/destination.ts";
import type { ConfigMap } from "../../../shared/kube/config-maps.ts";
import type { OpenRequest } from "../control/open-requests.ts";
import { Relay } from "../control/relay/relay.ts";
import { Route } from "../control/route.ts";
import type { RouteFinder } from "../control/router.ts";
import { fieldValue, withoutFields } from "../http/fields.ts";
import type { Downstream, DownstreamObserver, Fields, ResponseHead } from "../http/message.ts";
import { asleepResponse, type Refusal, refusalResponse } from "../http/refusals.ts";
import { forwardedFields, withHost } from "../http/request-head.ts";
import { type LocalReply, sendLocalReply } from "../http/responses.ts";
import type { MemoryBudget } from "../memory/budget.ts";
import { PROXY_REQUEST_BYTES } from "../memory/sizes.ts";
import type { Slots } from "../slots/slots.ts";
import { RequestInfo, type Telemetry } from "../telemetry/telemetry.ts";
import { type CallFailure, isRepeatable } from "../upstream/call.ts";
import type { Endpoint } from "../upstream/endpoint.ts";
import { Attempt, type AttemptOwner } from "./attempt.ts";
import { dispatch } from "./dispatch.ts";
import type { FairQueue, QueuedStart } from "./fair-queue.ts";
import type { Hold } from "./hold.ts";
import type { HoldLimits } from "./hold-limits.ts";
import type { LocalReplyQueue } from "./local-reply-queue.ts";
import type { OpenLimit } from "./open-limit.ts";
import { type Via, withVia } from "./relay-field.ts";
import { type BodyTap, RequestBody } from "./request-body.ts";
import { SilenceWatch } from "./silence-watch.ts";
import { renderStatic } from "./static-response.ts";
import { spendGrpcTimeout, startTimeout } from "./timeouts.ts";
import { wantsPage } from "./waiting-page/navigation.ts";
import { waitingPageReply } from "./waiting-page/reply.ts";

/** Two retries get past a rolling update. With more, a request that crashes pods could crash them all. */
const MAX_RETRIES = 2;
const COLD_START_FIELD = new Set(["x-keda-http-cold-start"]);
const COLD = ["X-KEDA-HTTP-Cold-Start", "true"];
const WARM = ["X-KEDA-HTTP-Cold-Start", "false"];

/** What all requests share. */
export interface ProxyContext {
  readonly settings: InterceptorSettings;
  /** Undefined for the copies that mirrors get, which have their own limits and must not crowd out real requests. */
  readonly holdLimits: HoldLimits | undefined;
  /** Undefined for those copies too, which must never be routed again to a real backend. */
  readonly router: RouteFinder | undefined;
  readonly slots: Slots;
  readonly bursts: BurstOptions;
  readonly memory: MemoryBudget;
  /** Undefined if only the memory budget limits open requests. */
  readonly openLimit: OpenLimit | undefined;
  readonly fairQueue: FairQueue;
  readonly localReplies: LocalReplyQueue;
  readonly telemetry: Telemetry;
  readonly configMaps: Store<ConfigMap>;
}

/** One routed request, from its arrival to its last byte. `dispatch` calls `forward`, `replyStatic` or `refuse`. */
export class ProxyRequest implements DownstreamObserver, AttemptOwner, OpenRequest {
  readonly context: ProxyContext;
  readonly client: Downstream;
  readonly body: RequestBody | undefined;
  readonly info: RequestInfo;
  route: Destination;
  staticRoute: StaticRoute | undefined;
  /** The scalers are not told of an ignored request, so it neither wakes the app nor keeps it awake. */
  ignored = false;
  /** Whether it is ignored for its user agent, path or address. */
  ignoredByRule = false;
  silence: SilenceWatch | undefined;
  requestTimer: NodeJS.Timeout | undefined;
  /** Set once the request has been held for its present route, and kept after its release. */
  hold: Hold | undefined;
  /** The latest attempt, which may have failed. */
  attempt: Attempt | undefined;
  readinessTimedOut = false;
  openIndex = -1;
  readonly #location: Location;
  readonly #tap: BodyTap | undefined;
  readonly #via: Via | undefined;
  #responseTimer: NodeJS.Timeout | undefined;
  #queued: QueuedStart | undefined;
  /** The namespace whose limit on open requests counts this one. */
  #openIn: string | undefined;
  #retries = 0;
  #rerouted = false;
  /** Once a request is known to be for one namespace, no route of another may take it over. */
  #boundToNamespace: boolean;
  /** Whether the latest attempt went to the app itself, and not to its fallback or another shard. */
  #toApp = false;
  #responding = false;

  constructor(
    context: ProxyContext,
    client: Downstream,
    route: Destination,
    location: Location,
    tap?: BodyTap,
    via?: Via,
  ) {
    this.context = context;
    this.client = client;
    this.route = route;
    this.#location = location;
    this.#tap = tap;
    this.#via = via;
    this.#boundToNamespace = via !== undefined;
    this.body = client.request.bodyless ? undefined : new RequestBody(client, tap);
    this.info = new RequestInfo(context.telemetry, client.request, route.object.key, route.stats);
    this.#enterRoute();
    this.#startRequestTimer(0);
    client.observer = this;
    client.chargeTo(this.namespace);
  }

  get namespace(): string {
    return this.route.object.namespace;
  }

  get relay(): Relay | undefined {
    return this.route instanceof Relay ? this.route : undefined;
  }

  /** Whether the shard that the request would be relayed to has relayed it before. */
  get hasPassedNextShard(): boolean {
    return this.#via?.shards.some((shard) => shard === this.relay?.hop?.to) ?? false;
  }

  /** Whether the request gets the waiting page in place of a long wait. Nobody would see the one for a mirror's copy. */
  get getsPage(): boolean {
    const { route, context, client } = this;
    const hasPage = route instanceof Route && route.object.waitingPage !== undefined;
    return hasPage && context.router !== undefined && wantsPage(client.request);
  }

  /** Whether the request has been held or attempted before. */
  get hasWaited(): boolean {
    return this.hold !== undefined || this.attempt !== undefined || this.#rerouted;
  }

  get memoryBytes(): number {
    return PROXY_REQUEST_BYTES + (this.body?.memoryBytes ?? 0);
  }

  /** Dispatches the request when it is its namespace's turn. */
  start(): void {
    const { context, namespace } = this;
    if (context.openLimit?.tryAcquire(namespace) === false) return this.refuse("too_many_open");
    this.#openIn = namespace;
    // A request that is refused for lack of memory must not wait in it.
    if (context.fairQueue.tryStart(namespace, this.info.startedAt) || !context.memory.admits(namespace))
      dispatch(this);
    else this.#queued = context.fairQueue.enqueue(namespace, () => dispatch(this));
  }

  /** Moves the request to whatever matches it now. Returns false if nothing does. */
  reroute(): boolean {
    const { router } = this.context;
    const next = router?.pick(router.find(this.#location), this.#location, this.client.request.remote.secure);
    if (next === undefined || next.removed) return false;
    if (next === this.route) return true;
    if (this.#boundToNamespace && next.object.namespace !== this.namespace) return false;
    this.#moveTo(next);
    this.readinessTimedOut = false;
    this.#startRequestTimer(performance.now() - this.info.startedAt);
    this.client.chargeTo(this.namespace);
    return true;
  }

  /** A request in flight becomes the load of its route object's replacement, so that the app is not put to sleep under it. */
  onRouteRemoved(): void {
    const { route } = this;
    const next = this.context.router?.find(this.#location);
    if (!(route instanceof Route && next instanceof Route) || next.removed) return;
    if (serviceKeyOf(next.object) === serviceKeyOf(route.object)) this.#moveTo(next);
  }

  /** `onStopped` is called once the endpoint no longer works on the request. */
  forward(backend: Backend, endpoint: Endpoint, onStopped?: () => void): void {
    const { relay, client } = this;
    let fields = withVia(forwardedFields(client.request, relay !== undefined), this.#via, relay);
    if (backend.host !== undefined) fields = withHost(fields, backend.host);
    if (this.hasWaited && !spendGrpcTimeout(fields, performance.now() - this.info.startedAt)) {
      onStopped?.();
      return this.refuse("request_timeout", "the call's grpc-timeout passed while it waited");
    }
    this.#toApp = relay === undefined && backend === this.route.primary;
    const traced = this.info.onForward(endpoint.address, fields, this.#toApp);
    this.attempt = new Attempt(this, endpoint, traced, onStopped);
    // Another shard's interceptors, and an app whose callers reach it directly, must get the protocol that the request came in.
    const asItCame = relay !== undefined || (this.#toApp && this.context.router?.standsInFor?.(this.route));
    const http2 = asItCame ? client.request.version === "2" : backend.http2;
    // A retry gets a new connection: if one idle connection was dead, the others probably are too.
    this.attempt.start(http2, this.#retries === 0);
  }

  replyStatic(response: StaticResponse): void {
    const rendered = renderStatic(response, this.#location.path, this.namespace, this.context.configMaps);
    if ("problem" in rendered) this.refuse("misconfigured", rendered.problem);
    else this.#reply(rendered);
  }

  /** Call this only if `getsPage`. `refusal` is why the request was not held first. */
  replyPage(refusal?: Refusal, asleepUntil?: number): void {
    const reply = waitingPageReply(this.route as Route, asleepUntil, this.context.configMaps);
    if (reply.problem !== undefined)
      this.info.warn("the built-in waiting page is shown", { detail: reply.problem });
    this.info.refusal = refusal;
    this.#reply(reply);
  }

  /** Answers for an app that a command or a schedule keeps asleep. */
  replyAsleep(until: number): void {
    this.info.refusal = "asleep";
    this.#reply(asleepResponse(until, Date.now()));
  }

  /** Sends an error in the app's place, or breaks the response off if it has begun. */
  refuse(refusal: Refusal, detail?: string): void {
    this.info.refusal = refusal;
    this.info.detail = detail;
    if (!this.#responding) return this.#reply(refusalResponse(refusal, this.context.settings));
    this.#finish();
    this.client.abort();
  }

  onSent(): void {
    const timeout =
      this.route.object.timeouts.responseHeader ?? this.context.settings.timeouts.responseHeader;
    this.#responseTimer = startTimeout(timeout, () => this.refuse("response_header_timeout"));
  }

  onResponse(head: ResponseHead): void {
    clearTimeout(this.#responseTimer);
    this.#responding = true;
    this.info.onResponse(head.status);
    if (this.relay !== undefined) this.context.telemetry.relayed++;
    if (!head.bodyless) this.#watchSilence(head);
    const marked = this.context.settings.coldStartHeader && this.#toApp;
    this.client.respond(marked ? withColdStart(head, this.info.coldSince !== undefined) : head);
  }

  onResponseEnd(trailers: Fields): void {
    this.#finish();
    this.client.end(trailers);
  }

  onFailure(failure: CallFailure, detail: string): void {
    clearTimeout(this.#responseTimer);
    this.info.trace?.onAttemptFailed(failure);
    if (failure === "unreachable") return dispatch(this);
    if (failure === "evicted") return this.refuse("memory_full", detail);
    const safeToRetry =
      failure === "declined"
        ? this.body?.replayable !== false
        : failure !== "broken" && isRepeatable(this.client.request);
    if (safeToRetry && this.#retries++ < MAX_RETRIES) dispatch(this);
    else this.refuse("app_failed", detail);
  }

  onReadAhead(): void {
    this.hold?.onReadAhead();
  }

  onRefused(reason: Refusal, status: number): void {
    this.info.refusal = reason;
    if (!this.#responding) this.info.status = status;
  }

  onClientDrain(): void {
    this.attempt?.onClientDrain();
  }

  onClientGone(): void {
    this.#finish();
  }

  #enterRoute(): void {
    const { route } = this;
    this.#boundToNamespace ||= route instanceof Route || this.relay?.hop !== undefined;
    this.staticRoute = route.staticRouteFor(this.#location);
    const isRoute = route instanceof Route;
    this.ignoredByRule =
      isRoute && route.ignores(this.client.request, this.#location, this.context.settings.use);
    this.#count();
    if (isRoute) route.open.add(this);
  }

  /** Adds the request to its route's load. */
  #count(): void {
    const { route } = this;
    this.ignored =
      this.ignoredByRule ||
      this.staticRoute !== undefined ||
      this.silence?.silent === true ||
      route.asleepUntil !== undefined;
    // Only a Route's load is reported, and nothing else would ever let go of the head.
    route.load.arrive(this.ignored, route instanceof Route ? this.client.request : undefined);
  }

  #watchSilence(head: ResponseHead): void {
    const { route, context } = this;
    if (!(route instanceof Route)) return;
    const afterMs = route.object.use.idleConnectionAfter ?? context.settings.use.idleConnectionAfter;
    if (afterMs > 0) this.silence = new SilenceWatch(head, afterMs, this.#recount.bind(this));
  }

  #recount(): void {
    this.route.load.finish(this.ignored);
    this.#count();
  }

  #leaveRoute(): void {
    const { route } = this;
    this.hold?.release();
    route.load.finish(this.ignored);
    if (route instanceof Route) route.open.delete(this);
  }

  #moveTo(next: Destination): void {
    this.#leaveRoute();
    this.route = next;
    this.hold = undefined;
    this.#rerouted = true;
    this.info.onReroute(next.object.key, next.stats);
    this.#enterRoute();
  }

  #startRequestTimer(elapsedMs: number): void {
    const timeout = this.route.object.timeouts.request ?? this.context.settings.timeouts.request;
    clearTimeout(this.requestTimer);
    const left = timeout && Math.max(1, Math.ceil(timeout - elapsedMs));
    this.requestTimer = startTimeout(left, () => this.refuse("request_timeout"));
  }

  #reply(reply: LocalReply): void {
    this.info.status = reply.head.status;
    this.#finish();
    // When memory is short the reply skips the queue, where it would keep the request in memory.
    if (this.info.refusal === "memory_full") sendLocalReply(this.client, reply);
    else this.context.localReplies.add(this.client, reply);
  }

  /** Stops everything that could call back, so it runs exactly once. */
  #finish(): void {
    this.client.observer = undefined;
    if (this.#queued !== undefined) this.#queued.start = undefined;
    if (this.#openIn !== undefined) this.context.openLimit?.release(this.#openIn);
    clearTimeout(this.requestTimer);
    clearTimeout(this.#responseTimer);
    this.silence?.stop();
    this.#leaveRoute();
    this.attempt?.cancel();
    this.#tap?.close();
    this.info.end();
  }
}

function withColdStart(head: ResponseHead, cold: boolean): ResponseHead {
  // An app that relays another app's response also relays its field, which describes another request.
  const relayed = fieldValue(head.fields, "x-keda-http-cold-start") !== undefined;
  const fields = relayed ? withoutFields(head.fields, COLD_START_FIELD) : head.fields;
  const { status, reason, length, bodyless, upgrade } = head;
  const marked = fields.concat(cold ? COLD : WARM);
  return { status, reason, fields: marked, length, bodyless, upgrade };
}
