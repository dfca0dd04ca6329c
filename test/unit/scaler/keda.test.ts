import { beforeEach, describe, expect, jest, test } from "@jest/globals";
import { isActive, metricValue } from "../../../services/scaler/keda/answers.ts";
import { WakeStream } from "../../../services/scaler/keda/wake-stream.ts";
import { metadata, NOW, snapshot } from "../../support/keda-snapshots.ts";

describe("answers to KEDA", () => {
  test("a short request counts until the next poll has seen it, and not for a second cooldown", () => {
    expect(isActive(snapshot({ lastActiveAt: NOW - 16_000 }))).toBe(true);
    expect(isActive(snapshot({ lastActiveAt: NOW - 21_000 }))).toBe(false);
  });

  test("missing data keeps a running app running, and wakes no sleeping one", () => {
    expect(isActive(snapshot({ completeSince: Infinity }))).toBe(true);
    expect(isActive(snapshot({ completeSince: Infinity, pods: "none" }))).toBe(false);
  });

  test("a ScaledObject that takes over an app does not cut its cooldown short", () => {
    const scaledObject = { metadata, spec: { pollingInterval: 15, cooldownPeriod: 120 } };
    expect(isActive(snapshot({ scaledObject, lastActiveAt: NOW - 100_000 }))).toBe(true);
    expect(isActive(snapshot({ scaledObject, lastActiveAt: NOW - 121_000 }))).toBe(false);
  });

  test.each([
    [6.02, 6, 6],
    [6.02, 7, 7],
    [6.5, 0, 6.5],
    [0.05, 0, 0.05],
  ])("an average of %d with %d open, at a target of 2, is reported as %d", (load, open, reported) => {
    const averages = { target: { metric: "concurrency", value: 2 } as const, stable: load, panic: load };
    expect(metricValue(snapshot({ open }), averages, 60_000)).toBe(reported);
  });

  test("until a window is complete, the metric keeps the HPA at its count", () => {
    const averages = { target: { metric: "concurrency", value: 10 } as const, stable: 3, panic: 3 };
    expect(metricValue(snapshot({ completeSince: NOW - 59_000 }), averages, 60_000)).toBe(40);
    expect(metricValue(snapshot({ completeSince: NOW - 60_000 }), averages, 60_000)).toBe(3);
  });

  test.each([
    ["a formula", { advanced: { scalingModifiers: { formula: "http * 2" } } }, 1],
    [
      "the metric type Value",
      { triggers: [{ metricType: "Value", metadata: { httpScaledObject: "shop" } }] },
      10,
    ],
  ])("with %s, the value for missing data does not grow with the count", (_, spec, value) => {
    const averages = { target: { metric: "concurrency", value: 10 } as const, stable: 0, panic: 0 };
    const values = [4, 40].map((replicas) =>
      metricValue(
        snapshot({ replicas, completeSince: Infinity, scaledObject: { metadata, spec } }),
        averages,
        60_000,
      ),
    );
    expect(values).toEqual([value, value]);
  });

  test("an app is active until it can serve, for up to the start timeout, and while a direct route reaches it", () => {
    const starting = (agoMs: number) =>
      snapshot({ pods: "unready", readySince: Infinity, lastActiveAt: NOW - agoMs });
    expect([starting(599_000), starting(600_000)].map(isActive)).toEqual([true, false]);
    expect(isActive(snapshot({ pods: "none", stayAwake: "DirectRoute" }))).toBe(true);
  });
});

describe("pushing to KEDA", () => {
  beforeEach(() => void jest.useFakeTimers({ now: NOW }));

  function pushTimes(seconds: number, loadAt: (second: number) => { held: number } | undefined) {
    const times: number[] = [];
    let state = {};
    const stream = new WakeStream(
      () => snapshot({ ...state, now: Date.now() }),
      () => times.push((Date.now() - NOW) / 1000),
    );
    for (let second = 0; second < seconds; second++) {
      const load = loadAt(second);
      if (load) state = { ...load, lastActiveAt: Date.now() };
      stream.update();
      jest.advanceTimersByTime(1000);
    }
    return times;
  }

  test("happens when an app turns active, and never because it stays so", () => {
    expect(pushTimes(400, (s) => (s < 200 || s === 300 ? { held: 0 } : undefined))).toEqual([0, 300]);
  });

  test("is repeated, with back-off, only while requests are held", () => {
    expect(pushTimes(100, (s) => ({ held: s < 30 ? 1 : 0 }))).toEqual([
      0, 0.25, 0.75, 1.75, 3.75, 7.75, 15.75, 23.75,
    ]);
  });
});
