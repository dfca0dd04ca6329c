import { describe, expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { latestWindow } from "../../../services/scaler/collector/history.ts";
import { completeSince } from "../../../services/scaler/collector/windows.ts";
import { observed, served } from "./fixtures.ts";
import { MetricCollector } from "../../../services/scaler/collector/metric-collector.ts";
import type { LoadSample } from "../../../shared/protocol/load-stream.ts";
import { seeded } from "../../support/seeded.ts";

const sample = (fields: Partial<LoadSample>): LoadSample => ({
  type: "sample",
  key: "shop",
  spanMs: 1000,
  arrivals: 0,
  busyMs: 0,
  open: 0,
  held: 0,
  idleMs: 0,
  ...fields,
});

/** Interceptors a and b, both reporting from 0 to 10 s. */
function setUp() {
  const collector = new MetricCollector((key) => (key === "shop" ? 60_000 : undefined), 0);
  const list = (now: number, serving: Record<string, boolean>) =>
    collector.setInterceptors(new Map(Object.entries(serving)), now);
  const report = (ids: string[], from: number, to: number) => {
    for (let now = from; now <= to; now += 1000)
      for (const id of ids) collector.record(id, { type: "tick" }, now);
  };
  list(0, { a: true, b: true });
  report(["a", "b"], 0, 10_000);
  return { collector, list, report };
}

describe("the metric collector", () => {
  test("sums interceptors and routes", () => {
    const { collector } = setUp();
    collector.record("a", sample({ open: 3, held: 1 }), 10_000);
    collector.record("b", sample({ open: 4 }), 10_000);
    collector.record("b", sample({ key: "cart", open: 5, held: 5 }), 10_000);
    expect(collector.activity(["shop"], 10_500)).toEqual({ open: 7, held: 1, lastActiveAt: 10_500 });
    expect(collector.activity(["shop", "cart"], 10_500)).toMatchObject({ open: 12, held: 6 });
    expect(collector.totalOpen()).toBe(12);
  });

  test("reports that come early or late do not disturb a short window", () => {
    const { collector } = setUp();
    let previous = 10_000;
    for (const now of [10_990, 12_010, 12_990, 14_010, 14_990]) {
      collector.record("a", sample({ spanMs: now - previous, arrivals: now - previous }), now);
      collector.record("a", { type: "tick" }, now);
      previous = now;
    }
    expect(collector.average(["shop"], "rate", latestWindow(15_000, 1000))).toBeCloseTo(1000);
  });

  /** The load in each whole second, if six requests stay open and each report is on its way for so long. */
  const steadyLoad = (delaysMs: number[]) => {
    const { collector } = setUp();
    let now = 0;
    for (const [i, delayMs] of delaysMs.entries()) {
      now = Math.max(now, 11_400 + 1000 * i + delayMs);
      collector.record("a", sample({ open: 6, busyMs: 6000 }), now);
      collector.record("a", { type: "tick" }, now);
    }
    return delaysMs
      .slice(1)
      .map((_, i) => collector.average(["shop"], "concurrency", { first: 11 + i, end: 12 + i }));
  };

  test("a report that is late on its way is not counted over the next one", async () => {
    await fc.assert(
      fc.property(fc.array(fc.nat(3000), { minLength: 2, maxLength: 30 }), (delaysMs) => {
        expect(Math.max(...steadyLoad(delaysMs))).toBeLessThan(6.001);
      }),
      seeded(1, 200),
    );
  });

  test("reports that a stalled scaler reads at once keep their places", () => {
    const loads = steadyLoad([0, 0, 3000, 2000, 1000, 0, 0]);
    expect(Math.min(...loads)).toBeGreaterThan(5.5);
    expect(Math.max(...loads)).toBeLessThan(6.001);
  });

  test("the latest seconds have their load again some time after an interceptor's clock has stood still", () => {
    const { collector } = setUp();
    for (let now = 13_000; now <= 200_000; now += 1000) {
      collector.record("a", sample({ open: 6, busyMs: 6000 }), now);
      collector.record("a", { type: "tick" }, now);
    }
    expect(collector.average(["shop"], "concurrency", latestWindow(200_000, 2000))).toBeCloseTo(6);
  });

  test("a rolling update leaves no gap", () => {
    const { collector, list, report } = setUp();
    list(10_000, { a: true, b: true, c: false });
    expect(collector.completeSince(10_000)).toBe(0);
    list(10_100, { a: true, b: true, c: true });
    expect(collector.completeSince(10_100)).toBe(Infinity);
    report(["a", "b", "c"], 11_000, 12_000);
    collector.record("a", { type: "bye" }, 12_000);
    collector.disconnected("a", 12_000);
    list(12_500, { b: true, c: true });
    report(["b", "c"], 13_000, 20_000);
    expect(collector.completeSince(20_000)).toBe(0);
  });

  test.each([true, false])(
    "an interceptor (ready: %s) that goes before its first report leaves a gap",
    (ready) => {
      const { collector, list, report } = setUp();
      list(10_100, { a: true, b: true, c: ready });
      report(["a", "b"], 11_000, 12_000);
      list(12_000, { a: true, b: true });
      expect(collector.completeSince(12_500)).toBe(12_000);
    },
  );

  test("a killed interceptor leaves a gap until it stops serving, and its requests are over", () => {
    const { collector, list, report } = setUp();
    collector.record("a", sample({ open: 3 }), 10_000);
    collector.disconnected("a", 10_500);
    report(["b"], 11_000, 20_000);
    expect(collector.completeSince(20_000)).toBe(Infinity);
    expect(collector.activity(["shop"], 20_000)).toEqual({ open: 0, held: 0, lastActiveAt: 10_500 });
    list(20_000, { a: false, b: true });
    expect(collector.completeSince(21_000)).toBe(20_000);
  });

  test("a hung interceptor's requests stay open even once it is unready", () => {
    const { collector, list, report } = setUp();
    collector.record("a", sample({ open: 3 }), 10_000);
    report(["b"], 11_000, 20_000);
    expect(collector.countInterceptors(20_000)).toEqual({ reporting: 1, silent: 1 });
    list(20_000, { a: false, b: true });
    expect(collector.activity(["shop"], 21_000).open).toBe(3);
  });

  test("having no interceptor is not idleness", () => {
    const { collector, list, report } = setUp();
    list(10_000, {});
    expect(collector.completeSince(30_000)).toBe(Infinity);
    list(60_000, { c: true });
    report(["c"], 60_000, 61_000);
    expect(collector.completeSince(61_000)).toBe(60_000);
  });

  test("forgets a deleted route, but not when a known one was last active", () => {
    const { collector } = setUp();
    for (const key of ["shop", "deleted"]) collector.record("a", sample({ key, arrivals: 1 }), 10_000);
    collector.sweep(100_000);
    expect(collector.activity(["shop"], 100_000).lastActiveAt).toBe(10_000);
    expect(collector.activity(["deleted"], 100_000).lastActiveAt).toBe(-Infinity);
    expect(collector.average(["shop"], "rate", { first: 0, end: 20 })).toBe(0);
  });
});

test("a request for a deleted route object, at an interceptor that has not heard yet, begins its App's idle period again", () => {
  const [old, kept] = [served("old"), served("kept")];
  const app = observed({ routes: [kept], before: observed({ routes: [old, kept] }) });
  const completeAfter = (retentionMs: number | undefined) => {
    const collector = new MetricCollector(() => retentionMs, 0);
    collector.setInterceptors(new Map([["a", true]]), 0);
    collector.record("a", { type: "wake", key: old.route.key, held: 0 }, 3000);
    collector.record("a", { type: "tick" }, 3000);
    return completeSince(collector, app, 3000);
  };
  expect(completeAfter(undefined)).toBe(3000);
  // One that still exists has gone to another App.
  expect(completeAfter(60_000)).toBe(0);
});

test("the first client after a quiet spell is kept apart from the latest", () => {
  const collector = new MetricCollector(() => 60_000, 0);
  collector.setInterceptors(new Map([["a", true]]), 0);
  const pathsAfter = (path: string, now: number) => {
    collector.record(
      "a",
      { type: "wake", key: "k", held: 0, client: { method: "GET", path, userAgent: "", address: "" } },
      now,
    );
    const { firstClient, client } = collector.activity(["k"], now);
    return [firstClient?.path, client?.path];
  };
  expect([pathsAfter("/a", 0), pathsAfter("/b", 500), pathsAfter("/c", 5000)]).toEqual([
    ["/a", "/a"],
    ["/a", "/b"],
    ["/c", "/c"],
  ]);
});
