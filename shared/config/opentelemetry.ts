import { flag, integer, section, text } from "./fields.ts";

/** What the interceptor exports by OTLP. These are fields of `interceptor`. */
export const openTelemetrySettings = {
  tracing: section({
    enabled: flag(false).describe("Export OpenTelemetry traces."),
    endpoint: text().describe(
      "OTLP/HTTP traces URL, such as http://collector:4318/v1/traces. Empty takes OTEL_EXPORTER_OTLP_ENDPOINT.",
    ),
    samplePercent: integer(100, { max: 100 }).describe("Share sampled of the traces that start here."),
  }),
};
