import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import type { ConnectionInjector } from "@grpc/grpc-js";
import type { KedaService } from "./service.ts";

/**
 * Listens for KEDA until `signal` aborts, and resolves with the bound port. Most shards never get a call, so the gRPC
 * library is loaded only with the first connection. Without `host`, it listens on all addresses.
 */
export async function serveKeda(
  service: KedaService,
  address: { port: number; host?: string },
  signal: AbortSignal,
): Promise<number> {
  let loading: Promise<ConnectionInjector> | undefined;
  const server = createServer({ pauseOnConnect: true, noDelay: true }, (socket) => {
    socket.on("error", () => undefined);
    loading ??= import("./grpc.ts").then(({ grpcServer }) => grpcServer(service, signal));
    // The HTTP/2 server would never read from a socket that stays paused.
    void loading.then((grpc) =>
      signal.aborted || socket.destroyed ? socket.destroy() : grpc.injectConnection(socket.resume()),
    );
  });
  await once(server.listen({ ...address, signal }), "listening");
  return (server.address() as AddressInfo).port;
}
