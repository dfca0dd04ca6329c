import type { Resource } from "@opentelemetry/resources";
import {
  AggregationTemporality,
  ConsoleMetricExporter,
  InstrumentType,
  MeterProvider,
  PeriodicExportingMetricReader,
  type PushMetricExporter,
} from "@opentelemetry/sdk-metrics";
import type { StatsSnapshot } from "../../stats/route-stats.ts";
import type { ExporterSettings, MetricSettings } from "../export-settings.ts";
import { StatsProducer } from "./stats-producer.ts";

/** Batches are small, because encoding one blocks all requests and a collector takes only 4 MiB per gRPC message. */
const MAX_POINTS_PER_BATCH = 1000;

const OTLP_EXPORTERS = {
  "http/protobuf": () => import("@opentelemetry/exporter-metrics-otlp-proto"),
  "http/json": () => import("@opentelemetry/exporter-metrics-otlp-http"),
  grpc: () => import("@opentelemetry/exporter-metrics-otlp-grpc"),
};

export interface MetricPush {
  /** Exports a snapshot after each interval. */
  start(snapshot: () => StatsSnapshot): void;
  /** Exports once more, and stops. Further calls wait for the first. */
  shutdown(): Promise<void>;
}

export async function createMetricPush(settings: MetricSettings, resource: Resource): Promise<MetricPush> {
  const { exportIntervalMillis, exportTimeoutMillis } = settings;
  const exporters = await Promise.all(settings.exporters.map(loadExporter));
  let provider: MeterProvider | undefined;
  let stopped: Promise<void> | undefined;
  return {
    start(snapshot) {
      const readers = exporters.map((exporter) => {
        const temporality =
          exporter.selectAggregationTemporality?.(InstrumentType.COUNTER) ??
          AggregationTemporality.CUMULATIVE;
        return new PeriodicExportingMetricReader({
          exporter,
          exportIntervalMillis,
          exportTimeoutMillis,
          maxExportBatchSize: MAX_POINTS_PER_BATCH,
          metricProducers: [new StatsProducer(snapshot, temporality)],
        });
      });
      provider = new MeterProvider({ resource, readers });
    },
    shutdown: async () => (stopped ??= provider?.shutdown()),
  };
}

async function loadExporter({ protocol, url }: ExporterSettings): Promise<PushMetricExporter> {
  if (protocol === "console") return new ConsoleMetricExporter();
  const { OTLPMetricExporter } = await OTLP_EXPORTERS[protocol]();
  return new OTLPMetricExporter({ url });
}
