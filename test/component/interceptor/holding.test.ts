import { once } from "node:events";
import { Agent } from "node:http";
import { text } from "node:stream/consumers";
import { afterEach, describe, expect, jest, test } from "@jest/globals";
import { parseRoute } from "../../../shared/api/parse-route.ts";
import { httpApp, recordingApp } from "./support/apps.ts";
import { http2Session, open, raw, send, sendHttp2 } from "./support/clients.ts";
import { stopClock } from "./support/clock.ts";
import { cleanUp, until } from "./support/lifetime.ts";
import { startRig } from "./support/rig.ts";

afterEach(cleanUp);

const COLD = "x-keda-http-cold-start";
const get = (host: string) => `GET / HTTP/1.1\r\nHost: ${host}\r\n\r\n`;
const upload = (host: string, length: number) =>
  `POST / HTTP/1.1\r\nHost: ${host}\r\nContent-Length: ${length}\r\n\r\n`;

describe("a cold app", () => {
  test("gets its held requests in order of arrival, marked as a cold start", async () => {
    const rig = await startRig();
    const { load } = rig.app("app", []);
    const answers = [];
    for (let i = 0; i < 20; i++) {
      answers.push(send(rig.port, "app.test", { method: "POST", body: `${i}` }));
      await until(() => load.held === i + 1);
    }
    expect(await rig.metric("shardgate_held_requests", { route_name: "app" })).toBe(20);
    const app = await recordingApp();
    rig.pods("app", [app]);
    expect(new Set((await Promise.all(answers)).map(({ headers }) => headers[COLD]))).toEqual(
      new Set(["true"]),
    );
    expect(app.seen.map(({ body }) => Number(body))).toEqual([...answers.keys()]);
    expect((await send(rig.port, "app.test")).headers[COLD]).toBe("false");
    expect([load.open, load.held]).toEqual([0, 0]);
    expect(await rig.metric("shardgate_cold_start_duration_seconds_count")).toBe(20);
  });

  test("includes one whose last pod is terminating or unready, and one whose Service is yet to come", async () => {
    const rig = await startRig();
    const [old, unready, fresh] = await Promise.all([recordingApp(), recordingApp(), recordingApp("fresh")]);
    const routes = [
      rig.app("a", [
        { ...old, conditions: { ready: true, terminating: true } },
        { ...unready, conditions: { ready: false } },
      ]),
      rig.route("b"),
    ];
    const answers = Promise.all([send(rig.port, "a.test"), send(rig.port, "b.test")]);
    await until(() => routes.every(({ load }) => load.held === 1));
    rig.pods("a", [fresh]);
    rig.pods("b", [fresh]);
    rig.service("b");
    expect((await answers).map(({ body }) => body)).toEqual(["fresh", "fresh"]);
  });

  test("held requests follow an edit of the target, and get 404 when the route goes", async () => {
    const rig = await startRig();
    rig.app("other", [await recordingApp("other")]);
    const [edited, deleted] = [rig.app("a", []), rig.app("b", [])];
    const answers = Promise.all([send(rig.port, "a.test"), send(rig.port, "b.test")]);
    await until(() => edited.load.held + deleted.load.held === 2);
    rig.route("a", { target: { service: "other", portName: "web" } });
    rig.server.router.removeRoute(deleted.object.key);
    expect(await answers).toMatchObject([{ body: "other" }, { status: 404 }]);
  });

  test("a large held body stays in the socket, and arrives whole with an intact answer", async () => {
    const rig = await startRig();
    rig.app("app", []);
    const length = 32 << 20;
    const client = raw(rig.port, upload("app.test", length) + "x".repeat(length));
    // The proxy sends this first byte to check on a client from which it has not read for a while.
    await client.sees("H");
    expect(client.socket.writableLength).toBeGreaterThan(0);
    rig.pods("app", [
      await httpApp(async (request, response) => response.end(`<${(await text(request)).length}>`)),
    ]);
    await client.sees(`<${length}>`);
    expect(client.text).toMatch(/^HTTP\/1.1 200 OK\r\n/);
  });

  test("clients that give up free their slots, however much of their body is unread", async () => {
    const rig = await startRig();
    const routes = [rig.app("cold", []), rig.app("slow", [await httpApp(() => {})])];
    const clients = ["cold.test", "slow.test"].flatMap((host) =>
      [10, 200_000, 32 << 20].map((length) => raw(rig.port, upload(host, length) + "x".repeat(length))),
    );
    await until(() => routes.every(({ load }) => load.open === 3));
    for (const { socket } of clients) socket.destroy();
    await until(
      () => routes.every(({ load }) => load.open === 0) && rig.server.listeners.http.connections === 0,
    );
    expect(await rig.metric("interceptor_request_count_total", { code: 499 })).toBe(6);
  });
});

