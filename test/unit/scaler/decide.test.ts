import { describe, expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { decide, NO_MEMORY } from "../../../services/scaler/policy/decide.ts";
import { addReset, isContested, NO_RESETS } from "../../../services/scaler/policy/resets.ts";
import type { Target } from "../../../shared/api/scaling.ts";
import { CONFIG, observed } from "./fixtures.ts";
import { play } from "./timeline.ts";

const rate = (value: number, windowMs = 60_000, granularityMs = 1000): Target => ({
  metric: "rate",
  value,
  windowMs,
  granularityMs,
});
const oneRequest = { seconds: 1, rate: 1, concurrency: 0.002 };

describe("following load", () => {
  test("a step is met within the panic window, and left after the stable one", () => {
    const { changes, counts } = play(
      {},
      { seconds: 100 },
      { seconds: 200, concurrency: 50 },
      { seconds: 400 },
    );
    expect(changes[0]).toEqual({ at: 101, to: 1, reason: "Woken" });
    expect(changes.find(({ to }) => to === 5)?.at).toBeLessThanOrEqual(108);
    expect(counts).toEqual([1, 3, 4, 5, 4, 3, 2, 1, 0]);
    expect(changes.at(-1)).toEqual({ at: 600, to: 0, reason: "Idle" });
  });

  test("a ramp is followed one replica at a time", () => {
    const { counts } = play(
      {},
      { seconds: 600, concurrency: (s) => 1 + s / 10 },
      { seconds: 60, concurrency: 60 },
    );
    expect(counts).toEqual([1, 2, 3, 4, 5, 6]);
  });

  test("after a burst nothing shrinks for a stable window", () => {
    const calm = { seconds: 120, concurrency: 5 };
    const { changes, replicas } = play({}, calm, { seconds: 6, concurrency: 200 }, calm);
    const peak = changes.findLast(({ reason }) => reason === "ScaledUp")!;
    expect(peak.to).toBeGreaterThanOrEqual(17);
    expect(changes.find(({ reason }) => reason === "ScaledDown")!.at - peak.at).toBeGreaterThanOrEqual(60);
    expect(replicas).toBe(1);
  });

  test("load that wobbles around a boundary changes the count once at most", async () => {
    const wobble = fc.array(fc.double({ min: -1.9, max: 1.9, noNaN: true }), {
      minLength: 400,
      maxLength: 400,
    });
    await fc.assert(
      fc.property(wobble, fc.constantFrom(2, 3), (noise, replicas) => {
        const { counts } = play({ replicas }, { seconds: 400, concurrency: (s) => 20 + noise[s]! });
        expect(counts.length).toBeLessThanOrEqual(1);
      }),
      { seed: 1, numRuns: 30 },
    );
  });

  test("of two targets the larger demand wins", () => {
    const targets: Target[] = [{ metric: "concurrency", value: 10 }, rate(100)];
    expect(play({ targets }, { seconds: 90, concurrency: 20, rate: 700 }).replicas).toBe(7);
    expect(play({ targets }, { seconds: 90, concurrency: 40, rate: 100 }).replicas).toBe(4);
  });

  test("when steady traffic stops dead, the rate falls steadily", () => {
    const { measured } = play({ targets: [rate(10, 10_000)] }, { seconds: 30, rate: 100 }, { seconds: 11 });
    expect(measured.slice(30)).toEqual([100, 90, 80, 70, 60, 50, 40, 30, 20, 10, 0]);
  });

  test("a rate moves once per granule", () => {
    const { measured } = play(
      { targets: [rate(10, 10_000, 5000)] },
      { seconds: 30, rate: 100 },
      { seconds: 11 },
    );
    expect(measured.slice(30)).toEqual([100, 100, 100, 100, 100, 50, 50, 50, 50, 50, 0]);
  });

  test("whatever the load, the count stays in bounds and an active app has a replica", async () => {
    const phase = fc.record({
      seconds: fc.integer({ min: 1, max: 40 }),
      concurrency: fc.nat(500),
      silent: fc.nat(1),
    });
    await fc.assert(
      fc.property(fc.array(phase), fc.nat(3), fc.integer({ min: 3, max: 9 }), (phases, min, max) => {
        const { counts, replicas } = play({ min, max, scaledownMs: 10_000 }, ...phases, oneRequest);
        expect(counts.filter((count) => count < min || count > max)).toEqual([]);
        expect(replicas).toBeGreaterThan(0);
      }),
      { seed: 1 },
    );
  });
});

describe("sleeping", () => {
  test("a start that the waker began has its whole timeout, although no request counts any more", () => {
    const app = observed({ pods: "unready" });
    const loads = [{ target: rate(1), stable: 0, panic: 0 }];
    const activity: any = { lastActiveAt: -Infinity, completeSince: 0, loads };
    const wokenAt = 10 * CONFIG.startTimeout;
    const asleep = decide({ app, activity, replicas: 0, now: 0 }, NO_MEMORY, CONFIG);
    const woken = decide({ app, activity, replicas: 1, now: wokenAt }, asleep.memory, CONFIG);
    const writeAt = (now: number) => decide({ app, activity, replicas: 1, now }, woken.memory, CONFIG).write;
    const endsAt = wokenAt + CONFIG.startTimeout + app.settings!.scaledownMs;
    expect([woken.write, writeAt(endsAt - 1)]).toEqual([undefined, undefined]);
    expect(writeAt(endsAt)).toEqual({ replicas: 0, reason: { type: "StartTimeout" } });
  });

  test("one 2 ms request a minute keeps an app with a period of 120 s awake", () => {
    const minutes = Array.from({ length: 10 }, () => [oneRequest, { seconds: 59 }]).flat();
    expect(play({ scaledownMs: 120_000 }, ...minutes).counts).toEqual([1]);
  });

  test("an idle app goes to its minimum after the period, though its windows still show load", () => {
    const { changes } = play(
      { min: 2, scaledownMs: 10_000 },
      { seconds: 20, concurrency: 90 },
      { seconds: 90 },
    );
    expect(changes.at(-1)).toEqual({ at: 30, to: 2, reason: "Idle" });
  });

  test("the initial cooldown delays sleep, and wakes nothing", () => {
    const setup = { scaledownMs: 10_000, keepAwakeUntil: 45_000 };
    expect(play({ ...setup, replicas: 1 }, { seconds: 60 }).changes).toEqual([
      { at: 45, to: 0, reason: "Idle" },
    ]);
    expect(play(setup, { seconds: 60 }).changes).toEqual([]);
  });
});

describe("missing data", () => {
  test("a new scaler leaves a busy app as it is", () => {
    expect(play({ replicas: 8 }, { seconds: 200, concurrency: 80 }).changes).toEqual([]);
  });

  test("a new scaler shrinks an app only after a stable window", () => {
    const { changes } = play({ replicas: 8 }, { seconds: 200, concurrency: 20 });
    expect(changes).toEqual([{ at: 60, to: 2, reason: "ScaledDown" }]);
  });

  test.each([1, 2])("with %i of two interceptors silent nothing shrinks, until they are back", (silent) => {
    const busy = { seconds: 100, concurrency: 80 };
    const { changes, replicas } = play(
      { replicas: 8 },
      busy,
      { ...busy, seconds: 900, silent },
      { seconds: 301 },
    );
    expect(changes[0]!.at).toBeGreaterThanOrEqual(1060);
    expect(replicas).toBe(0);
  });

  test("with one interceptor silent, the other's load still adds replicas", () => {
    expect(play({}, { seconds: 60, concurrency: 80, silent: 1 }).replicas).toBe(4);
  });
});

describe("other writers", () => {
  test("beside an HPA the only moves are between zero and its minimum", () => {
    const setup = { hpaMin: 2, scaledownMs: 30_000 };
    expect(play(setup, { seconds: 100, concurrency: 500 }, { seconds: 40 }).counts).toEqual([2, 0]);
    expect(play({ ...setup, min: 1, replicas: 7 }, { seconds: 100 }).counts).toEqual([]);
  });

  test("a pause keeps the present count or sets the given one", () => {
    const phases = [{ seconds: 100, concurrency: 500 }, { seconds: 400 }];
    expect(play({ pause: {}, replicas: 3 }, ...phases).counts).toEqual([]);
    expect(play({ pause: {} }, ...phases).counts).toEqual([]);
    expect(play({ pause: { replicas: 0 }, replicas: 3, min: 1 }, ...phases).counts).toEqual([0]);
  });

  test("three resets in a row make the replicas contested, and three far apart do not", () => {
    const MINUTE = 60_000;
    const after = (...minutes: number[]) =>
      minutes.reduce((resets, at) => addReset(resets, at * MINUTE, MINUTE, 10 * MINUTE), NO_RESETS);
    const contestedAt = (minute: number, ...resets: number[]) =>
      isContested(after(...resets), minute * MINUTE, 10 * MINUTE);
    expect(contestedAt(4, 0, 4)).toBe(false);
    expect(contestedAt(17, 0, 4, 8)).toBe(true);
    expect(contestedAt(18, 0, 4, 8)).toBe(false);
    expect(contestedAt(60, 0, 30, 60)).toBe(false);
    // After the back-off, one more reset is enough.
    expect(contestedAt(20, 0, 4, 8, 20)).toBe(true);
  });
});
