/** Import this only for its types unless tracing is on: OpenTelemetry costs start-up time and memory. */
import {
  type Context,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  SpanStatusCode,
  type TextMapGetter,
  trace,
  type Tracer,
} from "@opentelemetry/api";
import { W3CTraceContextPropagator } from "@opentelemetry/core";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { detectResources, envDetector, resourceFromAttributes } from "@opentelemetry/resources";
import {
  TracerProvider,
  BatchSpanProcessor,
  ParentBasedSampler,
  TraceIdRatioBasedSampler,
} from "@opentelemetry/sdk-trace";
import type { InterceptorSettings } from "../../../shared/config/interceptor.ts";
import { fieldValues, withoutFields } from "../http/fields.ts";
import type { Fields, RequestHead } from "../http/message.ts";
import type { Address } from "../upstream/dialer.ts";

const PROPAGATOR = new W3CTraceContextPropagator();
const PROPAGATED = new Set(PROPAGATOR.fields());
const GETTER: TextMapGetter<Fields> = { keys: () => [...PROPAGATED], get: fieldValues };

export class Tracing {
  readonly #provider: TracerProvider;
  readonly #tracer: Tracer;

  constructor({ endpoint, samplePercent }: InterceptorSettings["tracing"], shard: string, pod: string) {
    const own = { "service.name": "shardgate-interceptor", "shardgate.shard": shard, "k8s.pod.name": pod };
    this.#provider = new TracerProvider({
      resource: resourceFromAttributes(own).merge(detectResources({ detectors: [envDetector] })),
      sampler: new ParentBasedSampler({ root: new TraceIdRatioBasedSampler(samplePercent / 100) }),
      spanProcessors: [
        new BatchSpanProcessor({ exporter: new OTLPTraceExporter({ url: endpoint || undefined }) }),
      ],
    });
    this.#tracer = this.#provider.getTracer("shardgate");
  }

  begin(request: RequestHead, routeKey: string | undefined): RequestTrace {
    return new RequestTrace(this.#tracer, request, routeKey);
  }

  /** Sends the spans that are still queued. */
  shutdown(): Promise<void> {
    return this.#provider.shutdown();
  }
}

/** A server span, and under it one span for each hold and each attempt. */
export class RequestTrace {
  readonly #tracer: Tracer;
  readonly #span: Span;
  readonly #context: Context;
  #hold: Span | undefined;
  #attempt: Span | undefined;

  constructor(tracer: Tracer, request: RequestHead, routeKey: string | undefined) {
    const parent = PROPAGATOR.extract(ROOT_CONTEXT, request.fields, GETTER);
    const attributes = {
      "http.request.method": request.method,
      "url.path": request.target.split("?", 1)[0],
      "url.scheme": request.peer.secure ? "https" : "http",
      "server.address": request.authority,
      "network.peer.address": request.peer.address,
      "network.protocol.version": request.version,
      "shardgate.route": routeKey,
    };
    this.#tracer = tracer;
    this.#span = tracer.startSpan(request.method, { kind: SpanKind.SERVER, attributes }, parent);
    this.#context = trace.setSpan(parent, this.#span);
  }

  onHold(awaited: string): void {
    if (this.#hold !== undefined) return;
    this.#endStep();
    this.#hold = this.#tracer.startSpan(
      "hold",
      { attributes: { "shardgate.awaited": awaited } },
      this.#context,
    );
  }

  /** Returns `fields` with the attempt's span as the app's parent. */
  onForward({ host, port }: Address, fields: Fields): Fields {
    this.#endStep();
    const attributes = { "server.address": host, "server.port": port };
    this.#attempt = this.#tracer.startSpan("forward", { kind: SpanKind.CLIENT, attributes }, this.#context);
    const traced = withoutFields(fields, PROPAGATED);
    PROPAGATOR.inject(trace.setSpan(this.#context, this.#attempt), traced, {
      set: (carrier: string[], name, value) => {
        if (value !== "") carrier.push(name, value);
      },
    });
    return traced;
  }

  onResponse(status: number): void {
    this.#attempt?.setAttribute("http.response.status_code", status);
  }

  onAttemptFailed(failure: string): void {
    this.#attempt?.setAttribute("error.type", failure).setStatus({ code: SpanStatusCode.ERROR });
  }

  end(status: number, refusal: string | undefined): void {
    this.#endStep();
    this.#span.setAttributes({ "http.response.status_code": status, "shardgate.refusal": refusal });
    if (status >= 500) this.#span.setStatus({ code: SpanStatusCode.ERROR, message: refusal });
    this.#span.end();
  }

  #endStep(): void {
    this.#hold?.end();
    this.#attempt?.end();
    this.#hold = this.#attempt = undefined;
  }
}