describe("timeouts", () => {
  test.each([
    ["readiness", "readiness_timeout", false],
    ["request", "request_timeout", false],
    ["request", "request_timeout", true],
    ["responseHeader", "response_header_timeout", true],
  ])(
    "%s gives 504 (%s, warm: %s), from the route or the settings, and 0s turns it off",
    async (name, reason, warm) => {
      const waiting: any[] = [];
      const app = await httpApp(
        ({ headers }, response) => headers.host === "off.test" && waiting.push(response),
      );
      const pods = warm ? [app] : [];
      const rig = await startRig({ timeouts: { [name]: "100ms" } });
      const { load } = rig.app("off", pods, { timeouts: { [name]: "0s" } });
      const patient = send(rig.port, "off.test");
      await until(() => load.open === 1);
      rig.app("inherits", pods);
      rig.app("own", pods, { timeouts: { [name]: "20ms" } });
      const answers = await Promise.all([send(rig.port, "inherits.test"), send(rig.port, "own.test")]);
      expect(answers).toMatchObject([{ status: 504 }, { status: 504 }]);
      expect(await rig.metric("shardgate_refusals_total", { reason })).toBe(2);
      rig.pods("off", [app]);
      await until(() => waiting.length > 0);
      for (const response of waiting) response.end();
      expect((await patient).status).toBe(200);
    },
  );

  test("0s on an HTTPScaledObject leaves the shard's settings in force", () => {
    const { route } = parseRoute({
      kind: "HTTPScaledObject",
      metadata: { name: "app", namespace: "shop" },
      spec: {
        hosts: ["app.test"],
        scaleTargetRef: { name: "app", service: "app", port: 80 },
        timeouts: { conditionWait: "0s", responseHeader: "0s" },
      },
    });
    expect(route?.timeouts).toEqual({});
  });

  test("the response-header timeout covers neither the cold start nor the body, and the request timeout does", async () => {
    const rig = await startRig();
    const responses: any[] = [];
    const app = await httpApp((_, response) => responses.push(response) && response.write("start "));
    const { load } = rig.app("header", [], { timeouts: { responseHeader: "400ms" } });
    rig.app("whole", [app], { timeouts: { request: "450ms" } });
    stopClock();
    const [header, whole] = [raw(rig.port, get("header.test")), raw(rig.port, get("whole.test"))];
    await until(() => load.held === 1);
    await whole.sees("start ");
    jest.advanceTimersByTime(450);
    await until(() => whole.socket.destroyed);
    expect(whole.text).toMatch(/start \r\n$/);
    rig.pods("header", [app]);
    await header.sees("start ");
    jest.advanceTimersByTime(450);
    responses[1].end("finish");
    await header.sees("finish\r\n0\r\n\r\n");
    expect(header.text).toMatch(/^HTTP\/1.1 200 OK/);
  });

  test("after the readiness timeout the fallback answers, in its own protocol and unmarked", async () => {
    const rig = await startRig();
    const fallback = await recordingApp("fallback");
    rig.app("spare", [fallback]);
    rig.service("outside", { port: fallback.port }, { type: "ExternalName", externalName: "127.0.0.1" });
    const timeouts = { readiness: "20ms" };
    const h2c = { appProtocol: "kubernetes.io/h2c" };
    rig.app(
      "a",
      [],
      { timeouts, coldStart: { fallback: { service: { name: "spare", portName: "web" } } } },
      h2c,
    );
    rig.app("b", [], {
      timeouts,
      coldStart: { fallback: { service: { name: "outside", port: fallback.port } } },
    });
    for (const host of ["a.test", "b.test"]) {
      const { body, headers } = await send(rig.port, host, { method: "POST", body: "kept" });
      expect([body, headers[COLD], fallback.seen.at(-1)?.body]).toEqual(["fallback", undefined, "kept"]);
    }
  });
});

