/** Requests and connections that do not count as use of their app. */
import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import type { ServerHttp2Stream } from "node:http2";
import { afterEach, describe, expect, jest, test } from "@jest/globals";
import { WebSocket, WebSocketServer } from "ws";
import { http2App, httpApp, recordingApp } from "./support/apps.ts";
import { http2Session, open, send } from "./support/clients.ts";
import { stopClock } from "./support/clock.ts";
import { cleanUp, onCleanup, until } from "./support/lifetime.ts";
import { type Pod, startRig } from "./support/rig.ts";
import { startShard } from "./support/shard.ts";

afterEach(cleanUp);

const IDLE_AFTER = { "shardgate.dev/idle-connection-after": "10s" };

async function startApp(pods: Pod[], annotations: object, values = {}, servicePort = {}) {
  const rig = await startRig(values);
  rig.app("app", pods, {}, servicePort);
  return { ...rig, load: rig.route("app", {}, annotations).load };
}

describe("an ignored request", () => {
  test.each([
    ["user-agents", "uptimerobot", { headers: { "user-agent": "UptimeRobot/2.0" } }],
    ["paths", "/health", { path: "/health/db" }],
    ["cidrs", "192.0.2.0/24", { headers: { "x-forwarded-for": "192.0.2.7" } }],
  ])(
    "by %s gets 503 while the app is down, is forwarded while it is up, and never counts",
    async (by, value, request) => {
      const rig = await startApp([], { [`shardgate.dev/ignore-${by}`]: value });
      expect(await send(rig.port, "app.test", request)).toMatchObject({
        status: 503,
        headers: { "retry-after": "5" },
      });
      expect(await rig.metric("shardgate_refusals_total", { reason: "ignored" })).toBe(1);
      rig.pods("app", [await recordingApp()]);
      expect((await send(rig.port, "app.test", request)).body).toBe("app");
      expect([rig.load.used, rig.load.allOpen, rig.logs]).toEqual([false, 0, []]);
      await send(rig.port, "app.test");
      expect(rig.load.used).toBe(true);
    },
  );

  test("follows the shard's default until the object opts out", async () => {
    const rig = await startApp([await recordingApp()], {}, { use: { ignorePaths: ["/health"] } });
    await send(rig.port, "app.test", { path: "/health" });
    expect(rig.load.used).toBe(false);
    rig.route("app", {}, { "shardgate.dev/ignore-paths": "none" });
    await send(rig.port, "app.test", { path: "/health" });
    expect(rig.load.used).toBe(true);
  });

  test("gets 503 while the app's Environment lacks what it needs", async () => {
    const shard = await startShard();
    await shard.object("web", { annotations: { "shardgate.dev/ignore-paths": "/health" } });
    shard.environment({ state: "Waking" });
    expect(await shard.ask("web.test", { path: "/health" })).toBe(503);
  });

  test("does not wait for the scaler's decision about an idle app", async () => {
    const rig = await startApp([await recordingApp()], { "shardgate.dev/ignore-paths": "/health" });
    stopClock();
    rig.server.router.routes.get("InterceptorRoute/shop/app")!.setIdle(true);
    expect((await send(rig.port, "app.test", { path: "/health" })).body).toBe("app");
  });

  test("on a front port is known by its caller's address, and not by what that claims", async () => {
    const rig = await startApp([await recordingApp()], { "shardgate.dev/ignore-cidrs": "192.0.2.0/24" });
    const port = await rig.server.addListener(rig.server.router).listen(0, "127.0.0.1");
    await send(port, "app.test", { headers: { "x-forwarded-for": "192.0.2.7" } });
    expect(rig.load.used).toBe(true);
    rig.route("app", {}, { "shardgate.dev/ignore-cidrs": "127.0.0.1" });
    rig.pods("app", []);
    expect((await send(port, "app.test", { headers: { "x-forwarded-for": "192.0.2.7" } })).status).toBe(503);
  });
});

