/** Requests for an app that gets no pod however long they wait. */
import { afterEach, describe, expect, jest, test } from "@jest/globals";
import { closedPort, recordingApp } from "./support/apps.ts";
import { send } from "./support/clients.ts";
import { stopClock } from "./support/clock.ts";
import { cleanUp, until } from "./support/lifetime.ts";
import { type Rig, startRig } from "./support/rig.ts";
import { startShard } from "./support/shard.ts";

afterEach(cleanUp);

const COLD = "x-keda-http-cold-start";
const FALLBACK = { fallback: { service: { name: "spare", port: 80 } } };
const PLACEHOLDER = { placeholder: { response: { body: "placeholder" } } };
const UNREADY = { port: 1, conditions: { ready: false } };

const heldBy = (rig: Rig) => rig.server.router.routes.values().reduce((sum, { load }) => sum + load.held, 0);
const holds = (rig: Rig, count: number) => until(() => heldBy(rig) === count);

describe("a request that has fallen back", () => {
  test.each([
    ["has no pod", async () => []],
    ["refuses connections", async () => [await closedPort()]],
  ])("returns to its app if that gets ready while the fallback %s", async (_, pods) => {
    const rig = await startRig();
    rig.app("spare", await pods());
    rig.app("app", [], { timeouts: { readiness: "1s" }, coldStart: FALLBACK });
    stopClock();
    const answer = send(rig.port, "app.test", { method: "POST", body: "kept" });
    await holds(rig, 1);
    jest.advanceTimersByTime(1000);
    await holds(rig, 1);
    const app = await recordingApp();
    rig.pods("app", [app]);
    expect(heldBy(rig)).toBe(0);
    expect(await answer).toMatchObject({ body: "app", headers: { [COLD]: "true" } });
    expect(app.seen[0]?.body).toBe("kept");
  });
});

describe("an app that the scaler reports on", () => {
  async function startApp(options: object = {}) {
    const shard = await startShard();
    const report = (reason?: string, more: object = {}) =>
      shard.object("app", {
        pods: [],
        ...options,
        ...more,
        status: { conditions: reason ? [{ type: "BackendReady", reason }] : [] },
      });
    await report();
    return { shard, report };
  }

  test("answers 503 to held and new requests while it is paused at zero", async () => {
    const { shard, report } = await startApp();
    stopClock();
    const held = send(shard.port, "app.test");
    await holds(shard, 1);
    await report("PausedAtZero");
    for (const answer of [await held, await send(shard.port, "app.test")])
      expect(answer).toMatchObject({
        status: 503,
        headers: { "retry-after": "5" },
        body: expect.stringContaining("paused"),
      });
    expect(await shard.metric("shardgate_refusals_total", { reason: "paused" })).toBe(2);
    await report();
    const answer = shard.ask("app.test");
    await holds(shard, 1);
    shard.pods("app", [await recordingApp()]);
    expect(await answer).toBe("app");
  });

  test.each([
    ["PausedAtZero", 503],
    ["SelectorMismatch", 500],
  ])("as %s is served for as long as it has a ready pod", async (reason, status) => {
    const { shard, report } = await startApp({ pods: undefined });
    await report(reason);
    expect(await shard.ask("app.test")).toBe("app");
    shard.pods("app", []);
    expect(await shard.ask("app.test")).toBe(status);
  });

  test.each(["StartFailed", "SlowStart", "constructor"])("as %s is waited for", async (reason) => {
    const { shard, report } = await startApp();
    await report(reason);
    const answer = shard.ask("app.test");
    await holds(shard, 1);
    shard.pods("app", [await recordingApp()]);
    expect(await answer).toBe("app");
  });

  test.each([
    ["a placeholder", PLACEHOLDER, "placeholder"],
    [
      "a placeholder for overflow",
      { ...PLACEHOLDER, overflow: "Placeholder", maxPendingRequests: 9 },
      "placeholder",
    ],
    ["a fallback", FALLBACK, "spare"],
    ["both", { ...PLACEHOLDER, ...FALLBACK }, "placeholder"],
    ["a fallback without pods", { fallback: { service: { name: "app", port: 80 } } }, "paused"],
  ])("as paused answers with %s, without a wait", async (_, coldStart, text) => {
    const { shard, report } = await startApp({ spec: { coldStart } });
    await shard.object("spare");
    await report("PausedAtZero");
    stopClock();
    expect((await send(shard.port, "app.test")).body).toContain(text);
  });
});

