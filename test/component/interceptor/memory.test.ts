/** The memory budget, with a container so small that it is 8 MiB. `npm run bench -- memory` measures a real process. */
import { once } from "node:events";
import { connect as connectTls } from "node:tls";
import { releaseMemory } from "../../../shared/runtime/memory.ts";
import { afterEach, describe, expect, test } from "@jest/globals";
import { MemoryBudget } from "../../../services/interceptor/memory/budget.ts";
import { runScavenger } from "../../../services/interceptor/memory/scavenger.ts";
import { http2App, httpApp, recordingApp, tcpApp } from "./support/apps.ts";
import { issue, scratchDirectory } from "./support/certificates.ts";
import { http2Session, raw, send, sendHttp2 } from "./support/clients.ts";
import { END_HEADERS, END_STREAM, FRAME, frame, headerBlock, PREFACE } from "./support/http2-frames.ts";
import { cleanUp, onCleanup, until } from "./support/lifetime.ts";
import { type Rig, startRig } from "./support/rig.ts";

afterEach(cleanUp);

const MIB = 2 ** 20;
const H2C = { appProtocol: "kubernetes.io/h2c" };
const COOKIE = "c".repeat(120_000);

describe("the budget", () => {
  test.each([
    [1024, 384],
    [2048, 823],
    [256, 55],
    [64, 8],
  ])("of a container of %i MiB is %i MiB", (container, budget) => {
    expect(Math.round(new MemoryBudget(container * MIB).limit / MIB)).toBe(budget);
  });

  function budgetWith(users: [namespace: string, mebibytes: number, streams?: number][]) {
    const budget = new MemoryBudget(1024 * MIB);
    const evicted: number[] = [];
    const accounts = users.map(([namespace, mebibytes, streams], i) =>
      budget.open({ memoryBytes: mebibytes * MIB, streams, evict: () => void evicted.push(i) }, namespace),
    );
    return { budget, evicted, accounts };
  }

  test("admits all until three quarters are used, and then those with under half of the largest's use", () => {
    const admitted = (...sizes: number[]) => {
      const { budget } = budgetWith(sizes.map((size, i) => [`n${i}`, size]));
      return ["n0", "n1", "n2", "new"].filter((namespace) => budget.admits(namespace));
    };
    expect(admitted(200, 80, 7)).toEqual(["n0", "n1", "n2", "new"]);
    expect(admitted(200, 80, 8)).toEqual(["n1", "n2", "new"]);
    expect(admitted(200, 100, 8)).toEqual(["n2", "new"]);
  });

  test("evicts the heaviest users of the largest namespace down to nine tenths", async () => {
    const { budget, evicted, accounts } = budgetWith([
      ["small", 100],
      ["large", 20],
      ["large", 30],
      ["large", 10],
      ["large", 230, 99],
    ]);
    await Promise.resolve();
    expect([evicted, budget.used / MIB]).toEqual([[2, 1], 340]);
    for (const account of accounts) account.close();
    expect(budget.used).toBe(0);
  });

  test("has memory returned to the system once its use has halved", async () => {
    const { budget, accounts } = budgetWith([
      ["a", 60],
      ["b", 40],
    ]);
    const warnings: unknown[] = [];
    const look = async () => {
      const stop = new AbortController();
      const looking = runScavenger(
        budget,
        { warn: (entry: unknown) => warnings.push(entry) } as any,
        stop.signal,
      );
      stop.abort();
      await looking;
      return budget.peak / MIB;
    };
    expect(await look()).toBe(100);
    accounts[0]!.close();
    expect([await look(), warnings]).toEqual([40, []]);
  });
});

