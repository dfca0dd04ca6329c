import { describe, expect, test } from "@jest/globals";
import { ScaleCache } from "../../../services/scaler/policy/scale-cache.ts";
import { firstWakeCall, wakeAtZero, wakeOnRelease } from "../../../services/scaler/policy/wake.ts";
import { hpa, observed, PAUSED, scaledObject, served, SKIPPED } from "./fixtures.ts";

const shop = (options: object) => ({ routes: [served("shop", options)] });
const LEFT_ALONE: [string, object][] = [
  ["is paused", shop({ annotations: PAUSED })],
  ["has opted out", shop({ annotations: SKIPPED })],
  ["has no workload", shop({ workload: "" })],
  ["the user's ScaledObject scales", { scaledObjects: [scaledObject()] }],
];

describe("a request", () => {
  test.each([
    [1, {}],
    [1, shop({ owner: "" })],
    [3, shop({ spec: { replicas: { min: 3 } } })],
    [2, { hpas: [hpa(2)] }],
  ])("wakes an App to one, its minimum or its HPA's minimum (%#)", (replicas, cluster) => {
    expect(wakeAtZero(observed(cluster), { lastActiveAt: 0 }, 0)).toEqual({
      replicas,
      reason: { type: "Request" },
    });
  });

  test("wakes an App only for two seconds", () => {
    expect(wakeAtZero(observed(), { lastActiveAt: 0 }, 1999)).toBeDefined();
    expect(wakeAtZero(observed(), { lastActiveAt: 0 }, 2000)).toBeUndefined();
  });

  test.each(LEFT_ALONE)("does not wake an App that %s", (_what, cluster) => {
    expect(wakeAtZero(observed(cluster), { lastActiveAt: 0 }, 0)).toBeUndefined();
  });
});

describe("the first call of a wake-up", () => {
  /** The call at 1 s and at 1.5 s, after the count was read at 0 s, or never. */
  function calls(pods: string, replicas?: number, problems = {}) {
    const cache = new ScaleCache();
    if (replicas !== undefined) cache.beginRead(0)({ replicas, resourceVersion: "1" });
    const tracked = { app: observed({ pods }), cache: Object.assign(cache, problems) };
    return [1000, 1500].map((now) => firstWakeCall(tracked, now));
  }

  test("is the write, if the count is zero or there are no pods to say otherwise", () => {
    expect(calls("ready", 0)).toEqual(["write", "write"]);
    expect(calls("none")).toEqual(["write", "write"]);
  });

  test("is a read now and then, while a woken App has no ready pod or writes are refused", () => {
    expect(calls("unready", 1)).toEqual([undefined, "read"]);
    expect(calls("none", 0, { writeProblem: { problem: {}, at: 0 } })).toEqual([undefined, "read"]);
  });

  test("is not made for an App that serves", () => {
    expect(calls("ready", 1)).toEqual([undefined, undefined]);
    expect(calls("ready")).toEqual([undefined, undefined]);
  });
});

describe("losing the last route object", () => {
  test.each(["native", "keda"])("wakes an App to one replica in %s mode, whatever its minimum", (mode) => {
    const app = observed({ mode, ...shop({ spec: { replicas: { min: 3 } } }) });
    expect(wakeOnRelease(app)).toEqual({ replicas: 1, reason: { type: "Release" } });
  });

  test.each([...LEFT_ALONE, ["another shard owns", shop({ owner: "theirs" })] as const])(
    "does not wake an App that %s",
    (_what, cluster) => {
      expect(wakeOnRelease(observed(cluster))).toBeUndefined();
    },
  );
});

test("an App whose labels are wiped just before its route object is deleted is still woken", () => {
  const unowned = shop({ owner: "" });
  expect(wakeOnRelease(observed({ ...unowned, before: observed() }))).toMatchObject({ replicas: 1 });
  expect(wakeOnRelease(observed(unowned))).toBeUndefined();
});
