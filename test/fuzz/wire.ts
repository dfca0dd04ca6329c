/** Sending bytes so that the proxy reads them in the chosen pieces. */
import assert from "node:assert/strict";
import { connect, createServer, type Socket } from "node:net";
import { setImmediate as immediate } from "node:timers/promises";
import { listen } from "../component/interceptor/support/apps.ts";
import { until } from "../component/interceptor/support/lifetime.ts";

/** After this many small pieces, the middle of a large body goes as one. */
const MAX_PIECES = 400;

export async function yieldTimes(count: number) {
  for (let i = 0; i < count; i++) await immediate();
}

export async function writeInPieces(socket: Socket, bytes: string, lengths: number[], pause = 1) {
  for (let at = 0, i = 0; at < bytes.length && socket.writable; i++) {
    const length = i === MAX_PIECES ? Math.max(1, bytes.length - at - 100) : lengths[i % lengths.length]!;
    socket.write(bytes.slice(at, (at += length)), "latin1");
    if (at < bytes.length) await yieldTimes(pause);
  }
}

/** Passes connections on to `port`, and cuts up what goes there. */
export function splittingRelay(port: number, lengths: () => number[]) {
  return listen(
    createServer({ noDelay: true }, (client) => {
      const proxy = connect({ port, host: "127.0.0.1", noDelay: true }).on("error", () => {});
      let sending = Promise.resolve();
      client.on("data", (data) => {
        const cuts = data.length > 1000 ? [Infinity] : lengths();
        sending = sending.then(() => writeInPieces(proxy, data.toString("latin1"), cuts));
      });
      client.on("close", () => proxy.destroy());
      proxy.on("close", () => client.destroy()).pipe(client);
    }),
  );
}

/** Waits for a condition. Most are met within a few iterations of the event loop, so it polls on a timer only later. */
export async function progress(condition: () => unknown, awaited: string) {
  for (let i = 0; i < 300 && !condition(); i++) await immediate();
  await until(condition).catch(() => assert.fail(`no progress: still waiting for ${awaited}`));
}
