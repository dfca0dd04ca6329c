import { describe, expect, test } from "@jest/globals";
import { NO_MEMORY } from "../../../services/scaler/policy/environment/memory.ts";
import { observeEnvironment, stepsWithSaved } from "../../../services/scaler/policy/environment/observe.ts";
import { dueToStop } from "../../../services/scaler/policy/environment/order.ts";
import { planEnvironment } from "../../../services/scaler/policy/environment/plan.ts";
import { summarize } from "../../../services/scaler/policy/environment/summary.ts";
import { reportOf } from "../../../services/scaler/policy/report.ts";
import { ScaleCache } from "../../../services/scaler/policy/scale-cache.ts";
import { environmentsOf } from "../../../shared/model/environment.ts";
import { CONFIG, observed, scaledObject, served } from "../scaler/fixtures.ts";
import { environment, WORKLOADS } from "./fixtures.ts";

const START_SECONDS = 5;
const STOP_SECONDS = 2;
const UP = { db: 3, api: 2, web: 1, worker: 2 };
const CLIENT = { method: "GET", path: "/", userAgent: "curl", address: "10.0.0.1" };

/** Plays an Environment a second at a time, against workloads that start and stop by themselves. Both clocks start at zero. */
class Timeline {
  counts: Record<string, number>;
  status: any = {};
  /** Each write of a count, as `second name=count`. */
  writes: string[] = [];
  statusWrites = 0;
  now = 0;
  broken: string[] = [];
  facts: Record<string, object> = {};
  completeSince = 0;
  /** Replaces parts of each observation. */
  seen = {};
  /** Why a workload cannot be read, or written. */
  unreadable: Record<string, string> = {};
  refused: string[] = [];
  /** The scaler is killed, and replaced, before this many more writes. */
  killAfter = Infinity;
  spec: object;
  #changedAt: Record<string, number> = {};
  #lastActiveAt = -Infinity;
  #memory = NO_MEMORY;
  #caches = new Map<string, ScaleCache>();

  constructor(spec = {}, counts = UP) {
    this.spec = spec;
    this.counts = { ...counts };
  }

  request(): this {
    this.#lastActiveAt = this.now;
    this.#settle();
    return this;
  }

  scale(name: string, count: number): this {
    this.counts[name] = count;
    this.#changedAt[name] = this.now;
    this.#caches.get(name)?.invalidate();
    return this;
  }

  restart(): this {
    this.#memory = NO_MEMORY;
    this.#caches.clear();
    return this;
  }

