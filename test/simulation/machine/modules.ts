/** Loads the product as it is, but for the few modules that open sockets. */
import { registerHooks } from "node:module";

const STAND_INS: Readonly<Record<string, string>> = {
  "/shared/runtime/admin-server.ts": "admin-server.ts",
  "/services/controller/queue/connection.ts": "redis.ts",
  "/services/controller/reconcilers/route/interceptors.ts": "admin-server.ts",
  "/shared/protocol/admin-client.ts": "admin-server.ts",
  "/services/scaler/collector/prometheus.ts": "prometheus.ts",
  "/services/scaler/keda/server.ts": "admin-server.ts",
};

export function substituteModules(): void {
  const standIn = (file: string) => ({
    url: new URL(`../stand-ins/${file}`, import.meta.url).href,
    shortCircuit: true,
  });
  registerHooks({
    resolve(specifier, context, next) {
      if (specifier === "bullmq") return standIn("bullmq.ts");
      if (specifier === "node:http" && context.parentURL?.endsWith("/scaler/collector/stream.ts"))
        return standIn("load-stream.ts");
      const resolved = next(specifier, context);
      const found = Object.entries(STAND_INS).find(([path]) => resolved.url.endsWith(path));
      return found ? standIn(found[1]) : resolved;
    },
  });
}