describe("a silent connection", () => {
  async function openWebSocket(annotations: object, values = {}) {
    const app = await httpApp(() => {});
    const accepted = once(new WebSocketServer({ server: app.server }), "connection");
    const rig = await startApp([app], annotations, values);
    stopClock();
    const client = new WebSocket(`ws://127.0.0.1:${rig.port}`, { headers: { host: "app.test" } });
    onCleanup(() => client.terminate());
    await once(client, "open");
    const [server] = (await accepted) as [WebSocket];
    return { ...rig, client, server };
  }

  test("stops counting, in spite of pings, and counts again with each side's messages", async () => {
    const { load, client, server } = await openWebSocket(IDLE_AFTER);
    for (const [from, to] of [
      [client, server],
      [server, client],
    ] as const) {
      jest.advanceTimersByTime(9999);
      from.ping("are you there");
      await once(from, "pong");
      expect(load.open).toBe(1);
      jest.advanceTimersByTime(1);
      expect([load.open, load.allOpen]).toEqual([0, 1]);
      from.send("x".repeat(200_000));
      expect(String((await once(to, "message"))[0])).toHaveLength(200_000);
      expect([load.open, load.allOpen]).toEqual([1, 1]);
    }
    jest.advanceTimersByTime(15_000);
    client.close();
    await until(() => load.allOpen === 0);
    expect([load.open, load.idleMs]).toEqual([0, 5000]);
  });

  test.each([
    [{}, {}, 1],
    [{}, { idleConnectionAfter: "1m" }, 0],
    [{ "shardgate.dev/idle-connection-after": "0s" }, { idleConnectionAfter: "1m" }, 1],
  ])("with the annotations %j and the defaults %j counts as %d", async (annotations, use, count) => {
    const { load } = await openWebSocket(annotations, { use });
    jest.advanceTimersByTime(60_000);
    expect(load.open).toBe(count);
  });

  test("of server-sent events counts while it is held or unanswered, and then only for its events", async () => {
    let stream: ServerResponse | undefined;
    const app = await httpApp((_request, response) => (stream = response));
    const rig = await startApp([], IDLE_AFTER);
    stopClock();
    const answered = once(open(rig.port, "app.test").end(), "response");
    await until(() => rig.load.held === 1);
    jest.advanceTimersByTime(20_000);
    rig.pods("app", [app]);
    await until(() => stream);
    jest.advanceTimersByTime(20_000);
    expect(rig.load.open).toBe(1);

    stream!.writeHead(200, { "content-type": "text/event-stream; charset=utf-8" }).flushHeaders();
    const [response] = (await answered) as [IncomingMessage];
    response.on("error", () => {});
    jest.advanceTimersByTime(10_000);
    for (const [text, count] of [
      [": keep-alive\n\n", 0],
      ["data: news\n\n", 1],
    ] as const) {
      stream!.write(text);
      await once(response, "data");
      expect(rig.load.open).toBe(count);
    }
    stream!.end();
    await until(() => rig.load.allOpen === 0);
    jest.advanceTimersByTime(10_000);
    expect([rig.load.open, rig.load.allOpen]).toEqual([0, 0]);
  });

  test("over HTTP/2 counts again for data in either direction", async () => {
    let server!: ServerHttp2Stream;
    const app = await http2App((stream) => (server = stream).respond());
    // A longer jump of the clock would make the watchdog take the sessions for dead.
    const annotations = { "shardgate.dev/idle-connection-after": "200ms" };
    const { port, load } = await startApp([app], annotations, {}, { appProtocol: "h2c" });
    stopClock();
    const client = http2Session(port).request({ ":authority": "app.test", ":method": "POST" });
    await once(
      client.on("error", () => {}),
      "response",
    );
    for (const [from, to] of [
      [client, server],
      [server, client],
    ] as const) {
      jest.advanceTimersByTime(200);
      expect(load.open).toBe(0);
      from.write("message");
      await once(to, "data");
      expect(load.open).toBe(1);
    }
  });
});
