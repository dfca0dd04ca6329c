import { describe, expect, test } from "@jest/globals";
import { MetricCollector } from "../../../services/scaler/collector/metric-collector.ts";
import { AppScaler } from "../../../services/scaler/policy/app-scaler.ts";
import { ScaleCache } from "../../../services/scaler/policy/scale-cache.ts";
import { StartMonitor } from "../../../services/scaler/policy/start-monitor.ts";
import { CONFIG, hpa, observed, PAUSED, READY, served } from "./fixtures.ts";

const PROBLEM = { reason: "ScaleRefused", message: "change freeze" };
const shop = (options: any = {}) => [
  served("shop", { ...options, spec: { scaledownPeriod: 30, ...options.spec } }),
];
const reporting = (reason: string) =>
  shop({ conditions: [READY, { type: "Scaling", reason, message: "said" }] });

/** A leader that reads the count, decides and writes once a second. The app's idle period is 30 s. */
function lead(replicas: number, cluster: any = {}) {
  cluster = { routes: shop(), pods: "ready", ...cluster };
  const tracked = { app: observed(cluster), cache: new ScaleCache() };
  const collector = new MetricCollector(() => 120_000, 0);
  collector.setInterceptors(new Map([["a", true]]), 0);
  const scaler = new AppScaler(tracked, collector, CONFIG, 0);
  const leader = {
    scaler,
    cache: tracked.cache,
    now: 0,
    replicas,
    /** Each as `second: replicas reason`. */
    writes: [] as string[],
    change(changes: any) {
      cluster = { ...cluster, ...changes };
      tracked.app = observed({ ...cluster, before: tracked.app, now: leader.now });
    },
    runUntil(second: number, open = 0) {
      while (leader.now < second * 1000) {
        const now = (leader.now += 1000);
        const sample = { spanMs: 1000, arrivals: open, busyMs: open * 1000, open: 0, held: 0, idleMs: 0 };
        if (open > 0)
          collector.record("a", { type: "sample", key: "HTTPScaledObject/store/shop", ...sample }, now);
        collector.record("a", { type: "tick" }, now);
        tracked.cache.beginRead(now)({ replicas: leader.replicas, resourceVersion: "1" });
        const write = scaler.nextWrite(now);
        if (!write) continue;
        tracked.cache.beginWrite(leader.replicas, now)({ replicas: write.replicas, resourceVersion: "1" });
        leader.replicas = write.replicas;
        leader.writes.push(`${now / 1000}: ${write.replicas} ${write.reason.type}`);
      }
      return leader;
    },
    health: () => scaler.health(leader.now),
    isSettled: () => scaler.isSettled(leader.now),
  };
  return leader;
}

describe("the leader", () => {
  test("wakes an app for a request, and puts it to sleep an idle period after the last", () => {
    expect(lead(0).runUntil(9).runUntil(20, 1).runUntil(200).writes).toEqual(["10: 1 Request", "50: 0 Idle"]);
  });

  test("decides nothing before it has read the count", () => {
    const { scaler } = lead(0, { routes: shop({ spec: { replicas: { min: 2 } } }) });
    expect([scaler.nextWrite(1000), scaler.desired]).toEqual([undefined, undefined]);
  });

  test("leaves the count alone while it may only wake the app, and then waits a stable window", () => {
    const leader = lead(5, { synced: false }).runUntil(100, 1);
    expect(leader.scaler.desired).toBeUndefined();
    leader.change({ synced: true });
    expect(leader.runUntil(200, 1).writes).toEqual(["163: 1 LowLoad"]);
    expect(leader.scaler.desired).toBe(1);
  });

  test("starts the idle period only when a handover has ended", () => {
    const leader = lead(1, { handingOver: true }).runUntil(100);
    leader.change({ handingOver: false });
    expect(leader.runUntil(200).writes).toEqual(["130: 0 Idle"]);
  });

  test("keeps an app awake for a stable window after even a short handover", () => {
    const leader = lead(1, { handingOver: true }).runUntil(1);
    leader.change({ handingOver: false });
    expect(leader.runUntil(100).writes).toEqual(["60: 0 Idle"]);
  });
});

