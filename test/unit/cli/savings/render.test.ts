import { stripVTControlCharacters } from "node:util";
import { expect, test } from "@jest/globals";
import type { AppHistory } from "../../../../services/cli/savings/history.ts";
import { periodOf } from "../../../../services/cli/savings/period.ts";
import { renderSavings } from "../../../../services/cli/savings/render.ts";
import { buildReport, type Prices } from "../../../../services/cli/savings/report.ts";

const period = periodOf(Date.parse("2025-03-11T00:00:00Z"), 100 * 3600, 3600);

function app(namespace: string, name: string, more: Partial<AppHistory>, saved: Record<string, number> = {}) {
  const workloads = Object.entries(saved).map(([workload, replicaHours]) => ({
    apiVersion: "apps/v1",
    kind: "Deployment",
    namespace,
    name: workload,
    replicaHours,
  }));
  const usual = { kind: "Environment", state: "Asleep", shard: "general", observedHours: 80, asleepHours: 0 };
  return { namespace, name, ...usual, slept: true, keptAwake: [], workloads, ...more };
}

function reportOf(apps: AppHistory[], prices: Prices = {}) {
  const web = (amount: number) => new Map([["deployment/pr-1/web", { amount, source: "template" as const }]]);
  const timesWithData = Array.from({ length: 80 }, (_, i) => period.end - 0.5 - (79 - i) * 3600);
  const requests = { cpu: web(0.5), memory: web(2 ** 20) };
  return buildReport(
    "monitoring/prometheus:9090",
    { period, sampled: period, timesWithData, apps },
    requests,
    prices,
  );
}

const text = (report: ReturnType<typeof reportOf>) =>
  stripVTControlCharacters(renderSavings(report, false).join("\n"));

test("the report marks what is unknown or incomplete, and says what keeps an app awake", () => {
  const keptAwake = [
    { reason: "Starting", hours: 0.1 },
    { reason: "Requests", hours: 79.9 },
  ];
  const report = reportOf(
    [
      app("pr-2", "gone", { state: null, observedHours: 10, asleepHours: 5 }, { web: 5 }),
      app("pr-1", "preview", { asleepHours: 60 }, { web: 120, db: 60 }),
      app("pr-1", "busy", { state: "Awake", slept: false, keptAwake }, { busy: 0 }),
    ],
    { cpu: 0.04 },
  );
  const client = { method: "GET", path: "/up?key=1", userAgent: "Pingdom\u001B", address: "203.0.113.7" };
  report.neverSlept[0]!.lastRequest = { at: "2025-03-10T23:59:00Z", client };
  expect(text(report)).toBe(
    `From 2025-03-06T20:00:00Z to 2025-03-11T00:00:00Z, by Prometheus at monitoring/prometheus:9090.
There is data for 80% of this time, and none before 2025-03-07T17:00:00Z. The rest does not count as asleep.
3 apps slept for 65.0 of 170.0 hours, which freed 60.0+ core-hours and 0.12+ GiB-hours of requests, worth 2.40+.

NAMESPACE   APPS   HOURS ASLEEP   CORE-HOURS   GIB-HOURS   COST
pr-1        2      60.0 (38%)     60.0+        0.12+       2.40+
pr-2        1      5.0 (50%)      <unknown>    <unknown>   <unknown>

NAMESPACE   NAME      KIND          NOW      COVERAGE   HOURS ASLEEP   CORE-HOURS   GIB-HOURS   COST
pr-1        preview   Environment   Asleep   80%        60.0 (75%)     60.0+        0.12+       2.40+
pr-2        gone      Environment   <none>   10%        5.0 (50%)      <unknown>    <unknown>   <unknown>
pr-1        busy      Environment   Awake    80%        0 (0%)         0            0           0

A request is unknown for 2 workloads: pr-1/db, pr-2/web. An amount with "+" leaves those out.
Set resources.requests in the pod template. For a deleted workload, Prometheus needs kube-state-metrics.

1 app never slept:
NAMESPACE   NAME   KIND          NOW     HOURS   KEPT AWAKE BY                 LAST REQUEST
pr-1        busy   Environment   Awake   80.0    Requests >99%, Starting <1%   GET /up from 203.0.113.7 ("Pingdom_")

Requests: if they are checks or bots, annotate the route object with shardgate.dev/ignore-user-agents, shardgate.dev/ignore-paths or shardgate.dev/ignore-cidrs; for a forgotten tab, with shardgate.dev/idle-connection-after.`,
  );
});

test("without prices there is no cost", () => {
  const report = reportOf([app("pr-1", "preview", { asleepHours: 60 }, { web: 120 })]);
  expect(JSON.stringify(report)).not.toContain("cost");
  expect(text(report)).toContain("60.0 core-hours and 0.12 GiB-hours of requests.");
});

test("no data is not reported as no savings", () => {
  expect(text(reportOf([]))).toMatch(/^Prometheus at monitoring\/prometheus:9090 has no data.*\nCheck that/);
});