test("an ExternalName Service is served, with the client's Host and on a port that it need not list", async () => {
  const rig = await startRig();
  const app = await recordingApp();
  rig.service("app", {}, { type: "ExternalName", externalName: "127.0.0.1", ports: undefined });
  rig.route("app", { target: { service: "app", port: app.port } });
  expect(await send(rig.port, "app.test")).toMatchObject({ body: "app", headers: { [COLD]: "false" } });
  expect(app.seen[0]?.headers.host).toBe("app.test");
});

test("an ExternalName Service that leads back to the proxy ends in 508", async () => {
  const rig = await startRig();
  rig.service("app", { port: rig.port }, { type: "ExternalName", externalName: "127.0.0.1" });
  rig.route("app", { target: { service: "app", portName: "web" } });
  expect((await send(rig.port, "app.test")).status).toBe(508);
});

describe("a Service", () => {
  const setSlice = (rig: Rig, changes: object) =>
    rig.stores.slices.set({
      kind: "EndpointSlice",
      metadata: { name: "odd", namespace: "shop", labels: { "kubernetes.io/service-name": "app" } },
      addressType: "IPv4",
      endpoints: [{ addresses: ["127.0.0.1"] }],
      ...changes,
    });

  test.each([
    ["lack its targetPort", { ports: null }],
    ["have only another port", { ports: [{ name: "metrics", port: 1 }] }],
    ["are names", { addressType: "FQDN", ports: [{ name: "web", port: 1 }] }],
  ])("whose ready endpoints %s fails held and new requests at once", async (_, slice) => {
    const rig = await startRig();
    rig.app("app", []);
    stopClock();
    const held = send(rig.port, "app.test");
    await holds(rig, 1);
    setSlice(rig, slice);
    expect([(await held).status, (await send(rig.port, "app.test")).status]).toEqual([500, 500]);
    expect(rig.logs[0]).toMatchObject({
      reason: "misconfigured",
      detail: expect.stringContaining("targetPort"),
    });
  });

  test("is waited for while a pod that has the port is starting", async () => {
    const rig = await startRig();
    rig.app("app", [UNREADY]);
    setSlice(rig, { ports: [] });
    const answer = send(rig.port, "app.test");
    await holds(rig, 1);
    rig.pods("app", [await recordingApp()]);
    expect((await answer).body).toBe("app");
  });

  test("whose port is renamed fails no request while its slices catch up", async () => {
    const rig = await startRig();
    const app = await recordingApp();
    rig.app("app", [app]);
    await send(rig.port, "app.test");
    stopClock();
    rig.service("app", { name: "renamed" });
    const answer = send(rig.port, "app.test");
    await holds(rig, 1);
    setSlice(rig, { ports: [{ name: "renamed", port: app.port }] });
    expect((await answer).body).toBe("app");
  });

  test("that does not exist is waited for for 30 s, and then no more", async () => {
    const rig = await startRig();
    rig.route("app");
    stopClock();
    const held = send(rig.port, "app.test");
    await holds(rig, 1);
    jest.advanceTimersByTime(30_000);
    expect([(await held).status, (await send(rig.port, "app.test")).status]).toEqual([500, 500]);
    rig.app("app", [await recordingApp()]);
    expect((await send(rig.port, "app.test")).body).toBe("app");
  });
});
