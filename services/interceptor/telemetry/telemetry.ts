import type { Logger } from "../../../shared/runtime/log.ts";
import type { Fields, RequestHead } from "../http/message.ts";
import type { Awaited } from "../proxy/throttler.ts";
import { CLIENT_LEFT, type Refusal } from "../http/refusals.ts";
import type { Route } from "../control/route.ts";
import type { CallFailure } from "../upstream/call.ts";
import { type Address, joinHostPort } from "../upstream/dialer.ts";
import type { RequestTrace } from "./otel/request-trace.ts";
import type { Tracing } from "./otel/tracing.ts";
import { RouteStats } from "../stats/route-stats.ts";

const WARNING_INTERVAL_MS = 10_000;

/** Metrics, logs and traces, so that the request path reports each event once. */
export class Telemetry {
  /** For requests that matched no route. */
  readonly unrouted = new RouteStats("", "");
  readonly log: Logger;
  readonly accessLog: boolean;
  readonly tracing: Tracing | undefined;

  constructor(log: Logger, accessLog: boolean, tracing?: Tracing) {
    this.log = log;
    this.accessLog = accessLog;
    this.tracing = tracing;
  }

  begin(request: RequestHead, route: Route | undefined): RequestInfo {
    return new RequestInfo(this, request, route);
  }

  onMalformed(status: number): void {
    this.unrouted.countRequest("", status, 0);
    this.unrouted.countRefusal("malformed");
    if (this.accessLog) this.log.info({ status, reason: "malformed" }, "request");
  }
}

export class RequestInfo {
  status = CLIENT_LEFT;
  refusal: Refusal | undefined;
  /** What went wrong, for the log only: it may name pods and Services. */
  detail: string | undefined;
  readonly #telemetry: Telemetry;
  readonly #request: RequestHead;
  readonly #route: Route | undefined;
  readonly #key: string | undefined;
  readonly #stats: RouteStats;
  readonly #trace: RequestTrace | undefined;
  readonly startedAt = performance.now();
  #coldSince: number | undefined;
  #coldMs: number | undefined;
  #upstream: Address | undefined;

  constructor(telemetry: Telemetry, request: RequestHead, route: Route | undefined) {
    this.#telemetry = telemetry;
    this.#request = request;
    this.#route = route;
    route?.onRequestStart();
    this.#key = route?.object.key;
    this.#stats = route?.stats ?? telemetry.unrouted;
    this.#stats.open++;
    this.#trace = telemetry.tracing?.begin(request, this.#key);
  }

  onHold(awaited: Awaited): void {
    if (awaited === "readiness") this.#coldSince ??= performance.now();
    this.#trace?.onHold(awaited);
  }

  /** The wait did not end in a cold start. */
  onFallback(): void {
    this.#coldSince = undefined;
  }

  /** Returns the fields to send, with the trace context if tracing is on. */
  onForward(upstream: Address, fields: Fields): Fields {
    this.#upstream = upstream;
    if (this.#coldSince !== undefined) this.#coldMs = performance.now() - this.#coldSince;
    return this.#trace?.onForward(upstream, fields) ?? fields;
  }

  /** The app has begun its answer. */
  onResponse(status: number): void {
    this.status = status;
    this.#trace?.onResponse(status);
  }

  onAttemptFailed(failure: CallFailure): void {
    this.#trace?.onAttemptFailed(failure);
  }

  end(): void {
    const { status, refusal, detail } = this;
    const stats = this.#stats;
    const now = performance.now();
    stats.open--;
    this.#route?.onRequestEnd(now);
    stats.countRequest(this.#request.method, status, (now - this.startedAt) / 1000);
    if (refusal !== undefined) stats.countRefusal(refusal);
    if (this.#coldMs !== undefined) stats.countColdStart(this.#coldMs / 1000);
    this.#trace?.end(status, refusal);

    if (this.#telemetry.accessLog) this.#telemetry.log.info(this.#entry(now), "request");
    if (refusal !== undefined && this.#key !== undefined && now - stats.warnedAt >= WARNING_INTERVAL_MS) {
      stats.warnedAt = now;
      const upstream = this.#upstreamName;
      this.#telemetry.log.warn({ key: this.#key, reason: refusal, detail, upstream }, "request refused");
    }
  }

  get #upstreamName(): string | undefined {
    return this.#upstream && joinHostPort(this.#upstream);
  }

  /** Without the query and the fields, which is where secrets travel. */
  #entry(now: number): object {
    const { method, authority, target, version, peer } = this.#request;
    return {
      key: this.#key,
      method,
      host: authority,
      path: target.split("?", 1)[0],
      protocol: `HTTP/${version}`,
      peer: peer.address,
      status: this.status,
      reason: this.refusal,
      upstream: this.#upstreamName,
      durationMs: Math.round((now - this.startedAt) * 10) / 10,
      coldStartMs: this.#coldMs === undefined ? undefined : Math.round(this.#coldMs),
    };
  }
}
