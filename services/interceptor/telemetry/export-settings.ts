/** Decides from the shard's values and the OTEL_* variables what is exported, and how. It loads no OpenTelemetry. */
import type { BatchSpanProcessorOptions, SpanLimits } from "@opentelemetry/sdk-trace";
import type { InterceptorSettings } from "../../../shared/config/interceptor.ts";
import { type Environment, fail, parseEndpoint, Variables } from "./variables.ts";

const OTLP = "OTEL_EXPORTER_OTLP";
const PROTOCOLS = ["http/protobuf", "http/json", "grpc"] as const;
const PROPAGATORS = ["tracecontext", "baggage", "b3", "b3multi", "none"] as const;
const SAMPLERS = [
  "parentbased_always_on",
  "parentbased_always_off",
  "parentbased_traceidratio",
  "always_on",
  "always_off",
  "traceidratio",
] as const;

/** What differs between the two signals: the key of their values, and the exporters that they can name. */
const SIGNALS = {
  TRACES: { key: "tracing", exporters: ["otlp", "console", "none"] },
  // Prometheus is served whatever the variable says.
  METRICS: { key: "otlpMetrics", exporters: ["otlp", "console", "prometheus", "none"] },
} as const;

type Signal = keyof typeof SIGNALS;
type Values = Pick<InterceptorSettings, "tracing" | "otlpMetrics">;

export type PropagatorName = (typeof PROPAGATORS)[number];

export interface ExporterSettings {
  readonly protocol: (typeof PROTOCOLS)[number] | "console";
  /** The endpoint that the shard's values set. If undefined, the exporter reads it from the environment. */
  readonly url?: string | undefined;
}

export interface TraceSettings {
  readonly exporters: readonly ExporterSettings[];
  readonly sampler: { readonly parentBased: boolean; readonly ratio: number };
  readonly propagators: readonly PropagatorName[];
  readonly batch: Omit<BatchSpanProcessorOptions, "exporter">;
  readonly spanLimits: SpanLimits;
}

export interface MetricSettings {
  readonly exporters: readonly ExporterSettings[];
  readonly exportIntervalMillis: number;
  readonly exportTimeoutMillis: number;
}

export interface ExportSettings {
  readonly traces: TraceSettings | undefined;
  readonly metrics: MetricSettings | undefined;
  /** The service name to use unless the environment sets one. */
  readonly defaultServiceName: string;
  /** The values of the exporters' headers, which the log must leave out. */
  readonly secrets: readonly string[];
  /** The checked variables, in the spelling that the libraries accept. */
  readonly environment: Environment;
}

/**
 * Gives undefined if nothing is to be exported, and throws if a setting is bad. The variables of a signal that is off
 * are not checked, because a platform may set them in every pod.
 */
export function readExportSettings(values: Values, environment: Environment): ExportSettings | undefined {
  const variables = new Variables(environment);
  if (variables.flag("OTEL_SDK_DISABLED")) return undefined;
  const spanExporters = readExporters("TRACES", values, variables);
  const metricExporters = readExporters("METRICS", values, variables);
  if (spanExporters.length + metricExporters.length === 0) return undefined;

  variables.text("OTEL_SERVICE_NAME");
  variables.checkAttributes("OTEL_RESOURCE_ATTRIBUTES");
  // Whoever kept the add-on's variables also has queries and dashboards that use its service name.
  const fromAddOn = variables.flag(`${OTLP}_TRACES_ENABLED`) || variables.flag(`${OTLP}_METRICS_ENABLED`);
  return {
    traces: spanExporters.length > 0 ? readTraceSettings(spanExporters, values, variables) : undefined,
    metrics: metricExporters.length > 0 ? readMetricSettings(metricExporters, variables) : undefined,
    defaultServiceName: fromAddOn ? "keda-http-interceptor" : "shardgate-interceptor",
    secrets: Object.keys(variables.normalized)
      .filter((name) => name.endsWith("_HEADERS"))
      .flatMap((name) => variables.headerValues(name)),
    environment: variables.normalized,
  };
}

/** A signal is on if a value or a variable asks for it, and no variable turns it off. */
function readExporters(signal: Signal, values: Values, variables: Variables): ExporterSettings[] {
  const { key, exporters } = SIGNALS[signal];
  const addOnSwitch = variables.flag(`${OTLP}_${signal}_ENABLED`);
  if (addOnSwitch === false) return [];
  const names = variables.choices(`OTEL_${signal}_EXPORTER`, exporters);
  if (names?.includes("none")) return [];
  const chosen: ExporterSettings[] = [];
  const switchedOn = addOnSwitch || values[key].enabled;
  if (names?.includes("otlp") || (switchedOn && !names?.includes("console")))
    chosen.push(readOtlpExporter(signal, values, variables));
  if (names?.includes("console")) chosen.push({ protocol: "console" });
  return chosen;
}

