import { expect, test } from "@jest/globals";
import { readExportSettings } from "../../../services/interceptor/telemetry/export-settings.ts";
import { interceptorSettings } from "../../../shared/config/interceptor.ts";

const ON = { tracing: { enabled: true }, otlpMetrics: { enabled: true } };
const OTLP = "OTEL_EXPORTER_OTLP";

function read(environment: Record<string, string>, values: object = ON) {
  return readExportSettings(interceptorSettings.parse(values), environment);
}

test.each<[object, Record<string, string>, string]>([
  [{}, {}, ""],
  [{}, { [`${OTLP}_ENDPOINT`]: "http://collector:4318" }, ""],
  [{}, { OTEL_METRICS_EXPORTER: "prometheus" }, ""],
  [{}, { OTEL_TRACES_EXPORTER: "otlp,console" }, "traces http/protobuf, traces console"],
  [{}, { [`${OTLP}_METRICS_ENABLED`]: " True" }, "metrics http/protobuf"],
  [{}, { [`${OTLP}_TRACES_ENABLED`]: "true", [`${OTLP}_TRACES_PROTOCOL`]: "console" }, "traces console"],
  [ON, {}, "traces http/protobuf, metrics http/protobuf"],
  [ON, { OTEL_TRACES_EXPORTER: "console", OTEL_METRICS_EXPORTER: "none" }, "traces console"],
  [ON, { [`${OTLP}_TRACES_ENABLED`]: "false", OTEL_METRICS_EXPORTER: "prometheus" }, "metrics http/protobuf"],
  [ON, { OTEL_SDK_DISABLED: "true", OTEL_TRACES_EXPORTER: "zipkin" }, ""],
  [ON, { OTEL_SDK_DISABLED: "", [`${OTLP}_METRICS_PROTOCOL`]: "grpc" }, "traces http/protobuf, metrics grpc"],
])("the values %j with %j export '%s'", (values, environment, expected) => {
  const settings = read(environment, values);
  const exporters = (["traces", "metrics"] as const).flatMap(
    (signal) => settings?.[signal]?.exporters.map(({ protocol }) => `${signal} ${protocol}`) ?? [],
  );
  expect(exporters.join(", ")).toBe(expected);
});

test("samplePercent wins over the sampler's variables unless it is 100", () => {
  const environment = { OTEL_TRACES_SAMPLER: "traceidratio", OTEL_TRACES_SAMPLER_ARG: "0.5" };
  const samplers = [10, 100].map(
    (samplePercent) => read(environment, { tracing: { enabled: true, samplePercent } })?.traces?.sampler,
  );
  expect(samplers).toEqual([
    { parentBased: true, ratio: 0.1 },
    { parentBased: false, ratio: 0.5 },
  ]);
});

test("the variables of a signal that is off are not checked", () => {
  const environment = { OTEL_PROPAGATORS: "xray", [`${OTLP}_TRACES_PROTOCOL`]: "thrift" };
  expect(read(environment, { otlpMetrics: { enabled: true } })?.traces).toBeUndefined();
  expect(read({ [`${OTLP}_ENDPOINT`]: "nonsense" }, {})).toBeUndefined();
});

test.each([
  ["OTEL_SDK_DISABLED", "yes", "true, false"],
  ["OTEL_TRACES_EXPORTER", "otlp,zipkin", "otlp, console, none"],
  ["OTEL_METRICS_EXPORTER", "statsd", "otlp, console, prometheus, none"],
  [`${OTLP}_METRICS_ENABLED`, "on", "true, false"],
  [`${OTLP}_PROTOCOL`, "http", "http/protobuf, http/json, grpc"],
  [`${OTLP}_METRICS_PROTOCOL`, "console", "http/protobuf, http/json, grpc"],
  [`${OTLP}_ENDPOINT`, "collector:4318", "http:// or https://"],
  [`${OTLP}_TRACES_ENDPOINT`, "http://user:s3cret@", "http:// or https://"],
  [`${OTLP}_HEADERS`, "Authorization: Bearer s3cret", "name=value"],
  [`${OTLP}_TRACES_HEADERS`, "key=s3cret%0A", "ASCII"],
  [`${OTLP}_METRICS_HEADERS`, "key=s3cret;more", "percent-encode"],
  [`${OTLP}_METRICS_HEADERS`, "key=s3cret%", "percent-encode"],
  [`${OTLP}_TIMEOUT`, "10s", "milliseconds"],
  [`${OTLP}_COMPRESSION`, "zstd", "gzip, none"],
  [`${OTLP}_CERTIFICATE`, "/no/such/file", "extraVolumes"],
  [`${OTLP}_METRICS_TEMPORALITY_PREFERENCE`, "gauge", "cumulative, delta"],
  ["OTEL_TRACES_SAMPLER", "jaeger_remote", "parentbased_traceidratio"],
  ["OTEL_TRACES_SAMPLER_ARG", "25", "from 0 to 1"],
  ["OTEL_PROPAGATORS", "tracecontext,xray", "b3multi"],
  ["OTEL_RESOURCE_ATTRIBUTES", "team=a,prod", "key=value"],
  ["OTEL_RESOURCE_ATTRIBUTES", "share=100%", "percent-encode"],
  ["OTEL_BSP_MAX_QUEUE_SIZE", "0", "spans, from 1"],
  ["OTEL_METRIC_EXPORT_INTERVAL", "9999999999", "to 2147483647"],
])("%s=%s is refused with the variable's name and a remedy, and without its value", (name, value, remedy) => {
  const attempt = () => read({ OTEL_TRACES_SAMPLER: "traceidratio", [name]: value });
  expect(attempt).toThrow(new RegExp(`^${name}: (?!.*s3cret).*${remedy}`));
});

test("a client certificate without its key is refused", () => {
  expect(() => read({ [`${OTLP}_CLIENT_CERTIFICATE`]: process.execPath })).toThrow(
    `${OTLP}_CLIENT_KEY: set it`,
  );
});

test("a bad endpoint in the values is refused by its key", () => {
  expect(() => read({}, { tracing: { enabled: true, endpoint: "collector:4318" } })).toThrow(
    "interceptor.tracing.endpoint: write an http:// or https:// URL",
  );
});