describe("someone else's change of the count", () => {
  test("is undone after the idle period if the app is idle", () => {
    const leader = lead(0).runUntil(99);
    leader.replicas = 3;
    expect(leader.runUntil(200).writes).toEqual(["130: 0 Idle"]);
  });

  test("is undone after a stable window if the app is in use", () => {
    const leader = lead(1).runUntil(99, 1);
    leader.replicas = 3;
    expect(leader.runUntil(200, 1).writes).toEqual(["162: 1 LowLoad"]);
  });

  /** Sets the count to `replicas` at 100 s, 200 s and 300 s, each time just after the leader has put the app to sleep. */
  function resetThreeTimes(replicas: number, open: number) {
    const leader = lead(1);
    for (const second of [100, 200, 300]) {
      leader.runUntil(second - 1).replicas = replicas;
      leader.runUntil(second, open);
    }
    return leader;
  }

  test("makes the leader back off the third time that it undoes a write", () => {
    const leader = resetThreeTimes(2, 0);
    expect(leader.runUntil(899).health().contested).toBe(true);
    expect(leader.isSettled()).toBe(false);
    expect(leader.runUntil(900).health().contested).toBe(false);
    expect(leader.writes).toEqual(["30: 0 Idle", "130: 0 Idle", "230: 0 Idle", "900: 0 Idle"]);
  });

  test("is no reset if it looks like another scaler replica's wake-up", () => {
    expect(resetThreeTimes(1, 1).health().contested).toBe(false);
    expect(resetThreeTimes(1, 0).health().contested).toBe(true);
  });

  test("is no reset if an HPA moves the count above zero", () => {
    const leader = lead(0, { hpas: [hpa(2)] });
    for (const second of [100, 200, 300]) {
      leader.runUntil(second - 1).runUntil(second, 1).replicas = 5;
      leader.runUntil(second + 1);
    }
    expect(leader.health().contested).toBe(false);
    expect(leader.writes.slice(0, 2)).toEqual(["100: 2 Request", "130: 0 Idle"]);
  });
});

describe("a workload's health", () => {
  test("is never ready after two minutes with replicas and no ready pod, until one is ready", () => {
    const leader = lead(1, { pods: "unready" });
    expect(leader.runUntil(119, 1).health().start).toBe("SlowStart");
    expect(leader.runUntil(120, 1).health().start).toBe("NeverReady");
    leader.change({ pods: "ready" });
    expect(leader.runUntil(122, 1).health().start).toBeUndefined();
  });

  test("is slow 20 s after a follower first saw the unready pod, not 20 s after it began to lead", () => {
    const monitor = new StartMonitor(observed({ pods: "unready" }), 120_000, 15_000);
    expect([monitor.problem(19_999), monitor.problem(20_000)]).toEqual([undefined, "SlowStart"]);
  });

  test("is taken over from the last leader's condition", () => {
    const health = (reason: string) =>
      lead(1, { routes: reporting(reason), pods: "unready" })
        .runUntil(1)
        .health();
    const healthy = {
      problem: undefined,
      contested: false,
      idle: false,
      scale: { replicas: 1, resourceVersion: "1" },
      awake: { state: "Waking", reason: { type: "Found" } },
    };
    expect(health("NeverReady")).toEqual({ ...healthy, start: "NeverReady" });
    expect(health("ReplicasContested")).toEqual({ ...healthy, contested: true });
    expect(health("ScaleRefused")).toEqual({
      ...healthy,
      problem: { reason: "ScaleRefused", message: "said" },
    });
    expect(health("Paused")).toEqual(healthy);
  });

  test("forgets a refused write once no write has been needed for two stable windows", () => {
    const leader = lead(0);
    leader.cache.writeProblem = { problem: PROBLEM, at: 0 };
    expect(leader.runUntil(120).health().problem).toEqual(PROBLEM);
    expect(leader.runUntil(121).health().problem).toBeUndefined();
  });
});