/** Each starts one piece of a flood at the namespace `greedy`. */
const FLOODS: Record<string, (rig: Rig) => Promise<() => unknown>> = {
  "held requests with large cookies": async (rig) => {
    rig.app("greedy/app", []);
    return () => raw(rig.port, `GET / HTTP/1.1\r\nHost: app.test\r\nCookie: ${COOKIE}\r\n\r\n`);
  },
  "the same, at an app that never answers": async (rig) => {
    rig.app("greedy/app", [await tcpApp(() => {})]);
    return () => raw(rig.port, `GET / HTTP/1.1\r\nHost: app.test\r\nCookie: ${COOKIE}\r\n\r\n`);
  },
  "the same, as streams of one connection": async (rig) => {
    rig.app(
      "greedy/app",
      [await http2App(() => {}, { maxHeaderListPairs: 1000, settings: { maxHeaderListSize: MIB } })],
      {},
      H2C,
    );
    const session = http2Session(rig.port, { maxSendHeaderBlockLength: MIB, maxSessionMemory: 100 });
    return () => sendHttp2(session, "app.test", { cookie: COOKIE.slice(0, 50_000) }).catch(() => {});
  },
  "heads of many tiny fields": async (rig) => {
    rig.app("greedy/app", []);
    return () => raw(rig.port, `GET / HTTP/1.1\r\nHost: app.test\r\n${"a:\r\n".repeat(2000)}\r\n`);
  },
  "heads that never end": async (rig) => () => raw(rig.port, `GET / HTTP/1.1\r\nCookie: ${COOKIE}`),
  "pipelined requests": async (rig) => {
    rig.app("greedy/app", []);
    return () => raw(rig.port, "GET / HTTP/1.1\r\nHost: app.test\r\n\r\n".repeat(200));
  },
  "answers whose heads never end": async (rig) => {
    rig.app("greedy/app", [await tcpApp((socket) => socket.write(`HTTP/1.1 200 OK\r\nX: ${COOKIE}`))]);
    return () => raw(rig.port, "GET / HTTP/1.1\r\nHost: app.test\r\n\r\n");
  },
  "answers that no stream reads": async (rig) => {
    rig.app("greedy/app", [await httpApp((_, response) => response.write(COOKIE + COOKIE))]);
    const session = http2Session(rig.port, { settings: { initialWindowSize: 0 } });
    return () => session.request({ ":authority": "app.test" }).on("error", () => {});
  },
  "idle HTTP/2 connections": async (rig) => () => http2Session(rig.port),
  "idle TLS connections": async (rig) => () => {
    const socket = connectTls({ port: rig.tlsPort, host: "127.0.0.1", rejectUnauthorized: false });
    onCleanup(() => socket.destroy());
    socket.on("error", () => {});
  },
};

test.each(Object.keys(FLOODS))(
  "%s stay within it, cost another tenant nothing, and give all back",
  async (name) => {
    const directory = scratchDirectory();
    issue(directory, "app.test");
    const rig = await startRig({ tls: { enabled: true, directory } }, { memoryLimit: 0 });
    const { memory, listeners } = rig.server;
    const neighbour = rig.app("modest/other", []);
    const held = send(rig.port, "other.test", { method: "POST", body: "kept" });
    await until(() => neighbour.load.held === 1);

    const more = await FLOODS[name]!(rig);
    for (let i = 0; i < 200; i++) more();
    let peak = 0;
    await until(async () => {
      peak = Math.max(peak, memory.used);
      return memory.evictions + (await rig.metric("shardgate_refusals_total", { reason: "memory_full" })) > 0;
    });
    rig.pods("modest/other", [await recordingApp()]);
    expect([(await held).status, (await send(rig.port, "other.test")).status]).toEqual([200, 200]);
    expect(Math.max(peak, memory.used)).toBeLessThanOrEqual(memory.limit);

    await cleanUp();
    await until(() => memory.used === 0 && listeners.http.connections === 0);
  },
);

test("a request beyond it gets 503 with Retry-After, and is served once there is room again", async () => {
  const rig = await startRig({}, { memoryLimit: 0 });
  const { load } = rig.app("app", []);
  const clients = [];
  while (rig.server.memory.used < rig.server.memory.limit * 0.74) {
    clients.push(
      raw(rig.port, `GET / HTTP/1.1\r\nHost: app.test\r\nCookie: ${COOKIE.slice(0, 20_000)}\r\n\r\n`),
    );
    await until(() => load.held === clients.length);
  }
  const ask = () => send(rig.port, "app.test", { headers: { cookie: COOKIE } });
  expect(await ask()).toMatchObject({ status: 503, headers: { "retry-after": "5" } });
  expect([load.held, rig.server.memory.evictions]).toEqual([clients.length, 0]);
  for (const { socket } of clients) socket.destroy();
  await until(() => load.held === 0);
  rig.pods("app", [await recordingApp()]);
  expect((await ask()).status).toBe(200);
});