  until(second: number): this {
    for (this.#settle(); this.now < second * 1000; this.#settle()) this.now += 1000;
    return this;
  }

  condition(type: string) {
    return this.status.conditions.find((condition: any) => condition.type === type);
  }

  report() {
    return reportOf(summarize(this.#observe(), this.#memory, CONFIG)!, this.now, this.now);
  }

  #settle(): void {
    for (let round = 0; this.#act(); round++) if (round > 50) throw new Error("the plans do not settle");
  }

  /** Makes the first call that the plan asks for, and returns whether there was one. */
  #act(): boolean {
    const seen = this.#observe();
    const plan = planEnvironment(seen, this.#memory, CONFIG);
    this.#memory = plan.memory;
    const reads = [...plan.read, ...seen.steps.filter(({ role, stale }) => role === "autoscale" && stale)];
    const read = reads.find(({ readProblem }) => !readProblem);
    const stop = plan.stop.find(({ count, writeProblem }) => count !== 0 && !writeProblem);
    const step = read ?? plan.wake.find(({ writeProblem }) => !writeProblem) ?? stop;
    if (!step && !plan.status) return false;
    if (!read && this.killAfter-- === 0) return Boolean(this.restart());
    if (!step) {
      this.statusWrites++;
      this.status = plan.status;
      return true;
    }
    const { name } = step.workload;
    const wanted = step === read ? undefined : step === stop ? 0 : this.counts[name] || step.wakeTo;
    const cache = this.#caches.get(name)!;
    if (this.unreadable[name])
      return Boolean((cache.readProblem = { reason: this.unreadable[name], message: "" }));
    if (step !== read && this.refused.includes(name))
      return Boolean(
        (cache.writeProblem = { problem: { reason: "ScaleRefused", message: "no" }, at: this.now }),
      );
    if (wanted !== undefined && wanted !== this.counts[name]) {
      this.writes.push(`${this.now / 1000} ${name}=${wanted}`);
      this.scale(name, wanted);
    }
    cache.beginRead(this.now)({ replicas: this.counts[name]!, resourceVersion: "1" });
    return true;
  }

  /** The database's Service has `publishNotReadyAddresses`. */
  #endpointsOf(name: string): object[] {
    const seconds = (this.now - (this.#changedAt[name] ?? -Infinity)) / 1000;
    const ready = seconds >= START_SECONDS && !this.broken.includes(name);
    if (this.counts[name]! > 0)
      return [
        {
          addresses: [`${name}-${this.#changedAt[name]}`],
          conditions: { ready: ready || name === "db", serving: ready },
        },
      ];
    return seconds < STOP_SECONDS
      ? [{ addresses: ["old"], conditions: { ready: false, terminating: true } }]
      : [];
  }

  #observe(): any {
    const { status, now, completeSince } = this;
    const web = served("web", { workload: "web", service: "web" });
    const built = environmentsOf([environment(this.spec)], [web.resource])[0]!;
    const app = observed({ routes: [{ ...web, environment: built }] });
    const steps = stepsWithSaved(built, status).map((step): any => {
      const { name } = step.workload;
      if (!this.#caches.has(name)) this.#caches.set(name, new ScaleCache());
      const slices = step.service ? [{ endpoints: this.#endpointsOf(name) }] : [];
      const empty = { serviceExists: true, directRoutes: [], scaledObjects: [] };
      return {
        step,
        cache: this.#caches.get(name),
        app: name === "web" ? app : undefined,
        slices,
        ...empty,
        ...this.facts[name],
      };
    });
    const members = [{ key: web.route.key, owner: "ours", app }];
    return {
      ...observeEnvironment({ shard: "ours", environment: built, status, steps, members, synced: true }),
      environment: built,
      status,
      completeSince,
      now,
      wallNow: now,
      role: built.problem ? "standDown" : "lead",
      activity: { open: 0, held: 0, lastActiveAt: this.#lastActiveAt, client: CLIENT, firstClient: CLIENT },
      ...this.seen,
    };
  }
}

/** Asleep by the 100th second, with nothing on record. */
function asleep(spec = {}, counts = UP): Timeline {
  const timeline = new Timeline(spec, counts).until(100);
  expect(timeline.status.state).toBe("Asleep");
  return Object.assign(timeline, { writes: [], statusWrites: 0 });
}

test("a member wakes to its wake-replicas, in one write", () => {
  const web = served("web", {
    workload: "web",
    service: "web",
    annotations: { "shardgate.dev/wake-replicas": "4" },
  });
  const timeline = Object.assign(asleep(), { facts: { web: { app: observed({ routes: [web] }) } } });
  expect(
    timeline
      .request()
      .until(130)
      .writes.filter((write) => write.includes("web")),
  ).toEqual([expect.stringMatching(/web=4$/)]);
});

describe("going to sleep", () => {
  test("waits for the pods of each workload, and the whole stop timeout for one without a Service", () => {
    const { writes, status } = new Timeline().until(100);
    expect(writes).toEqual(["60 web=0", "60 worker=0", "62 api=0", "90 db=0"]);
    expect(status.savedReplicas.map(({ name, replicas }: any) => `${name}=${replicas}`)).toEqual([
      "db=3",
      "api=2",
      "worker=2",
    ]);
  });

  test("is broken off if a workload without a Service has been started again by the end of its wait", () => {
    const timeline = new Timeline().until(70);
    timeline.counts.worker = 1;
    expect(timeline.until(110).counts).toEqual({ ...UP, worker: 1 });
  });

  test.each([
    [{}, ["db", "api"]],
    [{ stale: true }, ["api"]],
    [{ reading: true }, ["api"]],
  ])("does not stop what a workload needs while its zero is in doubt: %j", (doubt, due) => {
    const steps = [
      { key: "db", needs: [], role: "restore", service: "db" },
      { key: "api", needs: ["db"], role: "restore", service: "api", ...doubt },
    ];
    const memory: any = { steps: new Map([["api", { zeroSince: 0 }]]) };
    expect(dueToStop({ steps, now: 60_000 } as any, memory, 30_000).map(({ key }) => key)).toEqual(due);
  });

  test("is broken off by a request, which starts only what has stopped", () => {
    const timeline = new Timeline().until(61).request().until(80);
    expect(timeline.writes).toEqual(["60 web=0", "60 worker=0", "61 web=1", "61 worker=2"]);
    expect(timeline.status).toMatchObject({
      state: "Awake",
      savedReplicas: undefined,
      usualWakeSeconds: undefined,
    });
  });

  test.each([
    ["requests may go unseen", { completeSince: Infinity }, "UnseenTraffic"],
    ["a workload's Service is missing", { facts: { db: { serviceExists: false } } }, "Fault"],
    [
      "a ScaledObject has a workload",
      { facts: { worker: { scaledObjects: [scaledObject({}, "worker")] } } },
      "Fault",
    ],
    [
      "a Service is exposed",
      { facts: { db: { directRoutes: [{ kind: "Service", namespace: "store", name: "db" }] } } },
      "DirectRoute",
    ],
  ])("does not begin while %s", (_what, setup, reason) => {
    const timeline = Object.assign(new Timeline(), setup).until(200);
    expect(timeline.writes).toEqual([]);
    expect(timeline.report()).toMatchObject({ keptAwakeBy: { reason }, sleepsAt: undefined });
  });

  test("is announced for an idle period after the last request, or for the end of an awake window", () => {
    const report = (spec = {}) => new Timeline(spec).until(20).request().until(30).report();
    expect(report()).toMatchObject({
      lastRequest: { at: "1970-01-01T00:00:20.000Z", client: CLIENT },
      sleepsAt: "1970-01-01T00:01:20.000Z",
    });
    const schedule = { timeZone: "UTC", awake: [{ from: "00:00", to: "08:00" }] };
    expect(report({ schedule })).toMatchObject({
      keptAwakeBy: { reason: "Schedule" },
      sleepsAt: "1970-01-01T08:00:00.000Z",
    });
  });
});

describe("waking", () => {
  test("starts each workload when what it needs is ready, with two writes of the status", () => {
    const timeline = asleep().request().until(130);
    expect(timeline.writes).toEqual(["100 db=3", "105 api=2", "105 worker=2", "110 web=1"]);
    expect(timeline).toMatchObject({ statusWrites: 2, status: { state: "Awake", usualWakeSeconds: 15 } });
    expect(timeline.condition("Awake").message).toBe('woken by GET / from 10.0.0.1 ("curl")');
  });

  test("prefers `replicas`, leaves at zero what was there, and gives one replica to what is needed", () => {
    const workloads = WORKLOADS.map((entry) => (entry.name === "api" ? { ...entry, replicas: 5 } : entry));
    const timeline = asleep({ workloads }, { ...UP, worker: 0 });
    timeline.status.savedReplicas.shift();
    expect(timeline.request().until(130).counts).toEqual({ db: 1, api: 5, web: 1, worker: 0 });
  });

  test("takes the count that a workload was given while awake", () => {
    const timeline = asleep().request().until(130).scale("db", 7).scale("worker", 0).until(300);
    expect(timeline.request().until(330).counts).toEqual({ ...UP, db: 7, worker: 0 });
  });

  test("names a step that never gets ready, starts nothing after it, and gives up in the end", () => {
    const timeline = Object.assign(asleep(), { broken: ["api"] })
      .request()
      .until(224);
    expect(timeline.condition("Ready").status).toBe("True");
    expect(timeline.until(225).status.neverReady).toEqual(["api"]);
    expect(timeline.condition("Ready")).toMatchObject({
      reason: "NeverReady",
      message: expect.stringMatching(/^spec\.workloads\[1\]: Deployment api /),
    });
    expect(timeline.counts.web).toBe(0);
    timeline.statusWrites = 0;
    expect(timeline.restart().until(240).statusWrites).toBe(0);

    expect(timeline.until(1000).status.state).toBe("Asleep");
    expect(timeline.condition("Ready").reason).toBe("StartFailed");
    timeline.broken = [];
    expect(timeline.request().until(1030).counts).toEqual(UP);
    expect(timeline.condition("Ready").status).toBe("True");
  });

  test("follows when someone starts one of its workloads", () => {
    const timeline = asleep().scale("db", 1).until(130);
    expect(timeline.counts).toEqual({ ...UP, db: 1 });
    expect(timeline.condition("Awake").message).toBe("woken: StatefulSet db was given replicas");
  });
});

describe("in an asleep window", () => {
  const schedule = { timeZone: "UTC", asleep: [{ from: "00:00", to: "00:10" }] };

  test("a workload that someone starts is stopped again, but not at once", () => {
    const timeline = asleep({ schedule }).scale("db", 1).until(300);
    expect(timeline.writes).toEqual(["160 db=0"]);
    expect(timeline).toMatchObject({ status: { state: "Asleep" }, statusWrites: 3 });
  });

  test("a request does not wake it, then or when the window ends", () => {
    expect(asleep({ schedule }).until(599).request().until(700).writes).toEqual([]);
    expect(asleep({ schedule }).until(601).request().writes).toEqual(["601 db=3"]);
  });
});

test("a scaler that is killed before any one write of a sleep and a wake-up loses no count", () => {
  for (let killAfter = 0; ; killAfter++) {
    const timeline = Object.assign(new Timeline(), { killAfter }).until(200);
    expect(timeline.counts).toEqual({ db: 0, api: 0, web: 0, worker: 0 });
    expect(timeline.request().until(230)).toMatchObject({ counts: UP, status: { state: "Awake" } });
    if (timeline.killAfter < 0) continue;
    expect(killAfter).toBeGreaterThan(12);
    break;
  }
});

test("a new scaler writes nothing, asleep or awake", () => {
  expect(asleep().restart().until(200)).toMatchObject({ writes: [], statusWrites: 0 });
  const awake = Object.assign(new Timeline().until(10), { statusWrites: 0 });
  expect(awake.restart().until(30)).toMatchObject({ writes: [], statusWrites: 0 });
});

describe("a fault", () => {
  test("in `service` neither holds a running app's requests nor keeps the rest asleep", () => {
    const typo = Object.assign(new Timeline(), { broken: ["db"] }).until(1);
    expect(typo.status.state).toBe("Awake");
    expect(typo.until(200).condition("Ready").reason).toBe("NeverReady");
    expect(typo.writes).toEqual([]);

    const gone = Object.assign(asleep(), { facts: { db: { serviceExists: false, slices: [] } } });
    expect(gone.request().until(130)).toMatchObject({ counts: UP, status: { state: "Awake" } });
  });

  test("of a workload that was never put to sleep does not hold a deletion back", () => {
    const timeline = Object.assign(new Timeline(), { unreadable: { db: "WorkloadForbidden" } }).until(100);
    expect(timeline.status.state).toBe("Awake");
    expect(timeline.condition("Ready").reason).toBe("WorkloadForbidden");
    timeline.status.state = "Waking";
    timeline.seen = { role: "standDown", deletedAt: 100_000 };
    expect(timeline.until(101).status.state).toBeUndefined();
  });

  test("of a sleeping workload holds a deletion back for five minutes", () => {
    const timeline = Object.assign(asleep(), {
      refused: ["db"],
      seen: { role: "standDown", deletedAt: 100_000 },
    });
    expect(timeline.until(400).status.savedReplicas).toContainEqual(expect.objectContaining({ name: "db" }));
    expect(timeline.until(401).status).toMatchObject({ state: undefined, savedReplicas: undefined });
    expect(timeline.counts).toEqual({ ...UP, db: 0 });
  });

  test("that refuses a zero is reported once, also across a restart", () => {
    const timeline = Object.assign(new Timeline(), { refused: ["db"] }).until(100);
    expect(timeline.condition("Ready")).toMatchObject({
      reason: "ScaleRefused",
      message: "spec.workloads[0]: no",
    });
    timeline.statusWrites = 0;
    expect(timeline.restart().until(200).statusWrites).toBe(0);
  });
});

test("a replica that does not lead wakes a workload only to a count that it has seen", () => {
  const follower = (): Timeline => Object.assign(asleep(), { seen: { role: "wake" } });
  expect(follower().request().writes).toEqual(["100 db=3"]);
  const lagging = follower();
  lagging.status = { ...lagging.status, state: "Sleeping", savedReplicas: undefined };
  expect(lagging.request().writes).toEqual([]);
});
