import { pino } from "pino";
import { startOpenTelemetry } from "../../../../services/interceptor/telemetry/start-opentelemetry.ts";
import { interceptorSettings } from "../../../../shared/config/interceptor.ts";
import { onCleanup } from "./lifetime.ts";
import { startRig } from "./rig.ts";

/** A rig whose OpenTelemetry starts as the interceptor's does, with no OTEL_* variables but these. */
export async function startExportingRig(environment: Record<string, string>, values: object = {}) {
  for (const name of Object.keys(process.env)) if (name.startsWith("OTEL_")) delete process.env[name];
  Object.assign(process.env, environment);
  const logs: any[] = [];
  const log = pino({}, { write: (line) => void logs.push(JSON.parse(line)) });
  const self = { shard: "blue", namespace: "proxies", pod: "interceptor-0", log };
  const openTelemetry = (await startOpenTelemetry(interceptorSettings.parse(values), self))!;
  const rig = await startRig(values, { tracing: openTelemetry.tracing });
  openTelemetry.metrics?.start(() => rig.server.stats());

  let stopped: Promise<void> | undefined;
  const shutdown = (deadline = new AbortController().signal) =>
    (stopped ??= openTelemetry.shutdown(deadline));
  onCleanup(() => shutdown());
  const exportsEnded = () =>
    Promise.all([openTelemetry.tracing?.shutdown(), openTelemetry.metrics?.shutdown()]);
  return { ...rig, exportLogs: logs, shutdown, exportsEnded };
}