/** The exporter reads most of its variables by itself. Here they are only checked and normalized. */
function readOtlpExporter(signal: Signal, values: Values, variables: Variables): ExporterSettings {
  const nameOf = (option: string): string =>
    variables.either(`${OTLP}_${signal}_${option}`, `${OTLP}_${option}`);
  // The add-on takes "console" for a protocol of traces.
  const protocols =
    nameOf("PROTOCOL") === `${OTLP}_TRACES_PROTOCOL` ? ([...PROTOCOLS, "console"] as const) : PROTOCOLS;
  const protocol = variables.choice(nameOf("PROTOCOL"), protocols) ?? "http/protobuf";
  if (protocol === "console") return { protocol };

  variables.integer(nameOf("TIMEOUT"), "milliseconds");
  variables.choice(nameOf("COMPRESSION"), ["gzip", "none"]);
  variables.flag(nameOf("INSECURE"));
  variables.file(nameOf("CERTIFICATE"));
  const clientCertificate = variables.file(nameOf("CLIENT_CERTIFICATE"));
  const clientKey = variables.file(nameOf("CLIENT_KEY"));
  if (clientCertificate && !clientKey) fail(nameOf("CLIENT_KEY"), "set it to the client certificate's key");
  if (clientKey && !clientCertificate) fail(nameOf("CLIENT_CERTIFICATE"), "set it to the key's certificate");
  // Unlike the other options, the general headers and the signal's own add up.
  variables.headerValues(`${OTLP}_HEADERS`);
  variables.headerValues(`${OTLP}_${signal}_HEADERS`);

  const { key } = SIGNALS[signal];
  const grpc = protocol === "grpc";
  if (values[key].endpoint !== "")
    return { protocol, url: parseEndpoint(`interceptor.${key}.endpoint`, values[key].endpoint, grpc) };
  variables.endpoint(nameOf("ENDPOINT"), grpc);
  return { protocol };
}

function readTraceSettings(
  exporters: ExporterSettings[],
  { tracing }: Values,
  variables: Variables,
): TraceSettings {
  const limit = (option: string, unit: string): number | undefined =>
    variables.integer(variables.either(`OTEL_SPAN_${option}`, `OTEL_${option}`), unit);
  return {
    exporters,
    sampler:
      tracing.samplePercent < 100
        ? { parentBased: true, ratio: tracing.samplePercent / 100 }
        : readSampler(variables),
    propagators: variables.choices("OTEL_PROPAGATORS", PROPAGATORS) ?? ["tracecontext", "baggage"],
    batch: {
      scheduledDelayMillis: variables.integer("OTEL_BSP_SCHEDULE_DELAY", "milliseconds", 0),
      exportTimeoutMillis: variables.integer("OTEL_BSP_EXPORT_TIMEOUT", "milliseconds"),
      maxQueueSize: variables.integer("OTEL_BSP_MAX_QUEUE_SIZE", "spans"),
      maxExportBatchSize: variables.integer("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "spans"),
    },
    spanLimits: {
      attributeCountLimit: limit("ATTRIBUTE_COUNT_LIMIT", "attributes"),
      attributeValueLengthLimit: limit("ATTRIBUTE_VALUE_LENGTH_LIMIT", "characters"),
    },
  };
}

function readSampler(variables: Variables): TraceSettings["sampler"] {
  const name = variables.choice("OTEL_TRACES_SAMPLER", SAMPLERS) ?? "parentbased_always_on";
  const parentBased = name.startsWith("parentbased_");
  if (name.endsWith("traceidratio"))
    return { parentBased, ratio: variables.ratio("OTEL_TRACES_SAMPLER_ARG") ?? 1 };
  return { parentBased, ratio: name.endsWith("always_on") ? 1 : 0 };
}

function readMetricSettings(exporters: ExporterSettings[], variables: Variables): MetricSettings {
  variables.choice(`${OTLP}_METRICS_TEMPORALITY_PREFERENCE`, ["cumulative", "delta", "lowmemory"]);
  const interval = variables.integer("OTEL_METRIC_EXPORT_INTERVAL", "milliseconds") ?? 60_000;
  const timeout = variables.integer("OTEL_METRIC_EXPORT_TIMEOUT", "milliseconds") ?? 30_000;
  // The reader refuses a timeout that is longer than its interval.
  return { exporters, exportIntervalMillis: interval, exportTimeoutMillis: Math.min(timeout, interval) };
}
