import type { Logger } from "../../../shared/runtime/log.ts";
import { type Address, type Fields, joinHostPort, type RequestHead } from "../http/message.ts";
import type { Refusal } from "../http/refusals.ts";
import { RouteStats } from "../stats/route-stats.ts";
import type { RequestTrace } from "./otel/request-trace.ts";
import type { Tracing } from "./otel/tracing.ts";

/**
 * What a held request waits for: a pod to become ready, a ready pod to accept connections, a slot under the limit per
 * pod, or its turn in the release of a burst.
 */
export type HoldReason = "readiness" | "connect" | "slot" | "release";

/** The status that nginx logs when the client leaves before any response. It is never sent. */
const CLIENT_LEFT = 499;
const WARNING_INTERVAL_MS = 10_000;

/** Where requests are reported: the log, the tracer, and the stats for requests without a route. */
export class Telemetry {
  readonly unrouted = new RouteStats("", "");
  /** How many requests another shard has answered in place of this one. */
  relayed = 0;
  readonly log: Logger;
  readonly accessLog: boolean;
  readonly tracing: Tracing | undefined;

  constructor(log: Logger, accessLog: boolean, tracing?: Tracing) {
    this.log = log;
    this.accessLog = accessLog;
    this.tracing = tracing;
  }

  /** Counts a request that was refused before it could be routed. */
  onMalformed(status: number): void {
    this.unrouted.countRequest("", status, 0);
    this.unrouted.countRefusal("malformed");
    if (this.accessLog) this.log.info({ status, reason: "malformed" }, "request");
  }
}

/** Collects what happens to one request, and reports it to the metrics, the log and the trace. */
export class RequestInfo {
  status = CLIENT_LEFT;
  refusal: Refusal | undefined;
  /** What went wrong, for the log only: it may name pods and Services. */
  detail: string | undefined;
  /** When the request first found no ready pod. Undefined if it never did. */
  coldSince: number | undefined;
  readonly startedAt = performance.now();
  readonly trace: RequestTrace | undefined;
  readonly #telemetry: Telemetry;
  readonly #request: RequestHead;
  #key: string | undefined;
  #stats: RouteStats;
  #coldMs: number | undefined;
  #upstream: Address | undefined;

  constructor(telemetry: Telemetry, request: RequestHead, key?: string, stats = telemetry.unrouted) {
    this.#telemetry = telemetry;
    this.#request = request;
    this.#key = key;
    this.#stats = stats;
    this.trace = telemetry.tracing?.begin(request, key);
  }

  onReroute(key: string, stats: RouteStats): void {
    this.#key = key;
    this.#stats = stats;
    this.trace?.onReroute(key);
  }

  onHold(reason: HoldReason): void {
    if (reason === "readiness") this.coldSince ??= performance.now();
    this.trace?.onHold(reason);
  }

  /** Returns the fields to send, with the trace context if tracing is on. `toApp` is false for a fallback or a relay. */
  onForward(upstream: Address, fields: Fields, toApp: boolean): Fields {
    this.#upstream = upstream;
    this.#coldMs = toApp && this.coldSince !== undefined ? performance.now() - this.coldSince : undefined;
    return this.trace?.onForward(upstream, fields) ?? fields;
  }

  onResponse(status: number): void {
    this.status = status;
    this.trace?.onResponse(status);
  }

  end(): void {
    const { status, refusal, detail } = this;
    const stats = this.#stats;
    const now = performance.now();
    stats.countRequest(this.#request.method, status, (now - this.startedAt) / 1000);
    if (refusal !== undefined) stats.countRefusal(refusal);
    if (this.#coldMs !== undefined) stats.countColdStart(this.#coldMs / 1000);
    this.trace?.end(status, refusal);

    if (this.#telemetry.accessLog) this.#telemetry.log.info(this.#entry(now), "request");
    // These two refusals are what the app's owners asked for.
    if (refusal !== undefined && refusal !== "ignored" && refusal !== "asleep")
      this.warn("request refused", { reason: refusal, detail, upstream: this.#upstreamName }, now);
  }

  /** Logs a problem of the request's route, unless one was logged a moment ago. */
  warn(message: string, details: object, now = performance.now()): void {
    if (this.#key === undefined || now - this.#stats.warnedAt < WARNING_INTERVAL_MS) return;
    this.#stats.warnedAt = now;
    this.#telemetry.log.warn({ key: this.#key, ...details }, message);
  }

  get #upstreamName(): string | undefined {
    return this.#upstream && joinHostPort(this.#upstream);
  }

  /** Builds the access log's entry. It leaves out the query and the fields, because they can contain secrets. */
  #entry(now: number): object {
    const { method, authority, target, version, remote } = this.#request;
    return {
      key: this.#key,
      method,
      host: authority,
      path: target.split("?", 1)[0],
      protocol: `HTTP/${version}`,
      peer: remote.address,
      status: this.status,
      reason: this.refusal,
      upstream: this.#upstreamName,
      durationMs: Math.round((now - this.startedAt) * 10) / 10,
      coldStartMs: this.#coldMs === undefined ? undefined : Math.round(this.#coldMs),
    };
  }
}
