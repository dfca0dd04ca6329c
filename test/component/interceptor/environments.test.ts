/** Requests for the members of an Environment, and for apps that a command or a schedule keeps asleep. */
import { afterEach, describe, expect, jest, test } from "@jest/globals";
import { recordingApp } from "./support/apps.ts";
import { send } from "./support/clients.ts";
import { stopClock } from "./support/clock.ts";
import { cleanUp, until } from "./support/lifetime.ts";
import { startShard } from "./support/shard.ts";

afterEach(cleanUp);

const POD = { port: 1 };
const ASLEEP_UNTIL = "shardgate.dev/asleep-until";
const SAVED = [{ apiVersion: "apps/v1", kind: "Deployment", name: "api", replicas: 2 }];

async function startWeb(options: object = {}) {
  const shard = await startShard();
  const web = await shard.object("web", options);
  const { load } = shard.server.router.routes.get("InterceptorRoute/shop/web")!;
  return { ...shard, web, load };
}

describe("a member of an Environment", () => {
  test.each(["Asleep", "Waking", "Sleeping"])(
    "is held while it is %s, until all that it needs is ready, with no change of the status",
    async (state) => {
      const shard = await startWeb();
      shard.environment({ state });
      const answer = send(shard.port, "web.test", { method: "POST", body: "order" });
      await until(() => shard.load.held === 1);
      shard.pods("api", [POD]);
      shard.pods("db", [{ ...POD, conditions: { ready: false } }]);
      expect(shard.load.held).toBe(1);
      // As a Service with publishNotReadyAddresses lists a pod that is starting.
      shard.pods("db", [{ ...POD, conditions: { ready: true, serving: false } }]);
      expect(shard.load.held).toBe(1);
      shard.pods("db", [POD]);
      expect(shard.load.held).toBe(0);
      expect(await answer).toMatchObject({ body: "web", headers: { "x-keda-http-cold-start": "true" } });
      expect(shard.web.seen[0]?.body).toBe("order");
    },
  );

  test("waits for its own pod too, and not for steps that come after it", async () => {
    const shard = await startWeb({ pods: [] });
    const api = await shard.object("api", { pods: [] });
    shard.environment({ state: "Waking" });
    shard.pods("db", [POD]);
    const answer = shard.ask("api.test");
    await until(() => shard.server.router.routes.get("InterceptorRoute/shop/api")!.load.held === 1);
    shard.pods("api", [api]);
    expect(await answer).toBe("api");
  });

  test("does not take the interceptors in a front slice for a step's pods", async () => {
    const shard = await startWeb();
    shard.environment({ state: "Waking" });
    shard.pods("db", [POD]);
    const labels = {
      "kubernetes.io/service-name": "api",
      "endpointslice.kubernetes.io/managed-by": "shardgate.dev",
    };
    shard.stores.slices.set({
      kind: "EndpointSlice",
      metadata: { name: "front", namespace: "shop", labels },
      endpoints: [{ addresses: ["127.0.0.1"] }],
    });
    const answer = shard.ask("web.test");
    await until(() => shard.load.held === 1);
    shard.environment({ state: "Awake" });
    expect(await answer).toBe("web");
  });

  test.each([{ state: "Awake" }, { state: "Paused" }, {}])(
    "is not held with the status %j",
    async (status) => {
      const shard = await startWeb();
      shard.environment(status);
      expect(await shard.ask("web.test")).toBe("web");
    },
  );

  test("gets its placeholder, static routes and readiness timeout as if it had no pod", async () => {
    const staticRoutes = [{ rules: [{ paths: [{ value: "/health" }] }], response: { body: "static" } }];
    const coldStart = { placeholder: { response: { statusCode: 200, body: "placeholder" } } };
    const shard = await startWeb({ spec: { staticRoutes, coldStart } });
    shard.environment({ state: "Waking" });
    expect(await shard.ask("web.test", { path: "/health" })).toBe("static");
    expect(await shard.ask("web.test")).toBe("placeholder");

    await shard.object("web", { spec: { timeouts: { readiness: "1s" } } });
    stopClock();
    const answer = shard.ask("web.test");
    await until(() => shard.load.held === 1);
    jest.advanceTimersByTime(1000);
    expect(await answer).toBe(504);
    expect(await shard.metric("shardgate_refusals_total", { reason: "readiness_timeout" })).toBe(1);
  });

  test("is refused if the Environment is paused in its sleep, but held if it was awake", async () => {
    const shard = await startWeb({ pods: [] });
    shard.environment({ state: "Paused" });
    const held = shard.ask("web.test");
    await until(() => shard.load.held === 1);
    shard.environment({ state: "Paused", savedReplicas: SAVED });
    expect([await held, await shard.ask("web.test")]).toEqual([503, 503]);
    expect(await shard.metric("shardgate_refusals_total", { reason: "paused" })).toBe(2);
  });

  test("gets a mirror's copy only once what it needs is ready", async () => {
    const shard = await startWeb({ readyFor: "live" });
    await shard.object("live", { readyFor: "live" });
    shard.split({ live: 1 }, { web: 100 });
    shard.environment({ state: "Waking" });
    expect(await shard.ask("live.test")).toBe("live");
    await until(() => shard.load.held === 1);
    shard.pods("db", [POD]);
    shard.pods("api", [POD]);
    await until(() => shard.web.seen.length === 1);
  });
});

