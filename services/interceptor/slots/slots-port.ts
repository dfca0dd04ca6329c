/** Both sides of the slots port. It is plain TCP, because every claim waits for a round trip over it. */
import { connect, createServer, type Server } from "node:net";
import { encode, readMessages, type Roster } from "./slot-stream.ts";
import type { Slots, SlotsCluster } from "./slots.ts";

/** How long the first line may take, in either direction. */
const TIMEOUT_MS = 2000;

export function slotsServer(slots: Slots, cluster: SlotsCluster): Server {
  return createServer({ noDelay: true, keepAlive: true, keepAliveInitialDelay: 30_000 }, (socket) => {
    const timer = setTimeout(() => socket.destroy(), TIMEOUT_MS).unref();
    socket.on("error", () => {});
    let answered = false;
    readMessages(socket, (message) => {
      if (answered) return;
      answered = true;
      if (message.type === "read") {
        clearTimeout(timer);
        slots.serve(message.shard, message.id, socket);
      } else if (message.type === "list") {
        cluster.rosterOf(cluster.shard).then(
          (interceptors) => socket.end(encode([{ type: "roster", interceptors }])),
          () => socket.destroy(),
        );
      }
    });
  });
}

export function fetchRoster(host: string, port: number): Promise<Roster> {
  return new Promise((resolve, reject) => {
    const socket = connect({ host, port, signal: AbortSignal.timeout(TIMEOUT_MS) });
    socket.on("error", reject).on("close", () => reject(new Error(`${host} listed no interceptors`)));
    socket.write(encode([{ type: "list" }]));
    readMessages(socket, (message) => message.type === "roster" && resolve(message.interceptors));
  });
}
