import { once } from "node:events";
import { Agent } from "node:http";
import { setTimeout } from "node:timers/promises";
import { afterEach, describe, expect, test } from "@jest/globals";
import { closedPort, httpApp, recordingApp, tcpApp } from "./support/apps.ts";
import { raw, send } from "./support/clients.ts";
import { cleanUp, until } from "./support/lifetime.ts";
import { startRig } from "./support/rig.ts";

afterEach(cleanUp);

const OK = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";
const POST = { method: "POST", body: "order" };

describe("choosing a pod", () => {
  test("the less busy of two gets the request", async () => {
    const rig = await startRig();
    let stuck = 0;
    const [busy, free] = [await httpApp(() => stuck++), await recordingApp("free")];
    rig.app("app", [busy]);
    raw(rig.port, "GET / HTTP/1.1\r\nHost: app.test\r\n\r\n");
    await until(() => stuck === 1);
    rig.pods("app", [busy, free]);
    for (let i = 0; i < 20; i++) expect((await send(rig.port, "app.test")).body).toBe("free");
  });

  test("an IPv6 endpoint is reached", async () => {
    const rig = await startRig();
    rig.app("app", [await recordingApp("six", { host: "::1" })]);
    expect((await send(rig.port, "app.test")).body).toBe("six");
  });

  test("in Service-address mode a request waits for a pod and then goes to the cluster IP", async () => {
    const rig = await startRig({ upstream: { address: "service" } });
    const [pod, { port }] = [await recordingApp("pod"), await recordingApp("service")];
    rig.service("app", { port }, { clusterIP: "127.0.0.1" });
    const { load } = rig.route("app", { target: { service: "app", port } });
    const answer = send(rig.port, "app.test");
    await until(() => load.held === 1);
    rig.pods("app", [pod]);
    expect((await answer).body).toBe("service");
  });
});

describe("a failed connect", () => {
  test("moves even a POST to another pod", async () => {
    const rig = await startRig();
    const app = await recordingApp();
    rig.app("app", [await closedPort(), app]);
    for (let i = 0; i < 20; i++) await send(rig.port, "app.test", POST);
    expect(app.seen.map(({ body }) => body)).toEqual(Array(20).fill("order"));
  });

  test("is retried until the only pod listens, without waiting for the connect timeout", async () => {
    const rig = await startRig({ timeouts: { connect: "1h", readiness: "1ms" } });
    const address = await closedPort();
    const { load } = rig.app("app", [address]);
    const answer = send(rig.port, "app.test", POST);
    await until(() => load.held === 1);
    rig.app("clock", [address], { timeouts: { request: "500ms" } });
    expect((await send(rig.port, "clock.test")).status).toBe(504);
    await recordingApp("late", address);
    expect(await answer).toMatchObject({ body: "late", headers: { "x-keda-http-cold-start": "false" } });
  });

  test("is a 504 in the end, and the pod is used again once it listens", async () => {
    const rig = await startRig({ timeouts: { connectRetry: "400ms" } });
    const address = await closedPort();
    rig.app("app", [address]);
    expect((await send(rig.port, "app.test")).status).toBe(504);
    expect(await rig.metric("shardgate_refusals_total", { reason: "connect_timeout" })).toBe(1);
    await recordingApp("back", address);
    await until(async () => (await send(rig.port, "app.test")).body === "back");
  });
});

describe("a keep-alive connection that the app closes", () => {
  /** Answers each connection's first request, and closes on reading its second. */
  async function forgetfulApp(close: "destroy" | "resetAndDestroy") {
    const requests: string[] = [];
    const used = new WeakSet();
    const app = await tcpApp((socket, text) => {
      requests.push(text.split(" ")[0]!);
      if (used.has(socket)) socket[close]();
      else socket.write(OK);
      used.add(socket);
    });
    const rig = await startRig();
    rig.app("app", [app]);
    await send(rig.port, "app.test");
    return { rig, requests };
  }

  test.each(["destroy", "resetAndDestroy"] as const)("(%s) costs a GET nothing", async (close) => {
    const { rig, requests } = await forgetfulApp(close);
    expect((await send(rig.port, "app.test")).status).toBe(200);
    expect(requests).toEqual(["GET", "GET", "GET"]);
  });

  test.each(["destroy", "resetAndDestroy"] as const)(
    "(%s) after reading a POST does not get it twice",
    async (close) => {
      const { rig, requests } = await forgetfulApp(close);
      await send(rig.port, "app.test", POST);
      expect(requests).toEqual(["GET", "POST"]);
    },
  );

  test("just before a POST is sent gets the POST on a new connection", async () => {
    const rig = await startRig();
    const app = await recordingApp();
    rig.app("app", [app]);
    await send(rig.port, "app.test");
    // The app closes its connection while the request is being routed, so the proxy cannot notice before it writes.
    const { router } = rig.server;
    const find = router.find.bind(router);
    router.find = (location) => {
      for (const socket of app.sockets) socket.destroy();
      return find(location);
    };
    expect((await send(rig.port, "app.test", POST)).status).toBe(200);
    expect(app.seen.map(({ body }) => body)).toEqual(["", "order"]);
  });

  test("is closed by us first if the app names its timeout", async () => {
    const rig = await startRig({ upstream: { idleTimeout: "1h" } });
    const app = await tcpApp((socket) => socket.write(OK.replace("OK", "OK\r\nKeep-Alive: timeout=1")));
    rig.app("app", [app]);
    expect((await send(rig.port, "app.test")).status).toBe(200);
    await until(() => app.sockets.size === 0);
  });
});

test("a Service that leads back to the proxy ends in 508", async () => {
  const rig = await startRig();
  const { load } = rig.app("app", [{ port: rig.port }]);
  expect((await send(rig.port, "app.test")).status).toBe(508);
  expect([await rig.metric("interceptor_request_count_total", { code: 508 }), load.open]).toEqual([65, 0]);
});

test("a rolling update under load fails no request", async () => {
  const rig = await startRig();
  const startPod = () =>
    httpApp((request, response) =>
      request.resume().on("end", () => void setTimeout(2).then(() => response.end())),
    );
  const pods = [await startPod(), await startPod()];
  rig.app("app", pods);
  const agent = new Agent({ keepAlive: true });
  const statuses: unknown[] = [];
  let rolling = true;
  const load = Array.from({ length: 16 }, async (_, i) => {
    while (rolling)
      statuses.push((await send(rig.port, "app.test", { agent, ...(i % 2 ? POST : {}) })).status);
  });
  for (let step = 1; step <= 8; step++) {
    await until(() => statuses.length > step * 100);
    pods.push(await startPod());
    const old = pods.shift()!;
    rig.pods("app", [...pods, { ...old, conditions: { ready: false, terminating: true } }]);
    await until(() => old.sockets.size === 0);
    await once(old.server.close(), "close");
  }
  rolling = false;
  await Promise.all(load);
  expect(new Set(statuses)).toEqual(new Set([200]));
});