describe("caps", () => {
  test("per route, namespace and process give 503 with Retry-After, and room comes back", async () => {
    const rig = await startRig({ holding: { maxPerRoute: 2, maxPerNamespace: 3, maxTotal: 4 } });
    const routes = [
      rig.app("one/a", []),
      rig.app("one/b", []),
      rig.app("two/c", [], { coldStart: { maxPendingRequests: 9 } }),
    ];
    const held = () => routes.reduce((sum, { load }) => sum + load.held, 0);
    const clients = [];
    for (const [host, count, reason] of [
      ["a.test", 2, "route_full"],
      ["b.test", 1, "namespace_full"],
      ["c.test", 1, "interceptor_full"],
    ] as const) {
      for (let i = 0; i < count; i++) clients.push(raw(rig.port, get(host)));
      await until(() => held() === clients.length);
      expect(await send(rig.port, host)).toMatchObject({ status: 503, headers: { "retry-after": "5" } });
      expect(await rig.metric("shardgate_refusals_total", { reason })).toBe(1);
    }
    for (const { socket } of clients) socket.destroy();
    await until(() => held() === 0);
    for (let i = 0; i < 3; i++) raw(rig.port, get("c.test"));
    await until(() => held() === 3);
  });

  test("uploads cannot take more than their namespace's share of memory", async () => {
    const rig = await startRig({ holding: { maxBodyBytes: 5 * 250_000 } });
    const [one, two] = [rig.app("one/a", []), rig.app("two/b", [])];
    raw(rig.port, upload("a.test", 1 << 30));
    await until(() => one.load.held === 1);
    await raw(rig.port, upload("a.test", 1 << 30)).sees("503");
    raw(rig.port, upload("a.test", 100));
    raw(rig.port, upload("b.test", 1 << 30));
    await until(() => one.load.held === 2 && two.load.held === 1);
    expect(await rig.metric("shardgate_refusals_total")).toBe(1);
  });

  test.each(["1.1", "2"])(
    "500 small bodies of unknown length are all held, over HTTP/%s",
    async (version) => {
      const rig = await startRig();
      const [app, neighbour] = [rig.app("app", []), rig.app("neighbour", [])];
      const session = http2Session(rig.port);
      // Every head comes before any body, when nothing is known of their sizes.
      const uploads = Array.from({ length: 500 }, () => {
        if (version === "2") return session.request({ ":authority": "app.test", ":method": "POST" });
        const request = open(rig.port, "app.test", { method: "POST" });
        request.flushHeaders();
        return request;
      });
      const answers = Promise.all(uploads.map((upload) => once(upload, "response")));
      await until(() => app.load.held === 500);
      for (const upload of uploads) upload.end("7 bytes");
      const other = send(rig.port, "neighbour.test", { method: "POST", body: "7 bytes" });
      await until(() => neighbour.load.held === 1);
      const pod = await recordingApp();
      rig.pods("app", [pod]);
      rig.pods("neighbour", [pod]);
      await Promise.all([answers, other]);
      expect(pod.seen.map(({ body }) => body)).toEqual(Array(501).fill("7 bytes"));
    },
  );

  test.each(["1.1", "2"])(
    "a body of unknown length gets 503 once it outgrows the cap, over HTTP/%s",
    async (version) => {
      const rig = await startRig({ holding: { maxBodyBytes: 5 * 10_000 } });
      const { load } = rig.app("app", []);
      const start = () =>
        version === "2"
          ? http2Session(rig.port).request({ ":authority": "app.test", ":method": "POST" })
          : open(rig.port, "app.test", { method: "POST" });
      for (let round = 1; round <= 2; round++) {
        const upload = start().on("error", () => {});
        upload.write("x".repeat(9000));
        await until(() => load.held === 1);
        upload.write("x".repeat(2000));
        const [answer] = await once(upload, "response");
        expect(answer[":status"] ?? answer.statusCode).toBe(503);
        expect(await rig.metric("shardgate_refusals_total", { reason: "namespace_full" })).toBe(round);
      }
    },
  );

  test("of 20,000 requests to an app that never gets ready 1,000 are held, and another tenant is served", async () => {
    const rig = await startRig();
    const { load } = rig.app("one/dead", []);
    rig.app("two/well", [await recordingApp()]);
    rig.app("two/waking", []);
    const session = http2Session(rig.port);
    for (let i = 0; i < 1000; i++) sendHttp2(session, "dead.test").catch(() => {});
    await until(() => load.held === 1000);

    const waking = send(rig.port, "waking.test");
    const flood = Array.from({ length: 19 }, () => raw(rig.port, get("dead.test").repeat(1000)));
    const agent = new Agent({ keepAlive: true });
    const answers = await Promise.all(
      Array.from({ length: 50 }, () => send(rig.port, "well.test", { agent })),
    );
    rig.pods("two/waking", [await recordingApp()]);
    expect(new Set([...answers, await waking].map(({ status }) => status))).toEqual(new Set([200]));
    await until(() => flood.every((client) => client.text.split("HTTP/1.1 503").length === 1001));
    expect(load.held).toBe(1000);
  });
});