describe("an app that is kept asleep", () => {
  const at = (time: string) => {
    stopClock();
    jest.setSystemTime(new Date(time));
  };

  test("answers 503 with the waking time, though it still has a pod, and counts no use until then", async () => {
    at("2030-01-01T12:00:00Z");
    const shard = await startWeb({ annotations: { [ASLEEP_UNTIL]: "2030-01-01T14:00:00+01:00" } });
    expect(await send(shard.port, "web.test")).toMatchObject({
      status: 503,
      headers: { "retry-after": "3600", "cache-control": "no-store" },
      body: expect.stringContaining("2030-01-01T13:00:00Z"),
    });
    expect(shard.load.used).toBe(false);
    expect(await shard.metric("shardgate_refusals_total", { reason: "asleep" })).toBe(1);
    jest.setSystemTime(new Date("2030-01-01T13:00:00Z"));
    expect(await shard.ask("web.test")).toBe("web");
    expect(shard.load.used).toBe(true);
  });

  test("answers its held requests when the command comes", async () => {
    const shard = await startWeb({ pods: [] });
    const held = send(shard.port, "web.test");
    await until(() => shard.load.held === 1);
    shard.environment({ state: "Waking" }, { annotations: { [ASLEEP_UNTIL]: "2999-01-01T00:00:00Z" } });
    expect(await held).toMatchObject({ status: 503, body: expect.stringContaining("2999-01-01T00:00:00Z") });
  });

  test("answers its held requests when a window begins", async () => {
    at("2030-01-04T22:55:00Z");
    const shard = await startWeb({ pods: [] });
    const schedule = { timeZone: "Europe/Berlin", asleep: [{ days: "Sat-Sun", from: "00:00", to: "24:00" }] };
    shard.environment({ state: "Waking" }, { spec: { schedule } });
    const held = send(shard.port, "web.test");
    await until(() => shard.load.held === 1);
    jest.advanceTimersByTime(299_999);
    expect(shard.load.held).toBe(1);
    jest.advanceTimersByTime(1);
    expect(await held).toMatchObject({
      headers: { "retry-after": String(48 * 3600) },
      body: expect.stringContaining("2030-01-06T23:00:00Z"),
    });
  });

  test("says so if its schedule never wakes it", async () => {
    const shard = await startWeb();
    const schedule = { timeZone: "UTC", asleep: [{ from: "00:00", to: "24:00" }] };
    shard.environment({ state: "Asleep" }, { spec: { schedule } });
    expect(await send(shard.port, "web.test")).toMatchObject({
      headers: { "retry-after": "3600" },
      body: expect.stringContaining("No waking time"),
    });
  });

  test("keeps its static routes, and does not use its fallback", async () => {
    const staticRoutes = [{ rules: [{ paths: [{ value: "/health" }] }], response: { body: "static" } }];
    const coldStart = { fallback: { service: { name: "spare", port: 80 } } };
    const annotations = { [ASLEEP_UNTIL]: "2999-01-01T00:00:00Z" };
    const shard = await startWeb({ annotations, spec: { staticRoutes, coldStart } });
    shard.app("spare", [await recordingApp("spare")]);
    expect([await shard.ask("web.test", { path: "/health" }), await shard.ask("web.test")]).toEqual([
      "static",
      503,
    ]);
  });

  test("is served while it is paused, which wins over a command", async () => {
    const annotations = { [ASLEEP_UNTIL]: "2999-01-01T00:00:00Z", "autoscaling.keda.sh/paused": "true" };
    expect(await (await startWeb({ annotations })).ask("web.test")).toBe("web");
  });
});
