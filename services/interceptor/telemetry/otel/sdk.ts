/** Wires up the signals that are on. Each signal's SDK is loaded only if it is needed. */
import { detectResources, envDetector, resourceFromAttributes } from "@opentelemetry/resources";
import { untilAborted } from "../../../../shared/runtime/clock.ts";
import type { ServiceContext } from "../../../../shared/service/run-service.ts";
import type { ExportSettings } from "../export-settings.ts";
import { logDiagnostics } from "./diagnostics.ts";
import type { MetricPush } from "./metric-push.ts";
import type { Tracing } from "./tracing.ts";

export type Process = Pick<ServiceContext, "shard" | "namespace" | "pod" | "log">;

export interface OpenTelemetry {
  readonly tracing: Tracing | undefined;
  readonly metrics: MetricPush | undefined;
  /** Exports what is left. It never rejects, and stops waiting for the collector when `deadline` aborts. */
  shutdown(deadline: AbortSignal): Promise<void>;
}

export async function startSdk(
  settings: ExportSettings,
  { shard, namespace, pod, log }: Process,
): Promise<OpenTelemetry> {
  const report = logDiagnostics(log, settings.secrets);
  const resource = resourceFromAttributes({
    "service.name": settings.defaultServiceName,
    // Without it, a backend would take the counters of all replicas for one series.
    "service.instance.id": `${namespace}.${pod}`,
    "k8s.namespace.name": namespace,
    "k8s.pod.name": pod,
    "shardgate.shard": shard,
  }).merge(detectResources({ detectors: [envDetector] }));

  const tracing =
    settings.traces && (await (await import("./tracing.ts")).startTracing(settings.traces, resource));
  const metrics =
    settings.metrics &&
    (await (await import("./metric-push.ts")).createMetricPush(settings.metrics, resource));
  log.info(
    {
      service: resource.attributes["service.name"],
      traces: settings.traces?.exporters.map(({ protocol }) => protocol),
      metrics: settings.metrics?.exporters.map(({ protocol }) => protocol),
    },
    "exporting with OpenTelemetry",
  );

  return {
    tracing,
    metrics,
    async shutdown(deadline) {
      const flushed = Promise.all([tracing?.shutdown().catch(report), metrics?.shutdown().catch(report)]);
      const inTime = await Promise.race([flushed.then(() => true), untilAborted(deadline)]);
      if (!inTime)
        log.warn("the last spans or metrics were not exported: the collector did not take them in time");
    },
  };
}
