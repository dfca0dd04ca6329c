/** The command's queries and the dashboard's, against a real Prometheus that holds a known day. */
import { afterAll, beforeAll, describe, expect, test } from "@jest/globals";
import { parseAddress } from "../../../services/cli/savings/address.ts";
import { readHistory } from "../../../services/cli/savings/history.ts";
import { periodOf } from "../../../services/cli/savings/period.ts";
import { Prometheus } from "../../../services/cli/savings/prometheus.ts";
import { buildReport, type SavingsReport } from "../../../services/cli/savings/report.ts";
import { addRecordedRequests, type Requests } from "../../../services/cli/savings/requests.ts";
import { dashboards, interpolate } from "../../support/dashboards.ts";
import { freePort } from "../../support/ports.ts";
import { startPrometheus, type PrometheusServer } from "../../support/prometheus-server.ts";
import { SavingsHistory, type Span } from "../../support/savings-history.ts";

const HOUR = 3600;
const GIB = 2 ** 30;
const START = Date.parse("2025-03-10T00:00:00Z") / 1000;
const END = START + 24 * HOUR;
const PRICES = { cpu: 0.04, memory: 0.005 };

const preview = {
  namespace: "pr-1",
  name: "preview",
  kind: "Environment",
  workloads: { "Deployment/web": 2, "StatefulSet/db": 3 },
};
const handedOver = { namespace: "store", name: "moved" };
const checked = Array.from({ length: 144 }, (_, i): Span[] => [
  [i / 6, (i + 0.3) / 6, "Requests"],
  [(i + 0.3) / 6, (i + 1) / 6, "Asleep"],
]).flat();

const history = new SavingsHistory(START)
  // Deleted at 20:00, after 14 hours of sleep.
  .app(preview, [
    [2, 4, "Requests"],
    [4, 12, "Asleep"],
    [12, 14, "Command"],
    [14, 20, "Asleep"],
  ])
  .pod({
    namespace: "pr-1",
    name: "web-old-a",
    owner: "Deployment/web",
    from: 2,
    to: 4,
    containers: [{ cpu: 9, memory: 9 * GIB }],
  })
  .pod({
    namespace: "pr-1",
    name: "web-new-b",
    owner: "Deployment/web",
    from: 12,
    to: 14,
    containers: [
      { cpu: 0.2, memory: GIB / 4 },
      { cpu: 0.2, memory: GIB / 4 },
      { cpu: 0.1, memory: GIB / 2, init: "sidecar" },
      { cpu: 0.3, memory: GIB / 8, init: "once" },
    ],
  })
  .pod({
    namespace: "pr-1",
    name: "db-0",
    owner: "StatefulSet/db",
    from: 2,
    to: 4,
    containers: [{ cpu: 7, memory: 7 * GIB }],
  })
  .pod({
    namespace: "pr-1",
    name: "db-0",
    owner: "StatefulSet/db",
    from: 12,
    to: 14,
    containers: [
      { cpu: 1, memory: GIB },
      { cpu: 0.5, memory: 2 * GIB, init: "once" },
    ],
  })
  // Two leaders agree from 5:00 to 6:00. Two shards disagree from 11:00 to 12:00. Its last pod ran two days before.
  .app(handedOver, [[-1, 6, "Asleep"]], { intervalSeconds: 15 })
  .app(handedOver, [[5, 12, "Asleep"]], { scaler: "scaler-1", intervalSeconds: 120 })
  .app(
    handedOver,
    [
      [11, 18, "Requests"],
      [18, 25, "Asleep"],
    ],
    { shard: "canary" },
  )
  .pod({
    namespace: "store",
    name: "moved-x-a",
    owner: "Deployment/moved",
    from: -49,
    to: -48,
    containers: [{ cpu: 0.25 }],
  })
  .app({ namespace: "store", name: "busy" }, [
    [-3, -2, "Asleep"],
    [-2, 18, "Requests"],
    [18, 25, "Minimum"],
  ])
  .app({ namespace: "store", name: "napper" }, [
    [-1, 3.02, "Requests"],
    [3.02, 3.06, "Asleep"],
    [3.06, 25, "Requests"],
  ])
  // The scaler is down from 6:00 to 12:00. Prometheus stops at 18:00, and believes the last sample for five minutes.
  .app({ namespace: "gaps", name: "shop" }, [[0, 6, "Asleep"]])
  .app({ namespace: "gaps", name: "shop" }, [[12, 18, "Asleep"]], { marksStale: false });

