import type { InterceptorSettings } from "../../../shared/config/interceptor.ts";
import { readExportSettings } from "./export-settings.ts";
import type { OpenTelemetry, Process } from "./otel/sdk.ts";

/**
 * Loads OpenTelemetry only if something is to be exported, because it costs start-up time and memory. For that reason,
 * no other file outside `otel/` may import more than types from there.
 */
export async function startOpenTelemetry(
  values: InterceptorSettings,
  self: Process,
): Promise<OpenTelemetry | undefined> {
  const settings = readExportSettings(values, process.env);
  if (settings === undefined) return undefined;
  // The exporters and the resource detector read process.env, and some of them trip over spaces and capitals.
  Object.assign(process.env, settings.environment);
  const { startSdk } = await import("./otel/sdk.ts");
  return startSdk(settings, self);
}