describe("an app has settled", () => {
  test("once it is at its minimum and its windows are empty", () => {
    const leader = lead(0).runUntil(10, 1);
    expect(leader.runUntil(70).isSettled()).toBe(false);
    expect(leader.runUntil(71).isSettled()).toBe(true);
    leader.cache.invalidate();
    expect(leader.isSettled()).toBe(false);
  });

  test.each([
    ["it is paused", { routes: shop({ annotations: PAUSED }) }],
    [
      "an HPA scales it and it never sleeps",
      { routes: shop({ spec: { replicas: { min: 1 } } }), hpas: [hpa()] },
    ],
    ["another shard owns it", { routes: shop({ owner: "theirs" }) }],
  ])("even under load if %s, but not while it waits for a pod", (_when, cluster) => {
    expect(lead(3, cluster).runUntil(5, 1).isSettled()).toBe(true);
    expect(
      lead(3, { ...cluster, pods: "none" })
        .runUntil(5, 1)
        .isSettled(),
    ).toBe(false);
  });
});

describe("an app that is starting", () => {
  const afterOneRequest = () => lead(0, { pods: "none" }).runUntil(1, 1);

  test("has a whole idle period from its first ready pod", () => {
    const leader = afterOneRequest().runUntil(100);
    leader.change({ pods: "ready" });
    expect(leader.runUntil(300).writes).toEqual(["1: 1 Request", "130: 0 Idle"]);
  });

  test("sleeps an idle period after the start timeout, and is known to have failed until a pod is ready", () => {
    const leader = afterOneRequest();
    expect(leader.runUntil(700).writes).toEqual(["1: 1 Request", "632: 0 StartTimeout"]);
    expect(leader.health().start).toBe("StartFailed");
    leader.runUntil(701, 1).change({ pods: "ready" });
    expect(leader.runUntil(702).health().start).toBeUndefined();
  });
});

describe("an app with traffic that is not seen", () => {
  const directRoutes = [{ kind: "HTTPRoute", namespace: "store", name: "own", service: "store/shop" }];
  const foreignRoutes = [{ route: served("other", { service: "admin" }).route, shard: "theirs" }];

  test("is woken for a direct route, and has an idle period after that has gone", () => {
    const leader = lead(0, { directRoutes }).runUntil(500);
    leader.change({ directRoutes: [] });
    expect(leader.runUntil(600).writes).toEqual(["1: 1 DirectRoute", "530: 0 Idle"]);
  });

  test.each([{ directRoutes }, { foreignRoutes }])("is scaled up, but never down (%#)", (cluster) => {
    expect(lead(1, cluster).runUntil(100, 450).runUntil(900).replicas).toBe(5);
  });

  test("outlasts the start timeout while its Service misses its pods, and has an idle period after that", () => {
    const conditions = [{ type: "BackendReady", status: "False", reason: "SelectorMismatch" }];
    const leader = lead(1, { routes: shop({ conditions }), pods: "none" }).runUntil(900);
    leader.change({ routes: shop(), pods: "ready" });
    expect(leader.runUntil(1000).writes).toEqual(["930: 0 Idle"]);
  });

  test("sleeps if its route object allows direct routes", () => {
    const routes = shop({ annotations: { "shardgate.dev/allow-direct-routes": " True" } });
    expect(lead(1, { directRoutes, routes }).runUntil(100).writes).toEqual(["30: 0 Idle"]);
  });

  test("has an idle period after its busy route object has been replaced", () => {
    const next = served("next", { spec: { scaledownPeriod: 30 } });
    const leader = lead(1, { routes: [...shop(), next] }).runUntil(100, 1);
    leader.change({ routes: [next] });
    expect(leader.runUntil(200).writes).toEqual(["130: 0 Idle"]);
  });
});

test.each([
  ["paused-scale-in", 1, [3, 3]],
  ["paused-scale-out", 2, [2, 0]],
  ["paused-scale-out", 0, [0, 0]],
  ["force-activation", 0, [3, 1]],
])("with %s, an app at %d has these counts under load and then idle: %j", (name, replicas, counts) => {
  const leader = lead(replicas, {
    routes: shop({ annotations: { [`autoscaling.keda.sh/${name}`]: "true" } }),
  });
  expect([leader.runUntil(100, 250).replicas, leader.runUntil(400).replicas]).toEqual(counts);
});

test("a wake-up within the idle period does not claim that a request has just arrived", () => {
  const leader = lead(1).runUntil(10, 1).runUntil(19);
  leader.replicas = 0;
  expect(leader.runUntil(21).writes).toEqual(["20: 1 RecentRequest"]);
});
