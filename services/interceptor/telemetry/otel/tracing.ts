import type { Resource } from "@opentelemetry/resources";
import {
  BatchSpanProcessor,
  ConsoleSpanExporter,
  ParentBasedSampler,
  type SpanExporter,
  TraceIdRatioBasedSampler,
  TracerProvider,
} from "@opentelemetry/sdk-trace";
import type { RequestHead } from "../../http/message.ts";
import type { ExporterSettings, TraceSettings } from "../export-settings.ts";
import { loadPropagation } from "./propagation.ts";
import { RequestTrace } from "./request-trace.ts";

const OTLP_EXPORTERS = {
  "http/protobuf": () => import("@opentelemetry/exporter-trace-otlp-proto"),
  "http/json": () => import("@opentelemetry/exporter-trace-otlp-http"),
  grpc: () => import("@opentelemetry/exporter-trace-otlp-grpc"),
};

export interface Tracing {
  begin(request: RequestHead, routeKey: string | undefined): RequestTrace;
  /** Exports the spans that are still queued. */
  shutdown(): Promise<void>;
}

export async function startTracing(settings: TraceSettings, resource: Resource): Promise<Tracing> {
  const exporters = await Promise.all(settings.exporters.map(loadExporter));
  const propagation = await loadPropagation(settings.propagators);
  const root = new TraceIdRatioBasedSampler(settings.sampler.ratio);
  const provider = new TracerProvider({
    resource,
    sampler: settings.sampler.parentBased ? new ParentBasedSampler({ root }) : root,
    spanLimits: settings.spanLimits,
    spanProcessors: exporters.map((exporter) => new BatchSpanProcessor({ ...settings.batch, exporter })),
  });
  const tracer = provider.getTracer("shardgate");
  return {
    begin: (request, routeKey) => new RequestTrace(tracer, propagation, request, routeKey),
    shutdown: () => provider.shutdown(),
  };
}

async function loadExporter({ protocol, url }: ExporterSettings): Promise<SpanExporter> {
  if (protocol === "console") return new ConsoleSpanExporter();
  const { OTLPTraceExporter } = await OTLP_EXPORTERS[protocol]();
  return new OTLPTraceExporter({ url });
}
