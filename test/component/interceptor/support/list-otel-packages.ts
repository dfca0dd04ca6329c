/** Loads the interceptor, starts its OpenTelemetry, and prints the OpenTelemetry packages that this loaded. */
import { registerHooks } from "node:module";

const packages = new Set<string>();
registerHooks({
  load(url, context, next) {
    const name = /.*\/@opentelemetry\/([^/]+)/.exec(url)?.[1];
    if (name !== undefined) packages.add(name);
    return next(url, context);
  },
});

await import("../../../../services/interceptor/run.ts");
const { startOpenTelemetry } =
  await import("../../../../services/interceptor/telemetry/start-opentelemetry.ts");
const { interceptorSettings } = await import("../../../../shared/config/interceptor.ts");
const { createLogger } = await import("../../../../shared/runtime/log.ts");
const self = { shard: "blue", namespace: "proxies", pod: "interceptor-0", log: createLogger("error", {}) };
await startOpenTelemetry(interceptorSettings.parse({}), self);
console.log(JSON.stringify([...packages].sort()));
