import type { StaticResponse, StaticRoute } from "../../../shared/api/route-object.ts";
import type { InterceptorSettings } from "../../../shared/config/interceptor.ts";
import { fieldValue, withoutFields } from "../http/fields.ts";
import type { Downstream, DownstreamObserver, Fields, ResponseHead } from "../http/message.ts";
import { forwardedFields, withHost } from "../http/request-head.ts";
import type { LocalReply } from "../http/responses.ts";
import type { Location } from "../../../shared/model/location.ts";
import type { MemoryBudget } from "../memory/budget.ts";
import { PROXY_REQUEST_BYTES } from "../memory/sizes.ts";
import type { HeldRequest, Route } from "../control/route.ts";
import type { RequestInfo, Telemetry } from "../telemetry/telemetry.ts";
import type { Backend } from "../control/backend.ts";
import { type CallFailure, isRepeatable } from "../upstream/call.ts";
import type { Endpoint } from "../upstream/endpoint.ts";
import type { LocalReplyQueue } from "./local-reply-queue.ts";
import { answer, refusalResponse } from "./answer.ts";
import { Attempt, type AttemptOwner } from "./attempt.ts";
import { startDeadline } from "./deadline.ts";
import { spendGrpcTimeout } from "./grpc-timeout.ts";
import type { HoldLimits } from "./hold-limits.ts";
import { type Awaited, Hold } from "./throttler.ts";
import type { Refusal } from "../http/refusals.ts";
import { type BodyTap, RequestBody } from "./request-body.ts";
import { type ConfigMap, renderStatic } from "./static-response.ts";

const FALLBACK_WAIT_MS = 30_000;
/** Enough for an app in mid rolling update, and few enough that a request which crashes pods cannot tour them. */
const MAX_REPEATS = 2;
const COLD_START_FIELD = new Set(["x-keda-http-cold-start"]);

export interface ProxyContext {
  readonly settings: InterceptorSettings;
  /** Undefined for copies, which have bounds of their own and must not use up real requests' room. */
  readonly limits: HoldLimits | undefined;
  readonly memory: MemoryBudget;
  readonly answers: LocalReplyQueue;
  readonly telemetry: Telemetry;
  findConfigMap(namespace: string, name: string): ConfigMap | undefined;
}

/** One routed request, from its arrival to its last byte. `dispatch` is the place to start reading. */
export class ProxyRequest implements DownstreamObserver, HeldRequest, AttemptOwner {
  readonly client: Downstream;
  readonly body: RequestBody | undefined;
  readonly namespace: string;
  readonly #context: ProxyContext;
  readonly #route: Route;
  readonly #path: string;
  readonly #tap: BodyTap | undefined;
  readonly #record: RequestInfo;
  /** A request for a static route is not counted, so it neither wakes the app nor keeps it awake. */
  readonly #staticRoute: StaticRoute | undefined;
  readonly #requestTimer: NodeJS.Timeout | undefined;
  #responseTimer: NodeJS.Timeout | undefined;
  #hold: Hold | undefined;
  #attempt: Attempt | undefined;
  #repeats = 0;
  #fallingBack = false;
  #responding = false;

