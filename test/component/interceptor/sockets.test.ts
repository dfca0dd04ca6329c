/** What the interceptor does with its sockets: shared read buffers, shared pools, kernel buffers and file descriptors. */
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import type { IncomingMessage } from "node:http";
import { connect, createServer } from "node:net";
import type { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { afterEach, expect, test } from "@jest/globals";
import { readInto } from "../../../services/interceptor/memory/socket-handle.ts";
import { limitUnread } from "../../../services/interceptor/memory/socket-options.ts";
import { httpApp, listen, recordingApp, tcpApp } from "./support/apps.ts";
import { http2Session, open, raw, send } from "./support/clients.ts";
import { cleanUp, onCleanup, until } from "./support/lifetime.ts";
import { startRig } from "./support/rig.ts";

afterEach(cleanUp);

const KIB = 1024;
const GET = "GET / HTTP/1.1\r\nHost: app.test\r\n\r\n";

/** The output that the kernel has for each client of a port, including those whose socket the interceptor has closed. */
function unsentBytes(port: number): number[] {
  const local = `0100007F:${port.toString(16).toUpperCase().padStart(4, "0")}`;
  const rows = readFileSync("/proc/net/tcp", "utf8")
    .split("\n")
    .map((line) => line.trim().split(/ +/));
  return rows.flatMap(([, address, , , queues]) => (address === local && parseInt(queues!, 16)) || []);
}

test("this Node lets an accepted socket read into a given buffer", async () => {
  const shared = Buffer.alloc(16);
  const reads: string[] = [];
  const { port } = await listen(
    createServer((socket) =>
      readInto(socket, shared, (length) => reads.push(shared.toString("latin1", 0, length)) > 0),
    ),
  );
  raw(port, "hello");
  await until(() => reads.length > 0);
  expect(reads).toEqual(["hello"]);
});

test.each(["HTTP/1.1", "HTTP/2"])(
  "answers that wait for slow %s clients keep their own bytes",
  async (protocol) => {
    const rig = await startRig();
    const bodies = Array.from({ length: 4 }, () => randomBytes(4096 * KIB));
    rig.app("app", [await httpApp(({ url }, response) => response.end(bodies[Number(url!.slice(1))]))]);
    const session = http2Session(rig.port);
    const fetch = async (path: string): Promise<Readable> => {
      if (protocol === "HTTP/2") return session.request({ ":authority": "app.test", ":path": path });
      const [response] = await once(open(rig.port, "app.test", { path }).end(), "response");
      return response as IncomingMessage;
    };
    const answers = await Promise.all(bodies.map((_, i) => fetch(`/${i}`)));
    for (const [i, answer] of answers.entries()) expect((await buffer(answer)).equals(bodies[i]!)).toBe(true);
  },
);

test("a namespace's routes to one pod share a connection until the last is gone, and other namespaces have their own", async () => {
  const rig = await startRig();
  const app = await recordingApp();
  const first = rig.app("app", [app]);
  const second = rig.route("alias", { target: { service: "app", port: 80 } });
  rig.app("other/stranger", [app]);
  const connectionsAfter = async (host: string) => (await send(rig.port, host), app.connections);

  expect([await connectionsAfter("app.test"), await connectionsAfter("alias.test")]).toEqual([1, 1]);
  expect(await connectionsAfter("stranger.test")).toBe(2);
  rig.server.router.removeRoute(first.object.key);
  expect(await connectionsAfter("alias.test")).toBe(2);
  rig.server.router.removeRoute(second.object.key);
  await until(() => app.sockets.size === 1);
});

test("what the kernel keeps for a client that does not read is limited, and all is given back", async () => {
  const rig = await startRig();
  const { memory } = rig.server;
  const answer = `HTTP/1.1 200 OK\r\nContent-Length: ${8192 * KIB}\r\n\r\n${"x".repeat(8192 * KIB)}`;
  const { load } = rig.app("app", [await tcpApp((socket) => socket.write(answer))]);
  const client = raw(rig.port, GET);
  client.socket.pause();
  await until(() => (unsentBytes(rig.port)[0] ?? 0) > 0 && memory.used > 100 * KIB);
  expect(unsentBytes(rig.port)[0]).toBeLessThan(256 * KIB);
  client.socket.resume();
  await until(() => load.open === 0 && memory.used < 32 * KIB);
});

test("answers that have left the process and that no client reads are evicted from the kernel", async () => {
  const rig = await startRig({}, { memoryLimit: 0 });
  const { memory } = rig.server;
  const app = await httpApp((_, response) => response.end("x".repeat(120 * KIB)));
  const { load, stats } = rig.app("app", [app]);
  const finished = () =>
    [...(stats.requests?.values() ?? [])].reduce((sum, { durations }) => sum + durations.count, 0);
  // Without the kernel's share, the budget would have room for 800 of these connections.
  for (let clients = 1; memory.evictions === 0; clients++) {
    expect(clients).toBeLessThan(600);
    // The client reads one byte, and its own kernel takes only a part of the rest.
    const onread = { buffer: Buffer.alloc(1), callback: () => false };
    const socket = connect({ host: "127.0.0.1", port: rig.port, onread }).on("error", () => {});
    onCleanup(() => socket.destroy());
    await once(socket, "connect");
    limitUnread(socket, 64 * KIB);
    socket.write(GET);
    await until(() => finished() === clients && load.open === 0);
  }
  await until(() => rig.server.listeners.http.connections >= unsentBytes(rig.port).length);
  expect(unsentBytes(rig.port).reduce((sum, bytes) => sum + bytes)).toBeLessThan(2.5 * memory.limit);
});

test.each([
  ["silent connections", ""],
  ["requests to an app that never answers", GET],
])("%s cannot take another namespace's file descriptors", async (_flood, bytes) => {
  const rig = await startRig();
  const { memory } = rig.server;
  memory.socketLimit = 100;
  rig.app("greedy/app", [await tcpApp(() => {})]);
  const neighbour = rig.app("modest/other", []);
  const held = send(rig.port, "other.test");
  await until(() => neighbour.load.held === 1);

  let turnedAway = 0;
  for (let i = 0; i < 200; i++) {
    const { socket } = raw(rig.port, bytes);
    socket.on("data", () => socket.destroy()).on("close", () => turnedAway++);
  }
  await until(() => turnedAway >= 100);
  expect(memory.sockets).toBeLessThanOrEqual(100);
  rig.pods("modest/other", [await recordingApp()]);
  expect([(await held).status, (await send(rig.port, "other.test")).status]).toEqual([200, 200]);
  await cleanUp();
  await until(() => memory.sockets === 0);
});
