import { describe, expect, test } from "@jest/globals";
import { metricValue } from "../../../services/scaler/keda/answers.ts";
import { decide, NO_MEMORY } from "../../../services/scaler/policy/decide.ts";
import { wakeAtZero } from "../../../services/scaler/policy/wake.ts";
import { NOW, snapshot } from "../../support/keda-snapshots.ts";
import { CONFIG, hpa, observed, podSlice, served } from "./fixtures.ts";

const WAKE = "shardgate.dev/wake-replicas";
const LIMIT = "shardgate.dev/max-concurrency-per-pod";
const waking = (count: number, spec = {}) => served("shop", { annotations: { [WAKE]: `${count}` }, spec });

describe("wake-replicas", () => {
  test.each([
    [5, {}, [], 5],
    [5, { replicas: { max: 3 } }, [], 3],
    [2, { replicas: { min: 4 } }, [], 4],
    [5, {}, [hpa(2)], 5],
    [2, {}, [hpa(3)], 3],
  ])("%d, with %j and %j, wakes the app to %d", (count, spec, hpas, replicas) => {
    const app = observed({ routes: [waking(count, spec)], hpas });
    const activity = { lastActiveAt: 0, completeSince: 0, loads: [] };
    expect(wakeAtZero(app, activity, 0)?.replicas).toBe(replicas);
    expect(decide({ app, activity, replicas: 0, now: 0 }, NO_MEMORY, CONFIG).write?.replicas).toBe(replicas);
  });

  test("an app that is being released gets one replica", () => {
    const app = { ...observed({ routes: [waking(5)] }), stayAwake: "Release" as const };
    expect(wakeAtZero(app, { lastActiveAt: -Infinity }, 0)?.replicas).toBe(1);
  });

  /** The second at which five replicas with next to no load are lowered. The leader sees them first at second 1000. */
  function loweredAt(readyAt: readonly number[]): number | undefined {
    const routes = [waking(5)];
    let memory = { ...NO_MEMORY, wasScaling: true };
    for (let second = 1000; second < 2000; second++) {
      const now = second * 1000;
      const pods = Object.fromEntries(readyAt.map((at, index) => [`shop-${index}`, second >= at]));
      const app = observed({ routes, slices: [podSlice(pods)], now });
      const loads = [{ target: app.settings!.targets[0]!, stable: 1, panic: 1 }];
      const activity = { lastActiveAt: now, completeSince: 0, loads };
      const decision = decide({ app, activity, replicas: 5, now }, memory, CONFIG);
      if (decision.write) return second;
      memory = decision.memory;
    }
    return undefined;
  }

  test("the count stays until every pod has been ready for a stable window, or the start has timed out", () => {
    expect(loweredAt([0, 0, 0, 0, 0])).toBe(1060);
    expect(loweredAt([1010, 1010, 1010, 1010, 1200])).toBe(1259);
    expect(loweredAt([1010, 1010, 1010, 1010, Infinity])).toBe(1659);
  });

  test("KEDA's HPA is told of that many replicas' load while the app starts, and not after a scaler's restart", () => {
    const load = { target: { metric: "concurrency", value: 10 } as const, stable: 1, panic: 1 };
    const valueWith = (fields: object) =>
      metricValue(snapshot({ wakeReplicas: 5, lastActiveAt: NOW, ...fields }), load, 60_000);
    expect(valueWith({ pods: "unready", readySince: Infinity })).toBe(50);
    expect(valueWith({ readySince: NOW - 16_000 })).toBe(50);
    expect(valueWith({ readySince: NOW - 21_000 })).toBe(1);
    expect(valueWith({ readySince: NOW - 1000, watchedSince: NOW - 1000 })).toBe(1);
  });
});

describe("a limit per pod", () => {
  const limited = (name: string, limit: number, spec = {}) =>
    served(name, { annotations: { [LIMIT]: `${limit}` }, spec });

  test("the smallest among an App's route objects bounds its concurrency target", () => {
    const app = observed({ routes: [limited("a", 8), limited("b", 3), limited("c", 0)] });
    expect(app.maxConcurrency).toBe(3);
    expect(app.settings?.targets).toEqual([{ metric: "concurrency", value: 3 }]);
  });

  test.each([
    [{ concurrency: { targetValue: 2 } }, 2],
    [{ requestRate: { targetValue: 50 } }, 50],
  ])("it leaves the target of %j alone", (scalingMetric, value) => {
    expect(observed({ routes: [limited("a", 4, { scalingMetric })] }).settings?.targets).toMatchObject([
      { value },
    ]);
  });
});