test("a TLS connection counts for the buffers that a large answer has left it", async () => {
  const directory = scratchDirectory();
  issue(directory, "app.test");
  const rig = await startRig({ tls: { enabled: true, directory }, upstream: { maxIdleConnections: 0 } });
  const { memory } = rig.server;
  const answer = `HTTP/1.1 200 OK\r\nContent-Length: ${COOKIE.length}\r\n\r\n${COOKIE}`;
  const { load, stats } = rig.app("app", [await tcpApp((socket) => socket.write(answer))]);
  const socket = connectTls({ port: rig.tlsPort, host: "127.0.0.1", rejectUnauthorized: false }).resume();
  onCleanup(() => socket.destroy());
  await once(socket, "secureConnect");
  const idle = memory.used;
  socket.write("GET / HTTP/1.1\r\nHost: app.test\r\n\r\n");
  await until(() => stats.requests !== undefined && load.open === 0);
  expect(memory.used - idle).toBeGreaterThan(30_000);
});

test("an HTTP/2 body that comes a byte at a time takes little more than its bytes", async () => {
  const rig = await startRig();
  const route = rig.app("app", []);
  const stream = http2Session(rig.port).request({ ":authority": "app.test", ":method": "POST" });
  await until(() => route.held.size === 1);
  const before = rig.server.memory.used;
  for (let i = 0; i < 500; i++) await new Promise((resolve) => stream.write("x", resolve));
  const { client } = ([...route.held][0] as any).request;
  await until(() => client.readAhead === 500);
  expect(rig.server.memory.used - before).toBeLessThan(1000);
  const app = await recordingApp();
  rig.pods("app", [app]);
  await once(stream.end(), "response");
  expect(app.seen[0]!.body).toBe("x".repeat(500));
});

test.each(["half-sent heads", "HTTP/2 connections with a stream each"])(
  "a gateway's connection outlasts a flood of %s",
  async (flood) => {
    const rig = await startRig({}, { memoryLimit: 0 });
    const routes = ["one/a", "two/b", "greedy/c"].map((name) => rig.app(name, []));
    const gateway = http2Session(rig.port);
    const answers = Promise.all([sendHttp2(gateway, "a.test"), sendHttp2(gateway, "b.test")]);
    await until(() => routes[0]!.held.size + routes[1]!.held.size === 2);
    await until(() => {
      if (flood === "half-sent heads") for (let i = 0; i < 20; i++) raw(rig.port, "GET /");
      else sendHttp2(http2Session(rig.port), "c.test").catch(() => {});
      return rig.server.memory.evictions > 10;
    });
    const app = await recordingApp();
    for (const name of ["one/a", "two/b"]) rig.pods(name, [app]);
    expect(await answers).toMatchObject([{ status: 200 }, { status: 200 }]);
  },
);

test("a stream that its client resets with NO_ERROR, with its answer unread, gives its memory back", async () => {
  const rig = await startRig();
  const { memory } = rig.server;
  const { load } = rig.app("app", [
    await tcpApp((socket) => socket.write(`HTTP/1.1 200 OK\r\n\r\n${COOKIE}`)),
  ]);
  const client = raw(rig.port, PREFACE);
  await until(() => memory.used > 100_000);
  const idle = memory.used;
  const fields = [
    [":method", "GET"],
    [":scheme", "http"],
    [":authority", "app.test"],
    [":path", "/"],
  ];
  client.write(frame(FRAME.headers, END_HEADERS | END_STREAM, 1, headerBlock(fields)));
  await until(() => client.text.length > 65_535);
  client.write(frame(FRAME.reset, 0, 1, "\0\0\0\0"));
  await until(() => memory.used === idle);
  expect([load.open, client.socket.destroyed]).toEqual([0, false]);
});

test.each(["h2c", "https"])(
  "a request given up while its %s connection is starting is let go",
  async (appProtocol) => {
    const rig = await startRig();
    const route = rig.app("app", [], {}, { appProtocol });
    const client = raw(rig.port, "GET / HTTP/1.1\r\nHost: app.test\r\n\r\n");
    await until(() => route.held.size === 1);
    const request = new WeakRef([...route.held][0]!);
    const frozen = await tcpApp(() => {});
    rig.pods("app", [frozen]);
    await until(() => frozen.connections === 1);
    client.socket.destroy();
    await until(() => rig.server.listeners.http.connections === 0);
    await releaseMemory();
    expect([request.deref() === undefined, frozen.sockets.size]).toEqual([true, 1]);
  },
);
