import { type Context, type Span, SpanKind, SpanStatusCode, trace, type Tracer } from "@opentelemetry/api";
import type { Address, Fields, RequestHead } from "../../http/message.ts";
import { clientAttributes, serverAttributes, serverSpanName } from "./http-attributes.ts";
import type { Propagation } from "./propagation.ts";

/** A server span, and under it one span for each hold and one client span for each attempt. */
export class RequestTrace {
  readonly #tracer: Tracer;
  readonly #propagation: Propagation;
  readonly #request: RequestHead;
  readonly #span: Span;
  readonly #context: Context;
  #hold: Span | undefined;
  #attempt: Span | undefined;
  #attempts = 0;

  constructor(tracer: Tracer, propagation: Propagation, request: RequestHead, routeKey: string | undefined) {
    const parent = propagation.extract(request.fields);
    this.#tracer = tracer;
    this.#propagation = propagation;
    this.#request = request;
    this.#span = tracer.startSpan(serverSpanName(request), { kind: SpanKind.SERVER }, parent);
    this.#context = trace.setSpan(parent, this.#span);
    // No sampler here looks at attributes, so a request that is not sampled need not compute them.
    if (this.#span.isRecording())
      this.#span.setAttributes({ ...serverAttributes(request), "shardgate.route": routeKey });
  }

  onReroute(routeKey: string): void {
    this.#span.setAttribute("shardgate.route", routeKey);
  }

  onHold(reason: string): void {
    if (this.#hold !== undefined) return;
    this.#endStep();
    const attributes = { "shardgate.awaited": reason };
    this.#hold = this.#tracer.startSpan("hold", { attributes }, this.#context);
  }

  /** Returns `fields` with the attempt's span as the app's parent. */
  onForward(upstream: Address, fields: Fields): Fields {
    this.#endStep();
    this.#attempt = this.#tracer.startSpan("forward", { kind: SpanKind.CLIENT }, this.#context);
    if (this.#attempt.isRecording())
      this.#attempt.setAttributes(clientAttributes(this.#request, upstream, this.#attempts++));
    return this.#propagation.inject(trace.setSpan(this.#context, this.#attempt), fields);
  }

  /** By the conventions, a 4xx answer is an error of a client span but not of a server span. */
  onResponse(status: number): void {
    this.#attempt?.setAttribute("http.response.status_code", status);
    if (status >= 400) markFailed(this.#attempt, String(status));
  }

  onAttemptFailed(failure: string): void {
    markFailed(this.#attempt, failure);
    this.#endStep();
  }

  end(status: number, refusal: string | undefined): void {
    // An attempt that is still open was cut off by the refusal, as by a timeout.
    if (refusal !== undefined) markFailed(this.#attempt, refusal);
    this.#endStep();
    this.#span.setAttributes({ "http.response.status_code": status, "shardgate.refusal": refusal });
    if (status >= 500) markFailed(this.#span, refusal ?? String(status));
    this.#span.end();
  }

  #endStep(): void {
    this.#hold?.end();
    this.#attempt?.end();
    this.#hold = this.#attempt = undefined;
  }
}

function markFailed(span: Span | undefined, errorType: string): void {
  span?.setAttribute("error.type", errorType).setStatus({ code: SpanStatusCode.ERROR });
}
