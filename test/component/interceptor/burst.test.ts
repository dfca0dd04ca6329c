import { afterEach, describe, expect, jest, test } from "@jest/globals";
import { send } from "./support/clients.ts";
import { stopClock } from "./support/clock.ts";
import { countingPod } from "./support/fleet.ts";
import { cleanUp, until } from "./support/lifetime.ts";
import { startRig } from "./support/rig.ts";

afterEach(cleanUp);

const STARTING = { conditions: { ready: false } };

/** Holds a burst for an app with three starting pods. `ready(n)` makes the first n ready. */
async function burstOf(count: number, { path = "/?wait", headers = {}, spec = {}, values = {} } = {}) {
  stopClock();
  const rig = await startRig(values);
  const pods = await Promise.all(["a", "b", "c"].map((name) => countingPod(name)));
  const ready = (n: number) =>
    rig.pods(
      "app",
      pods.map((pod, i) => (i < n ? pod : { ...pod, ...STARTING })),
    );
  const route = rig.app("app", [], spec);
  ready(0);
  const answers = Array.from({ length: count }, () => send(rig.port, "app.test", { path, headers }));
  await until(() => route.load.held === count);
  const finish = async () => {
    await until(() => {
      for (const pod of pods) for (const answer of pod.waiting.splice(0)) answer();
      return route.load.open === 0;
    });
    return [...new Set((await Promise.all(answers)).map(({ status }) => status))];
  };
  return { rig, pods, route, ready, finish };
}

describe("a burst at a sleeping app", () => {
  test("is shared among the pods as they get ready", async () => {
    const { pods, route, ready, finish } = await burstOf(90);
    ready(1);
    expect(route.held.size).toBe(60);
    ready(2);
    expect(route.held.size).toBe(30);
    ready(3);
    expect(await finish()).toEqual([200]);
    expect(pods.map(({ paths }) => paths.length)).toEqual([30, 30, 30]);
  });

  test("all goes to the first pod, without a pause, if that keeps up", async () => {
    const { pods, ready, finish } = await burstOf(90, { path: "/" });
    ready(1);
    expect(await finish()).toEqual([200]);
    expect(pods[0]!.paths).toHaveLength(90);
  });

  test("gives a pod two requests for a quick answer, and one for a slow one", async () => {
    const { pods, route, ready, finish } = await burstOf(90, {
      values: { holding: { releasePeriod: "24h" } },
    });
    const [first] = pods;
    ready(1);
    await until(() => first!.open === 30);
    first!.waiting.shift()!();
    await until(() => route.load.open === 89);
    expect(route.held.size).toBe(58);
    jest.advanceTimersByTime(1000);
    const held = route.held.size;
    first!.waiting.shift()!();
    await until(() => route.load.open === 88);
    expect(route.held.size).toBe(held - 1);
    await finish();
  });

  test("is released over the period if the other pods never come", async () => {
    const { route, ready, finish } = await burstOf(90);
    ready(1);
    jest.advanceTimersByTime(15_000);
    expect(route.held.size).toBe(90 - 52);
    jest.advanceTimersByTime(15_000);
    expect(route.held.size).toBe(0);
    expect(await finish()).toEqual([200]);
  });

  test.each([{ readiness: "2s" }, { request: "4s" }])(
    "is sent on before %j would fail it",
    async (timeouts) => {
      const { route, ready, finish } = await burstOf(90, { spec: { timeouts } });
      ready(1);
      jest.advanceTimersByTime(2001);
      expect(route.held.size).toBe(0);
      expect(await finish()).toEqual([200]);
    },
  );

  test("is sent on when half of a gRPC call's time has passed", async () => {
    const { route, ready, finish } = await burstOf(90, { headers: { "grpc-timeout": "4S" } });
    ready(1);
    jest.advanceTimersByTime(2001);
    expect(route.held.size).toBe(0);
    expect(await finish()).toEqual([200]);
  });

  test("leaves half of the namespace's cap on held requests to its other apps", async () => {
    const { rig, route, ready, finish } = await burstOf(9, { values: { holding: { maxPerNamespace: 20 } } });
    ready(1);
    const more = Array.from({ length: 30 }, () => send(rig.port, "app.test", { path: "/?wait" }));
    await until(() => route.load.open === 39);
    expect(route.held.size).toBe(10);
    await Promise.all([finish(), ...more]);
  });

  test("gets no refusal for a full queue once a pod is ready", async () => {
    const { rig, pods, ready, finish } = await burstOf(9, { values: { holding: { maxPerRoute: 9 } } });
    ready(1);
    const more = Array.from({ length: 30 }, () => send(rig.port, "app.test", { path: "/?wait" }));
    await until(() => pods[0]!.open === 30);
    await finish();
    expect(new Set((await Promise.all(more)).map(({ status }) => status))).toEqual(new Set([200]));
  });

  test.each([
    ["a lone request", 1, {}],
    ["any number, with a release period of 0s", 90, { holding: { releasePeriod: "0s" } }],
  ])("is not paced if it is %s", async (_what, count, values) => {
    const { route, ready, finish } = await burstOf(count, { values });
    ready(1);
    expect(route.held.size).toBe(0);
    await finish();
  });
});
