import { readFileSync, writeFileSync } from "node:fs";
import { beforeAll, expect, test } from "@jest/globals";
import { parse } from "yaml";
import type { SavingsReport } from "../../../services/cli/savings/report.ts";
import { NODE_IP, PROMETHEUS_PORT } from "../../../tools/sandbox/layout.ts";
import { runCli } from "../../support/cli.ts";
import { dashboards, interpolate } from "../../support/dashboards.ts";
import { useSandbox, waitFor, type App } from "../../support/index.ts";

const sb = useSandbox();
let namespace: string;
let sleepy: App;
let busy: App;

const savings = (...args: string[]) => runCli(sb.kubeconfig, ["savings", "-n", namespace, ...args]);

async function report(...args: string[]): Promise<SavingsReport> {
  const { stdout, stderr } = await savings("--since", "10m", "-o", "json", ...args);
  expect(stderr).toBe("");
  return JSON.parse(stdout);
}

beforeAll(async () => {
  namespace = await sb.namespace("savings");
  const resources = { requests: { cpu: "250m" }, limits: { memory: "512Mi" } };
  [sleepy, busy] = await Promise.all([
    sb.app({ namespace, name: "sleepy", container: { resources } }),
    sb.app({ namespace, name: "busy", replicas: 1, spec: { scaledownPeriod: 600 } }),
  ]);
});

test("it finds the sandbox's Prometheus, and reports a sleeping app and what keeps another awake", async () => {
  await busy.request({ path: "/healthz?token=s3cret", headers: { "user-agent": "Pingdom" } });
  const { apps, neverSlept, coverage } = await waitFor(async () => {
    const found = await report("--cpu-price", "2");
    expect(found.total.asleepHours).toBeGreaterThan(0);
    expect(found.neverSlept[0]?.lastRequest).toBeDefined();
    return found;
  });
  const hours = apps[0]!.asleepHours;
  const about = (amount: number) => expect.closeTo(amount, 8);
  expect(apps).toMatchObject([
    {
      name: "sleepy",
      state: "Asleep",
      cpuCoreHours: about(hours / 4),
      memoryGiBHours: about(hours / 2),
      cost: about(hours / 2),
    },
    { name: "busy", state: "Awake", asleepHours: 0, cpuCoreHours: 0 },
  ]);
  expect(neverSlept).toMatchObject([
    { name: "busy", lastRequest: { client: { method: "GET", path: "/healthz", userAgent: "Pingdom" } } },
  ]);
  expect(coverage).toBeLessThan(0.5);

  const { code, stdout } = await savings("--since", "7d");
  expect(code).toBe(0);
  expect(stdout).toMatch(/1 app never slept:\n.*\n.* busy .*Requests .*GET \/healthz from .*Pingdom/);
  expect(stdout).toContain("shardgate.dev/ignore-user-agents");
});

test("the dashboard reads the same gauges", async () => {
  const { panels } = dashboards.find(({ uid }) => uid === "shardgate-savings");
  const valueOf = async (title: string) => {
    const { expr } = panels.find((panel: any) => panel.title === title).targets[0];
    const body = new URLSearchParams({
      query: interpolate(expr, { namespace, __range_s: "600", step: "1s" }),
    });
    const answer = await fetch(`${sb.endpoints.prometheus}/api/v1/query`, { method: "POST", body });
    return Number(((await answer.json()) as any).data.result[0].value[1]);
  };
  expect(await valueOf("Hours asleep")).toBeGreaterThan(0);
  // The sandbox has no kube-state-metrics.
  expect([await valueOf("Replicas saved"), await valueOf("Unknown requests")]).toEqual([1, 1]);
});

test("a user with few rights is told what is missing, and is served by a well-known Service", async () => {
  const account = { kind: "ServiceAccount", namespace, name: "reader" };
  const rbac = "rbac.authorization.k8s.io";
  const grant = (where: string, ...rules: object[]) => {
    const [apiVersion, metadata] = [`${rbac}/v1`, { namespace: where, name: "reader" }];
    const roleRef = { apiGroup: rbac, kind: "Role", name: "reader" };
    return sb.apply(
      { apiVersion, kind: "Role", metadata, rules },
      { apiVersion, kind: "RoleBinding", metadata, roleRef, subjects: [account] },
    );
  };
  await sb.apply(
    { apiVersion: "v1", kind: "ServiceAccount", metadata: { namespace, name: account.name } },
    { apiVersion: "v1", kind: "Namespace", metadata: { name: "monitoring" } },
  );
  const config = parse(readFileSync(sb.kubeconfig, "utf8"));
  config.users[0].user.token = (await sb.kubectl("create", "token", "-n", namespace, account.name)).trim();
  const kubeconfig = sb.layout.state(`${namespace}.kubeconfig`);
  writeFileSync(kubeconfig, JSON.stringify(config));
  const asReader = () => runCli(kubeconfig, ["savings", "-n", namespace, "--since", "10m"]);
  expect(await asReader()).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/found no Prometheus.*--prometheus, write a URL/),
  });

  // The API server's proxy leads only to pods, so a pod passes connections on to the sandbox's Prometheus.
  const relay = `const net = require("node:net");
    net.createServer((client) => require("node:stream").pipeline(client, net.connect(${PROMETHEUS_PORT}, "${NODE_IP}"), client, () => {})).listen(8080);`;
  const command = [process.execPath, "-e", relay];
  await sb.app({ namespace: "monitoring", name: "prometheus", replicas: 1, command, wait: false });
  const listServices = { apiGroups: [""], resources: ["services"], verbs: ["list"] };
  await grant("monitoring", listServices);
  await waitFor(async () =>
    expect((await asReader()).stderr).toContain(
      "prometheus:8080: you may not get services/proxy in monitoring",
    ),
  );

  const proxy = {
    apiGroups: [""],
    resources: ["services/proxy"],
    resourceNames: ["prometheus:8080"],
    verbs: ["get"],
  };
  await grant("monitoring", listServices, proxy);
  await waitFor(async () => {
    const { stdout, stderr } = await asReader();
    expect(stdout).toMatch(/by Prometheus at monitoring\/prometheus:8080[^]* sleepy .*<unknown> +<unknown>/);
    expect(stderr).toMatch(/may not get deployments.apps in [^]*the last requests are unknown/);
  });
  await grant(namespace, { apiGroups: ["apps"], resources: ["deployments"], verbs: ["get"] });
  await waitFor(async () => expect((await asReader()).stdout).toMatch(/ sleepy .*%\) +0\.\d+ +0\.\d+\n/));
  expect((await report("--prometheus", "monitoring/prometheus:http")).total.apps).toBe(2);
});

test.each([
  [["--prometheus", "nowhere/prometheus:9090"], /nowhere\/prometheus:9090: .*not found; check the name/],
  [["--prometheus", "ftp://me:s3cret@host"], /^--prometheus: write a URL [^@]*$/],
  [["--prometheus-token-file", "token"], /needs a URL in --prometheus/],
  [["--step", "1s"], /write a duration from 55s/],
])("%j fails with a remedy", async (args, message) => {
  expect(await savings(...args)).toMatchObject({ code: 1, stderr: expect.stringMatching(message) });
});

test("a deleted app keeps its hours, and its requests are unknown", async () => {
  await sleepy.remove();
  await waitFor(async () => {
    const { apps } = await report("--prometheus", sb.endpoints.prometheus);
    const app = apps.find(({ name }) => name === "sleepy");
    expect(app).toMatchObject({ state: null, cpuCoreHours: null, incomplete: ["cpu", "memory"] });
    expect(app?.asleepHours).toBeGreaterThan(0);
  });
});
