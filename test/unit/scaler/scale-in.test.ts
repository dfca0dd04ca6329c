import { describe, expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { MetricCollector } from "../../../services/scaler/collector/metric-collector.ts";
import { ScaleInGate } from "../../../services/scaler/policy/scale-in-gate.ts";
import { deletionCostAt, findVictims } from "../../../services/scaler/policy/victims.ts";
import {
  MAX_VICTIMS,
  scaleInOrderOf,
  type ScaleInWait,
  scalingInCondition,
} from "../../../shared/model/scale-in.ts";
import { updateConditions } from "../../../shared/kube/conditions.ts";
import { seeded } from "../../support/seeded.ts";
import { CONFIG, observed, podSlice, served } from "./fixtures.ts";

const KEY = "HTTPScaledObject/store/shop";
const STEP_MS = 100;
const WANTED_AT = 10_000;
const GRACE_MS = 5000;
const TIMEOUT_MS = CONFIG.scaleInTimeout;

interface Setup {
  /** When each request arrives, and how long it takes. */
  requests?: (readonly [at: number, ms: number])[];
  kind?: "Deployment" | "StatefulSet";
  chooseVictims?: boolean;
  /** The interceptor is of a release that knows no orders. */
  old?: boolean;
  marksFail?: boolean;
  dialsPods?: boolean;
  /** When the lower count stops being wanted. */
  calledOffAt?: number;
  /** How long the pods take to terminate after the write, as the interceptor sees it. */
  lagMs?: number;
}

const conditionsOf = (wait: ScaleInWait | undefined) =>
  updateConditions([], { ScalingIn: wait && scalingInCondition(wait) }, 1, new Date(0)) ?? [];

/** Takes an app from three pods to one, with an interceptor that obeys the condition and a ReplicaSet that removes the busiest pods. */
function play(setup: Setup) {
  const { requests = [], kind = "Deployment", chooseVictims = false, old = false, lagMs = 300 } = setup;
  const routes = [
    served("shop", { spec: { scaleTargetRef: { kind, name: "shop", service: "shop", port: 80 } } }),
  ];
  let pods = [0, 1, 2].map((index) => (kind === "StatefulSet" ? `shop-${index}` : `shop-abc-0000${index}`));
  const observe = () =>
    observed({ routes, slices: [podSlice(Object.fromEntries(pods.map((pod) => [pod, true])))] });
  let app = observe();
  const collector = new MetricCollector(() => 60_000, 0, CONFIG.longRequest);
  collector.setInterceptors(new Map([["a", true]]), 0);
  collector.record("a", { type: "hello", version: 1, scaleIn: !old }, 0);
  const gate = new ScaleInGate(app, collector, { ...CONFIG, chooseVictims }, setup.dialsPods ?? true);

  const queue = requests.toSorted(([a], [b]) => a - b);
  let open: { pod: string; since: number; until: number }[] = [];
  const marks = new Set<string>();
  const result = {
    loweredAt: Infinity,
    atRisk: 0,
    cut: 0,
    longestHoldMs: 0,
    reasons: [] as string[],
    marks,
    endedAt: 0,
  };
  let [replicas, arrivals, confirmed] = [3, 0, undefined as number | undefined];
  for (let now = 0; now < 2 * TIMEOUT_MS; now += STEP_MS) {
    const order = old ? undefined : scaleInOrderOf({ status: { conditions: conditionsOf(gate.wait) } });
    open = open.filter(({ until }) => until > now);
    const at = (pod: string) => open.filter((request) => request.pod === pod);
    const isHolding = order?.type === "Holding" && pods.length > order.podsLeft;
    while (!isHolding && queue[0] && queue[0][0] <= now) {
      const [arrivedAt, ms] = queue.shift()!;
      const usable = pods.filter((pod) => order?.type !== "Draining" || !order.pods.includes(pod));
      open.push({ pod: usable.sort((a, b) => at(a).length - at(b).length)[0]!, since: now, until: now + ms });
      result.longestHoldMs = Math.max(result.longestHoldMs, now - arrivedAt);
      collector.record("a", { type: "wake", key: KEY, held: 0 }, now);
      arrivals++;
    }
    if (now % 1000 === 0 || order?.id !== confirmed) {
      const sample = { key: KEY, spanMs: 1000, arrivals, busyMs: 0, open: open.length, held: 0, idleMs: 0 };
      collector.record("a", { type: "sample", ...sample, idleMs: open.length + arrivals > 0 ? 0 : now }, now);
      const busy = pods.filter((pod) => at(pod).length > 0);
      const figures = busy.map((name) => ({
        name,
        open: at(name).length,
        oldestMs: now - at(name)[0]!.since,
      }));
      if (!old) collector.record("a", { type: "pods", key: KEY, pods: figures, order: order?.id }, now);
      collector.record("a", { type: "tick" }, now);
      [arrivals, confirmed] = [0, order?.id];
    }

    if (pods.length > replicas && now >= result.loweredAt + lagMs) {
      const rank = (pod: string) =>
        kind === "StatefulSet" ? pods.indexOf(pod) : marks.has(pod) ? 1e9 : at(pod).length;
      pods = pods.toSorted((a, b) => rank(a) - rank(b)).slice(0, replicas);
      result.cut = open.filter(({ pod, until }) => !pods.includes(pod) && until > now + GRACE_MS).length;
      app = observe();
    }
    const isWanted = replicas > 1 && now >= WANTED_AT && now < (setup.calledOffAt ?? Infinity);
    const wanted = isWanted ? ({ replicas: 1, reason: { type: "Maximum", bound: 1 } } as const) : undefined;
    const write = gate.pass(app, wanted, replicas, now);
    if (write)
      [replicas, result.loweredAt, result.atRisk] = [write.replicas, now, write.scaleIn?.atRisk ?? 0];
    for (const change of gate.markChanges(app)) {
      if (!setup.marksFail) marks[change.marked ? "add" : "delete"](change.pod);
      gate.markChanged(change, !setup.marksFail, now);
    }
    if (gate.wait && gate.wait.type !== result.reasons.at(-1)) result.reasons.push(gate.wait.type);
    result.endedAt = now;
    if (now > WANTED_AT && !isWanted && !gate.isUnderWay && pods.length === replicas) break;
  }
  return result;
}

const every = (gapMs: number, ms: number) =>
  Array.from({ length: (2 * TIMEOUT_MS) / gapMs }, (_, index) => [index * gapMs, ms] as const);
const THREE_LONG = [0, 0, 0].map(() => [1000, 40_000] as const);

describe("when any pod may go", () => {
  test("an app without requests is lowered at once, and one with short ones after they were reported, both with no condition", () => {
    expect(play({})).toMatchObject({ loweredAt: WANTED_AT, reasons: [] });
    expect(play({ requests: every(100, 300) })).toMatchObject({ loweredAt: WANTED_AT + 1500, reasons: [] });
  });

  test("the count falls after the long requests have ended", () => {
    const result = play({ requests: THREE_LONG });
    expect(result).toMatchObject({ loweredAt: 41_100, cut: 0, reasons: ["LongRequests", "Holding"] });
  });

  test("an app's first long request is waited for, though it has only just begun", () => {
    expect(play({ requests: [[WANTED_AT, 40_000]] })).toMatchObject({ loweredAt: 50_100, cut: 0 });
  });

  test("a request that comes between the write and the pods' end is held until then", () => {
    const result = play({ requests: [...THREE_LONG, [41_200, 40_000]] });
    expect(result).toMatchObject({ loweredAt: 41_100, cut: 0, longestHoldMs: 300 });
  });

  test("a request that comes between the last report and the hold calls the hold off", () => {
    const result = play({ requests: [...THREE_LONG, [41_000, 40_000]] });
    expect(result).toMatchObject({ loweredAt: 81_100, cut: 0 });
  });

  test("long requests that always overlap are cut at the timeout, and that is reported", () => {
    const result = play({ requests: every(20_000, 40_000) });
    expect(result).toMatchObject({ loweredAt: WANTED_AT + TIMEOUT_MS, atRisk: 2, reasons: ["LongRequests"] });
  });

  test("a busy app that once had a long request is lowered after half the timeout, and never held", () => {
    const result = play({ requests: [[0, 5000], ...every(100, 300)] });
    expect(result).toMatchObject({ loweredAt: WANTED_AT + TIMEOUT_MS / 2, atRisk: 0, longestHoldMs: 0 });
  });

  test.each([
    ["has no chooseVictims", {}],
    ["sends to the cluster IP", { chooseVictims: true, dialsPods: false }],
  ])("no pod is drained if the shard %s", (_, setup) => {
    expect(play({ ...setup, requests: THREE_LONG }).reasons).toEqual(["LongRequests", "Holding"]);
  });

  test("an interceptor that knows no orders delays a scale-in only while it has a long request", () => {
    const setup = { old: true, chooseVictims: true };
    expect(play({ ...setup, requests: THREE_LONG })).toMatchObject({
      loweredAt: 41_000,
      cut: 0,
      reasons: ["LongRequests"],
    });
    expect(play({ ...setup, requests: every(100, 300) }).loweredAt).toBe(WANTED_AT + 1500);
  });
});

describe("when the victims are known", () => {
  test.each([{ chooseVictims: true }, { kind: "StatefulSet" as const }])(
    "%j cuts none of requests that always overlap",
    (setup) => {
      const result = play({ ...setup, requests: every(5000, 40_000) });
      expect(result).toMatchObject({ cut: 0, atRisk: 0, longestHoldMs: 0, reasons: ["Draining"] });
      expect(result.loweredAt).toBeLessThanOrEqual(WANTED_AT + 42_000);
      expect(result.marks.size).toBe(setup.kind ? 0 : 2);
    },
  );

  test("the busy pod stays, so nothing waits for its request", () => {
    expect(play({ chooseVictims: true, requests: [[0, 1e6]] })).toMatchObject({
      loweredAt: WANTED_AT + 1100,
      cut: 0,
    });
  });

  test("connections that never end are cut at the timeout", () => {
    const result = play({ chooseVictims: true, requests: THREE_LONG.map(() => [0, 1e9]) });
    expect(result).toMatchObject({ loweredAt: WANTED_AT + TIMEOUT_MS + 1000, atRisk: 2, cut: 2 });
  });

  test("the drain lasts until the pods have terminated, however late that is", () => {
    const result = play({ kind: "StatefulSet", requests: every(1000, 40_000), lagMs: 60_000 });
    expect(result.cut).toBe(0);
    expect(result.endedAt).toBe(result.loweredAt + 61_000);
  });

  test("a drain that is called off after the marks were set removes them", () => {
    const result = play({ chooseVictims: true, calledOffAt: WANTED_AT + 500 });
    expect(result).toMatchObject({ loweredAt: Infinity, marks: new Set(), endedAt: WANTED_AT + 500 });
  });

  test("if a mark is refused, the scale-in waits as if any pod could go", () => {
    const result = play({ chooseVictims: true, marksFail: true, requests: [[0, 40_000]] });
    expect(result).toMatchObject({ cut: 0, reasons: ["Draining", "LongRequests", "Holding"] });
  });
});

test("whatever the requests, none is cut before half the timeout, no hold is long, and the count falls within the timeout", async () => {
  const request = fc.tuple(
    fc.nat(900).map((step) => step * STEP_MS),
    fc.constantFrom(100, 1500, 8000, 40_000),
  );
  const setups = fc.record({
    // Only an app's very first long request can slip through.
    requests: fc.array(request, { maxLength: 25 }).map((requests) => [[0, 4000] as const, ...requests]),
    kind: fc.constantFrom("Deployment" as const, "StatefulSet" as const),
    chooseVictims: fc.boolean(),
    marksFail: fc.boolean(),
    lagMs: fc.constantFrom(100, 1500),
  });
  await fc.assert(
    fc.property(setups, (setup) => {
      const { cut, loweredAt, longestHoldMs } = play(setup);
      expect(cut).toBe(0);
      expect(loweredAt).toBeLessThan(WANTED_AT + TIMEOUT_MS / 2);
      expect(longestHoldMs).toBeLessThan(2000);
    }),
    seeded(17, 100),
  );
});

describe("the victims", () => {
  const victims = (
    kind: string,
    replicas: number,
    target: number,
    pods: Record<string, number | false>,
    chosen: string[] = [],
  ) =>
    findVictims(
      {
        workload: { apiVersion: "apps/v1", kind, name: "shop" },
        replicas,
        pods: new Map(Object.entries(pods).map(([name, open]) => [`shop-${name}`, open !== false])),
        byPod: new Map(
          Object.entries(pods).map(([name, open]) => [`shop-${name}`, { open: open || 0, oldestMs: 0 }]),
        ),
        mayMark: true,
        chosen: chosen.map((name) => `shop-${name}`),
      },
      target,
    )?.pods.map((name) => name.slice("shop-".length));

  test("of a Deployment are its unready pods, then those already chosen, then the least busy", () => {
    const pods = { "x-aaaaa": 3, "x-bbbbb": 1, "x-ccccc": 2, "x-ddddd": false as const };
    expect(victims("Deployment", 4, 2, pods)).toEqual(["x-bbbbb", "x-ddddd"]);
    expect(victims("deployment", 4, 2, pods, ["x-aaaaa", "x-bbbbb"])).toEqual(["x-bbbbb", "x-ddddd"]);
    expect(victims("Deployment", 4, 2, pods, ["x-aaaaa"])).toEqual(["x-aaaaa", "x-ddddd"]);
    expect(victims("Deployment", 6, 4, pods)).toEqual([]);
  });

  test("of a StatefulSet are its highest ordinals, also those that have no pod yet", () => {
    expect(victims("StatefulSet", 3, 1, { 0: 0, 1: 0, 2: 9 })).toEqual(["1", "2"]);
    expect(victims("StatefulSet", 3, 2, { 9: 0, 10: 0, 11: 0 })).toEqual(["11"]);
    expect(victims("StatefulSet", 4, 1, { 0: 0, 1: 0, "proxy-0": 0 })).toEqual(["1", "2", "3"]);
  });

  test.each<[string, Parameters<typeof victims>]>([
    ["during a rollout", ["Deployment", 2, 1, { "x-aaaaa": 0, "y-bbbbb": 0 }]],
    ["with more pods than replicas", ["Deployment", 2, 1, { "x-aaaaa": 0, "x-bbbbb": 0, "x-ccccc": 0 }]],
    ["if no ready pod would be left", ["StatefulSet", 2, 1, { 0: false, 1: 0 }]],
    ["for another kind", ["Rollout", 2, 1, { "x-aaaaa": 0, "x-bbbbb": 0 }]],
  ])("are not known %s", (_, facts) => {
    expect(victims(...facts)).toBeUndefined();
  });

  test("are few enough for a condition's message, which gives them back whole", () => {
    const many = Object.fromEntries(Array.from({ length: 300 }, (_, ordinal) => [ordinal, 0]));
    const pods = victims("StatefulSet", 300, 1, many)!.map((name) => name.padStart(253, "a"));
    const conditions = conditionsOf({ type: "Draining", pods, id: 7, renewal: 2 });
    expect(pods).toHaveLength(MAX_VICTIMS);
    expect(conditions[0]!.message.length).toBeLessThan(32_768);
    expect(scaleInOrderOf({ status: { conditions } })).toEqual({ type: "Draining", pods, id: 7 });
  });

  test("get a lower cost than any that an earlier scale-in left behind", () => {
    const [earlier, later] = [Date.UTC(2030, 0), Date.UTC(2090, 0)].map(deletionCostAt);
    expect(earlier).toBeLessThan(0);
    expect(later).toBeLessThan(earlier!);
    expect(later).toBeGreaterThan(-(2 ** 31));
  });
});
