import { fileURLToPath } from "node:url";
import { type ConnectionInjector, Server, ServerCredentials, type ServiceDefinition } from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";
import { HealthImplementation } from "grpc-health-check";
import type { KedaService } from "./service.ts";

const SERVICE_NAME = "externalscaler.ExternalScaler";
const SHUTDOWN_GRACE_MS = 1000;

export function externalScalerDefinition(): ServiceDefinition {
  const proto = fileURLToPath(new URL("external-scaler.proto", import.meta.url));
  return loadSync(proto, { defaults: true, longs: Number })[SERVICE_NAME] as ServiceDefinition;
}

/** Serves KEDA and gRPC health checks on the connections that it is given, until `signal` aborts. */
export function grpcServer(service: KedaService, signal: AbortSignal): ConnectionInjector {
  const server = new Server({
    "grpc.max_receive_message_length": 64 * 1024,
    // Frees the streams of a KEDA whose node has vanished.
    "grpc.keepalive_time_ms": 60_000,
    "grpc.enable_channelz": 0,
  });
  server.addService(externalScalerDefinition(), service.handlers);
  // The add-on's chart probes the names "liveness" and "readiness".
  const names = ["", SERVICE_NAME, "liveness", "readiness"];
  new HealthImplementation(Object.fromEntries(names.map((name) => [name, "SERVING"]))).addToServer(server);

  signal.addEventListener("abort", () => {
    service.endStreams();
    const deadline = setTimeout(() => server.forceShutdown(), SHUTDOWN_GRACE_MS);
    server.tryShutdown(() => clearTimeout(deadline));
  });
  return server.createConnectionInjector(ServerCredentials.createInsecure());
}
