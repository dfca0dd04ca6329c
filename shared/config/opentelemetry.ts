import { flag, integer, section, text } from "./fields.ts";

/** What the interceptor exports by OTLP. These are fields of `interceptor`. */
export const openTelemetrySettings = {
  tracing: section({
    enabled: flag(false).describe("Export OpenTelemetry traces. OTEL_* variables in extraEnv set the rest."),
    endpoint: text().describe(
      "OTLP traces URL, such as http://collector:4318/v1/traces. Empty takes OTEL_EXPORTER_OTLP_ENDPOINT.",
    ),
    samplePercent: integer(100, { max: 100 }).describe(
      "Share sampled of the traces that start here. At 100, OTEL_TRACES_SAMPLER decides.",
    ),
  }),
  otlpMetrics: section({
    enabled: flag(false).describe("Push the request metrics by OTLP. Prometheus can still scrape them."),
    endpoint: text().describe(
      "OTLP metrics URL, such as http://collector:4318/v1/metrics. Empty takes OTEL_EXPORTER_OTLP_ENDPOINT.",
    ),
  }),
};