/** These would blur the day's totals, so they lie in days of their own. */
const later = new SavingsHistory(END + 24 * HOUR)
  .app({ namespace: "checked", name: "shop" }, checked)
  .app({ namespace: "slow", name: "shop" }, [[0, 24, "Asleep"]], { intervalSeconds: 600 });
const LATER_END = END + 48 * HOUR;

let server: PrometheusServer;
let prometheus: Prometheus;
let day: SavingsReport;

const clientOf = (url: string) =>
  new Prometheus(parseAddress(url)!, { kube: undefined as never, warn: (text) => expect(text).toBe("") });

async function report(options: { end?: number; hours?: number; step?: number; namespace?: string }) {
  const period = periodOf((options.end ?? END) * 1000, (options.hours ?? 24) * HOUR, options.step);
  const past = await readHistory(prometheus, period, {
    namespace: options.namespace,
    keepStep: options.step !== undefined,
  });
  const requests: Requests = { cpu: new Map(), memory: new Map() };
  await addRecordedRequests(requests, prometheus, past);
  return buildReport("here", past, requests, PRICES);
}

const appOf = (name: string) => day.apps.find((app) => app.name === name)!;

beforeAll(async () => {
  server = await startPrometheus();
  await server.write([...history.series, ...later.series]);
  prometheus = clientOf(server.url);
  day = await report({ step: 300 });
});
afterAll(() => server?.stop());