  constructor(context: ProxyContext, client: Downstream, route: Route, location: Location, tap?: BodyTap) {
    this.#context = context;
    this.client = client;
    this.#route = route;
    this.namespace = route.object.namespace;
    this.#path = location.path;
    this.#tap = tap;
    this.body = client.request.bodyless ? undefined : new RequestBody(client, tap);
    this.#record = context.telemetry.begin(client.request, route);
    this.#staticRoute = route.staticRouteFor(location);
    if (this.#staticRoute === undefined) route.load.arrive();
    const timeout = route.object.timeouts.request ?? context.settings.timeouts.request;
    this.#requestTimer = startDeadline(timeout, () => this.#refuse("request_timeout"));
    client.observer = this;
    client.chargeTo(this.namespace);
  }

  get memoryBytes(): number {
    return PROXY_REQUEST_BYTES + (this.body?.memoryBytes ?? 0);
  }

  /** Answers, forwards or holds the request. Runs again whenever a held request's prospects change. */
  dispatch(): void {
    const route = this.#route;
    if (route.removed) return this.#refuse("no_route");
    if (!this.#hasWaited && !this.#context.memory.admits(this.namespace)) return this.#refuse("memory_full");
    const backend = (this.#fallingBack ? route.fallback : undefined) ?? route.primary;
    if (this.#staticRoute !== undefined && (this.#staticRoute.mode === "Always" || !backend.ready)) {
      return this.#answerStatic(this.#staticRoute.response);
    }
    if (backend.problem !== undefined) return this.#refuse("misconfigured", backend.problem);
    const endpoint = backend.pick(this.#attempt?.endpoint);
    if (endpoint === undefined)
      this.#wait(backend.ready || backend.target.role === "fallback" ? "connect" : "readiness");
    else this.#forward(backend, endpoint);
  }

  onSent(): void {
    const timeout =
      this.#route.object.timeouts.responseHeader ?? this.#context.settings.timeouts.responseHeader;
    this.#responseTimer = startDeadline(timeout, () => this.#refuse("response_header_timeout"));
  }

  onResponse(head: ResponseHead): void {
    clearTimeout(this.#responseTimer);
    this.#responding = true;
    this.#record.onResponse(head.status);
    const marked = this.#context.settings.coldStartHeader && !this.#fallingBack;
    this.client.respond(marked ? withColdStart(head, this.#hold?.coldSince !== undefined) : head);
  }

  onResponseEnd(trailers: Fields): void {
    this.#finish();
    this.client.end(trailers);
  }

  onFailure(failure: CallFailure, detail: string): void {
    clearTimeout(this.#responseTimer);
    this.#record.onAttemptFailed(failure);
    if (failure === "unreachable") return this.dispatch();
    if (failure === "evicted") return this.#refuse("memory_full", detail);
    const harmless =
      failure === "declined"
        ? this.body?.intact !== false
        : failure !== "broken" && isRepeatable(this.client.request);
    if (harmless && this.#repeats++ < MAX_REPEATS) this.dispatch();
    else this.#refuse("app_failed", detail);
  }

  onReadAhead(): void {
    const exceeded = this.#hold?.grow(this.client.readAhead);
    if (exceeded !== undefined) this.#overflow(exceeded);
  }

  onRefused(reason: Refusal, status: number): void {
    this.#record.refusal = reason;
    if (!this.#responding) this.#record.status = status;
  }

  onClientDrain(): void {
    this.#attempt?.onClientDrain();
  }

  onClientGone(): void {
    this.#finish();
  }

  /** Whether the request has been held or tried before. */
  get #hasWaited(): boolean {
    return this.#hold !== undefined || this.#attempt !== undefined;
  }

  #forward(backend: Backend, endpoint: Endpoint): void {
    this.#hold?.release();
    let fields = forwardedFields(this.client.request);
    if (backend.host !== undefined) fields = withHost(fields, backend.host);
    if (this.#hasWaited && !spendGrpcTimeout(fields, performance.now() - this.#record.startedAt)) {
      return this.#refuse("request_timeout", "the call's grpc-timeout passed while it waited");
    }
    this.#attempt = new Attempt(this, endpoint, this.#record.onForward(endpoint.address, fields));
    // Where one idle connection was dead, the others are likely to be.
    this.#attempt.start(backend.http2, this.#repeats === 0);
  }

  #wait(awaited: Awaited): void {
    const route = this.#route;
    if (this.#hold === undefined) {
      const { placeholder, overflow, maxPendingRequests } = route.object.coldStart;
      const onlyOnOverflow = overflow === "Placeholder" && maxPendingRequests !== undefined;
      if (placeholder && awaited === "readiness" && !onlyOnOverflow) return this.#answerStatic(placeholder);

      const { limits } = this.#context;
      const bytes = this.client.readAhead;
      const exceeded = limits?.exceeded(route, bytes);
      if (exceeded !== undefined) return this.#overflow(exceeded);
      const counted = this.#staticRoute === undefined;
      const onTimeout = (expired: Awaited): void => this.#onWaitTimeout(expired);
      this.#hold = new Hold({ request: this, route, counted, limits, bytes, onTimeout });
    }
    this.#record.onHold(awaited);
    this.#hold.wait(awaited, this.#waitLimit(awaited));
  }

  #overflow(exceeded: Refusal): void {
    const { placeholder, overflow } = this.#route.object.coldStart;
    if (!placeholder || overflow === "Reject") return this.#refuse(exceeded);
    this.#record.refusal = exceeded;
    this.#answerStatic(placeholder);
  }

  #waitLimit(awaited: Awaited): number {
    const { timeouts: own, coldStart } = this.#route.object;
    const { timeouts } = this.#context.settings;
    if (awaited === "connect") return this.#requestTimer === undefined ? timeouts.connectRetry : 0;
    return (own.readiness ?? timeouts.readiness) || (coldStart.fallback ? FALLBACK_WAIT_MS : 0);
  }

  #onWaitTimeout(awaited: Awaited): void {
    if (awaited === "connect") return this.#refuse("connect_timeout");
    if (this.#route.fallback === undefined) return this.#refuse("readiness_timeout");
    this.#fallingBack = true;
    this.#record.onFallback();
    this.dispatch();
  }

  #answerStatic(response: StaticResponse): void {
    const { namespace } = this.#route.object;
    const rendered = renderStatic(response, this.#path, (name) =>
      this.#context.findConfigMap(namespace, name),
    );
    if ("problem" in rendered) this.#refuse("misconfigured", rendered.problem);
    else this.#answer(rendered);
  }

  #refuse(refusal: Refusal, detail?: string): void {
    this.#record.refusal = refusal;
    this.#record.detail = detail;
    if (!this.#responding) return this.#answer(refusalResponse(refusal, this.#context.settings));
    this.#finish();
    this.client.abort();
  }

  #answer(response: LocalReply): void {
    this.#record.status = response.head.status;
    this.#finish();
    // Waiting its turn would keep the request in memory.
    if (this.#record.refusal === "memory_full") answer(this.client, response);
    else this.#context.answers.add(this.client, response);
  }

  /** Runs exactly once: it silences everything that could call back. */
  #finish(): void {
    this.client.observer = undefined;
    clearTimeout(this.#requestTimer);
    clearTimeout(this.#responseTimer);
    this.#hold?.release();
    this.#attempt?.cancel();
    this.#tap?.close();
    if (this.#staticRoute === undefined) this.#route.load.finish();
    this.#record.end();
  }
}

function withColdStart(head: ResponseHead, cold: boolean): ResponseHead {
  // An app that relays another app's answer relays its field too, and only ours is about this request.
  const relayed = fieldValue(head.fields, "x-keda-http-cold-start") !== undefined;
  const fields = relayed ? withoutFields(head.fields, COLD_START_FIELD) : head.fields;
  return { ...head, fields: [...fields, "X-KEDA-HTTP-Cold-Start", cold ? "true" : "false"] };
}
