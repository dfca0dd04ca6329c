import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "@jest/globals";
import { parse } from "yaml";
import { ROOT } from "../../../tools/sandbox/layout.ts";
import { run } from "../../../tools/sandbox/shell.ts";
import { declaredMetrics } from "../../../tools/generate/metrics-reference.ts";
import { render } from "../../support/chart.ts";
import { alerts, dashboards, panelQueries } from "../../support/dashboards.ts";
import { promtool } from "../../support/promtool.ts";

const ALERT_TESTS = join(import.meta.dirname, "alerts.test.yaml");
const names = alerts.map(({ alert }) => alert);

test("the alerts pass their promtool tests", async () => {
  expect(await run(await promtool(), ["test", "rules", ALERT_TESTS])).toContain("SUCCESS");
});

test("each alert has a test in which it fires, one in which it does not, and a runbook", () => {
  const checks = parse(readFileSync(ALERT_TESTS, "utf8")).tests.flatMap((one: any) => one.alert_rule_test);
  const tested = (fires: boolean) =>
    new Set(
      checks.filter((check: any) => "exp_alerts" in check === fires).map((check: any) => check.alertname),
    );
  const runbooks = readFileSync(join(ROOT, "docs/operations.md"), "utf8").match(/(?<=^### )Shardgate\w+$/gm);
  expect([tested(true), tested(false), new Set(runbooks)]).toEqual(Array(3).fill(new Set(names)));
});

// Metric names are checked on their own, because a query with a fallback or a quiet alert would hide a wrong one.
test("queries and alerts use only metrics and labels that the services declare", () => {
  const declared = new Map(
    declaredMetrics().flatMap(([, metrics]) =>
      metrics.flatMap(({ name, type, labelNames }) =>
        (type === "histogram" ? ["_bucket", "_count", "_sum"] : [""]).map((end) => [
          name + end,
          ["shard", ...labelNames],
        ]),
      ),
    ),
  );
  const selectors = [...panelQueries, ...alerts].flatMap(({ expr }) => [
    ...expr.matchAll(/\b((?:shardgate|interceptor)_\w+)(?:\{([^}]*)\})?/g),
  ]);
  expect(selectors.length).toBeGreaterThan(50);
  for (const [, metric = "", matchers = ""] of selectors) {
    const labels = matchers.match(/\w+(?=!?=~?")/g) ?? [];
    expect({ metric, labels: declared.get(metric) }).toEqual({
      metric,
      labels: expect.arrayContaining(labels),
    });
  }
});

test("queue depth comes first, and no panel covers another or leaves the grid", () => {
  const overview = dashboards.find(({ uid }) => uid === "shardgate-shards");
  expect(overview.panels.find(({ type }: any) => type !== "row").title).toBe("Queue depth");
  for (const { panels } of dashboards) {
    const cells = panels.flatMap(({ gridPos: { x, y, w, h } }: any) =>
      Array.from({ length: w * h }, (_, i) => [x + (i % w), y + Math.floor(i / w)]),
    );
    expect(new Set(cells.map(String)).size).toBe(cells.length);
    expect(Math.max(...cells.map(([x]: number[]) => x))).toBe(23);
  }
});

describe("the platform chart", () => {
  const monitoringOf = async (monitoring: object) =>
    (await render({ monitoring }, { chart: "platform" })).filter(({ kind }) =>
      /ConfigMap|PrometheusRule/.test(kind),
    );

  test("ships neither dashboards nor alerts unasked", async () => {
    expect(await monitoringOf({})).toEqual([]);
  });

  test("ships the dashboards for Grafana's sidecar, and the alerts as they were tested", async () => {
    const [map, rule] = await monitoringOf({
      dashboards: { enabled: true, namespace: "grafana" },
      alerts: { enabled: true },
    });
    expect(map.metadata).toMatchObject({ namespace: "grafana", labels: { grafana_dashboard: "1" } });
    expect(Object.values<string>(map.data).map((text) => JSON.parse(text))).toEqual(dashboards);
    expect(rule.spec.groups).toEqual([{ name: "shardgate", rules: alerts }]);
  });

  test("labels alerts, links their runbooks and leaves out those that are disabled", async () => {
    const values = {
      enabled: true,
      disabled: names.slice(1),
      alertLabels: { team: "platform" },
      runbookUrl: "https://example.com/ops",
    };
    const [rule] = await monitoringOf({ alerts: values });
    expect(rule.spec.groups[0].rules).toMatchObject([
      {
        alert: "ShardgateShardDead",
        labels: { team: "platform", severity: "critical" },
        annotations: { runbook_url: "https://example.com/ops#shardgatesharddead" },
      },
    ]);
    await expect(monitoringOf({ alerts: { enabled: true, disabled: ["Nope"] } })).rejects.toThrow(
      /no alert "Nope"/,
    );
  });
});