describe("the report", () => {
  test("a deleted Environment keeps its hours, and the requests of each workload's newest pod", () => {
    expect(appOf("preview")).toMatchObject({
      state: null,
      observedHours: 18,
      coverage: 0.75,
      asleepHours: 14,
      replicaHours: 70,
      cpuCoreHours: 56,
      memoryGiBHours: 112,
      cost: 2.8,
      incomplete: [],
      workloads: [
        // The init container needs more memory than the rest, and less CPU.
        { name: "db", replicaHours: 42, cpuCoreHours: 42, memoryGiBHours: 84 },
        // Two containers and a sidecar.
        { name: "web", replicaHours: 28, cpuCoreHours: 14, memoryGiBHours: 28 },
      ],
    });
  });

  test("an app that two scalers report counts once, and as awake while they disagree", () => {
    expect(appOf("moved")).toMatchObject({ observedHours: 24, asleepHours: 17, replicaHours: 17 });
    expect(appOf("moved")).toMatchObject({ state: "Asleep", shard: "canary" });
  });

  test("a pod from before the period gives the request, and one that it lacks stays unknown", () => {
    const unknownMemory = { cpuCoreHours: 4.25, memoryGiBHours: null, cost: 0.17, incomplete: ["memory"] };
    expect(appOf("moved")).toMatchObject(unknownMemory);
    expect(day.namespaces.find(({ namespace }) => namespace === "store")).toMatchObject(unknownMemory);
    expect(appOf("shop")).toMatchObject({ cpuCoreHours: null, memoryGiBHours: null, cost: null });
  });

  test("time without data is not sleep", async () => {
    // The last sample is from 17:59:07, so it reaches the step at 18:00 and not the one at 18:05.
    const gaps = await report({ step: 300, namespace: "gaps" });
    expect(gaps).toMatchObject({ coverage: 0.5, total: { apps: 1, observedHours: 12, asleepHours: 12 } });
    // Steps of a minute show what the five minutes add: those at 18:01, 18:02, 18:03 and 18:04.
    const finer = await report({ step: 60, namespace: "gaps" });
    expect(finer.total.asleepHours).toBeCloseTo(12 + 4 / 60);
  });

  test("totals add up the apps", () => {
    expect(day).toMatchObject({ from: "2025-03-10T00:00:00Z", to: "2025-03-11T00:00:00Z", coverage: 1 });
    expect(day.total).toEqual({
      apps: 5,
      observedHours: 102,
      asleepHours: 43,
      replicaHours: 99,
      cpuCoreHours: 60.25,
      memoryGiBHours: 112,
      cost: 2.97,
      incomplete: ["cpu", "memory"],
    });
    expect(day.namespaces.map(({ namespace, asleepHours }) => [namespace, asleepHours])).toEqual([
      ["pr-1", 14],
      ["store", 17],
      ["gaps", 12],
    ]);
  });

  test("an app never slept unless it did so in the period, if only between two steps", () => {
    expect(appOf("napper").asleepHours).toBe(0);
    expect(appOf("busy")).toMatchObject({ cpuCoreHours: 0, memoryGiBHours: 0, incomplete: [] });
    expect(day.neverSlept).toMatchObject([
      {
        name: "busy",
        shard: "general",
        keptAwake: [
          { reason: "Requests", hours: 18, share: 0.75 },
          { reason: "Minimum", hours: 6, share: 0.25 },
        ],
      },
    ]);
  });

  test("a period that begins before the data says where the data begins", async () => {
    const tenDays = await report({ hours: 240, step: 300, namespace: "pr-1" });
    expect(tenDays).toMatchObject({ coverage: 0.075, dataFrom: "2025-03-10T02:05:00Z" });
    expect(tenDays.total).toMatchObject({ asleepHours: 14, cpuCoreHours: 56 });
  });

  test("a week that has only minutes of data is looked at in finer steps", async () => {
    // The first scrape is at 00:00:07, so the seconds from that one to 00:02:07 have data.
    const { total, stepSeconds, coverage } = await report({
      end: START + 127,
      hours: 168,
      namespace: "gaps",
    });
    expect(stepSeconds).toBe(1);
    expect(total.asleepHours * HOUR).toBeCloseTo(121);
    expect(coverage * 168 * HOUR).toBeCloseTo(121);
  });

  test("the default step is not fooled by a check that wakes an app for three minutes in ten", async () => {
    const asleep = async (step?: number) =>
      (await report({ end: LATER_END, namespace: "checked", step })).total.asleepHours;
    expect(await asleep(600)).toBe(24);
    expect(await asleep()).toBeCloseTo(0.7 * 24, 0);
    expect(
      (await report({ end: LATER_END, hours: 168, namespace: "checked" })).total.asleepHours,
    ).toBeCloseTo(0.7 * 24, -0.7);
  });

  test("scrapes further apart than Prometheus looks back lower the coverage, and not the share", async () => {
    const { coverage, total } = await report({ end: LATER_END, namespace: "slow", step: 300 });
    expect({ coverage, ...total }).toMatchObject({ coverage: 0.5, observedHours: 12, asleepHours: 12 });
  });

  test.each(["pr.1", ".+", "pr-1|store", 'x"} or vector(1) #', "\\"])(
    "the namespace %j is only a name",
    async (namespace) => {
      expect(await report({ namespace })).toMatchObject({ apps: [], coverage: 0, dataFrom: null });
    },
  );

  test("all namespaces take as many queries as one", async () => {
    const countQueries = async (namespace?: string) => {
      let queries = 0;
      const query = (text: string, time: number) => (queries++, prometheus.query(text, time));
      await readHistory({ query }, periodOf(END * 1000, 24 * HOUR), { namespace });
      return queries;
    };
    expect([await countQueries(), await countQueries("gaps")]).toEqual([7, 7]);
  });
});

