import { describe, expect, test } from "@jest/globals";
import { ScaleCache } from "../../../services/scaler/policy/scale-cache.ts";
import { Schedule } from "../../../services/scaler/policy/schedule.ts";
import { observed } from "./fixtures.ts";

const RESYNC_MS = 600_000;

/** The seconds at which an App is reconciled, if each reconcile reads its count and has this outcome. */
function reconciles(schedule: Schedule, outcome: any, seconds: number, random = 0.5) {
  const times: number[] = [];
  for (let now = 0; now <= seconds * 1000; now += 1000) {
    if (!schedule.tryStart(now)) continue;
    times.push(now / 1000);
    schedule.called("read", now, random);
    schedule.finish(outcome, now, random);
  }
  return times;
}

describe("an App is reconciled", () => {
  test("every second until it has settled", () => {
    expect(reconciles(new Schedule(RESYNC_MS), "unsettled", 3)).toEqual([0, 1, 2, 3]);
  });

  test("about once a resync period after it has settled", () => {
    expect(reconciles(new Schedule(RESYNC_MS), "settled", 1000, 0)).toEqual([0, 300, 600, 900]);
    expect(reconciles(new Schedule(RESYNC_MS), "settled", 1000, 1)).toEqual([0, 900]);
  });

  test("at growing intervals after a write, in case someone has undone it", () => {
    const schedule = new Schedule(RESYNC_MS);
    schedule.called("write", 0, 0.5);
    expect(reconciles(schedule, "settled", 1300)).toEqual([0, 5, 25, 125, 625, 1225]);
  });

  test("with a back-off of up to a minute while that fails", () => {
    expect(reconciles(new Schedule(RESYNC_MS), "failed", 200, 1)).toEqual([0, 1, 3, 7, 15, 31, 63, 123, 183]);
  });

  test("for load, but during a back-off only for a change", () => {
    const [settled, failed] = ["settled", "failed"].map((outcome) => {
      const schedule = new Schedule(RESYNC_MS);
      reconciles(schedule, outcome, 0);
      schedule.loadReported();
      return schedule;
    });
    expect([settled!.tryStart(1), failed!.tryStart(1)]).toEqual([true, false]);
    failed!.appChanged();
    expect(failed!.tryStart(1)).toBe(true);
  });

  test("once at a time, and again if it changed meanwhile", () => {
    const schedule = new Schedule(RESYNC_MS);
    schedule.tryStart(0);
    schedule.called("read", 0, 0.5);
    schedule.appChanged();
    expect(schedule.tryStart(1)).toBe(false);
    schedule.finish("settled", 2, 0.5);
    expect(schedule.tryStart(3)).toBe(true);
  });
});

describe("a count that was read at 0 s is read again", () => {
  function setUp(pods: string) {
    const tracked = { app: observed({ pods }), cache: new ScaleCache() };
    const schedule = new Schedule(RESYNC_MS);
    schedule.called("read", 0, 0.5);
    tracked.cache.beginRead(0)({ replicas: 0, resourceVersion: "1" });
    const needsRead = (now: number, lastActiveAt = -Infinity) =>
      schedule.needsRead(tracked, lastActiveAt, now);
    return { cache: tracked.cache, needsRead };
  }

  test("at the resync, or as soon as it is stale", () => {
    const { cache, needsRead } = setUp("none");
    expect([needsRead(RESYNC_MS - 1), needsRead(RESYNC_MS)]).toEqual([false, true]);
    cache.invalidate();
    expect(needsRead(1)).toBe(true);
  });

  test("after 5 s if requests have come and there is no pod", () => {
    expect([4999, 5000].map((now) => setUp("none").needsRead(now, 1000))).toEqual([false, true]);
    expect(setUp("ready").needsRead(5000, 1000)).toBe(false);
  });
});