describe("the dashboards", () => {
  /** Gives a panel's rows as Grafana would merge them: the values of its queries, by their labels. */
  async function panel(title: string, more: Record<string, string> = {}, time = END + 0.5) {
    const { targets } = dashboards.flatMap(({ panels }) => panels).find((one) => one.title === title);
    const variables = {
      shard: ".+",
      namespace: ".+",
      app: ".+",
      __range_s: String(24 * HOUR),
      step: "300s",
      cpu_price: String(PRICES.cpu),
      memory_price: String(PRICES.memory),
      ...more,
    };
    const rows: Record<string, (number | undefined)[]> = {};
    for (const [i, { expr }] of targets.entries()) {
      for (const { labels, value } of await prometheus.query(interpolate(expr, variables), time))
        (rows[Object.values(labels).join(" ")] ??= Array(targets.length))[i] = Number(value.toFixed(4));
    }
    return rows;
  }
  const _ = undefined;

  test.each([
    ["Hours asleep", 43],
    ["Core-hours", 60.25],
    ["GiB-hours", 112],
    ["Cost", 2.97],
    ["Unknown requests", 3],
    ["Coverage", 1],
  ])("%s is %d", async (title, value) => {
    expect(await panel(title)).toEqual({ "": [value] });
  });

  // The columns are hours asleep, their share, core-hours, GiB-hours, cost, unknown requests and, for an app, coverage.
  test("the tables agree with the report", async () => {
    expect(await panel("By namespace")).toEqual({
      "pr-1": [14, 0.7778, 56, 112, 2.8, _],
      store: [17, 0.2361, 4.25, _, 0.17, 2],
      gaps: [12, 1, _, _, _, 1],
    });
    expect(await panel("By app")).toEqual({
      "Environment preview pr-1": [14, 0.7778, 56, 112, 2.8, _, 0.75],
      "HTTPScaledObject moved store": [17, 0.7083, 4.25, _, 0.17, 1, 1],
      "HTTPScaledObject busy store": [0, 0, 0, 0, _, _, 1],
      // It slept only between two steps, and no pod of it is known.
      "HTTPScaledObject napper store": [0, 0, _, _, _, 1, 1],
      "HTTPScaledObject shop gaps": [12, 1, _, _, _, 1, 0.5],
    });
    expect(await panel("What kept them awake")).toEqual({
      "HTTPScaledObject busy Requests store": [18, 0.75],
      "HTTPScaledObject busy Minimum store": [6, 0.25],
    });
  });

  test("namespaces narrow it, and without prices there is no cost", async () => {
    expect(await panel("Hours asleep", { namespace: "(pr-1|gaps)" })).toEqual({ "": [26] });
    expect(await panel("Coverage", { namespace: "gaps" })).toEqual({ "": [0.5] });
    expect(await panel("Cost", { cpu_price: "0", memory_price: "0" })).toEqual({});
  });

  test("the graphs count an app once while two leaders report it", async () => {
    const time = START + 5.5 * HOUR;
    expect(await panel("Replicas saved", {}, time)).toEqual({ "": [7] });
    expect(await panel("Apps by state", {}, time)).toEqual({ Asleep: [3], Awake: [2] });
    expect(await panel("What keeps apps awake", { app: "busy" }, time)).toEqual({ Requests: [1] });
  });
});

describe("a Prometheus that does not answer", () => {
  test("is named without its password", async () => {
    const address = `127.0.0.1:${await freePort()}`;
    const { message } = await clientOf(`http://me:s3cret@${address}`)
      .query("1", END)
      .then(
        () => new Error(),
        (error: Error) => error,
      );
    expect(message).toContain(`Prometheus at http://${address}: cannot connect`);
    expect(message).not.toContain("s3cret");
  });

  test("because of a wrong path says so", async () => {
    await expect(clientOf(`${server.url}/graph/`).query("up", END)).rejects.toThrow(
      "check the port and the path",
    );
  });

  test("because of its limits says how to ask for less", async () => {
    const small = await startPrometheus(["--query.max-samples=100"]);
    try {
      await small.write(later.series);
      await expect(readHistory(clientOf(small.url), periodOf(LATER_END * 1000, 24 * HOUR))).rejects.toThrow(
        /too many samples.*a longer --step/,
      );
    } finally {
      await small.stop();
    }
  });
});
