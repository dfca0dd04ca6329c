import { writeFileSync } from "node:fs";
import { beforeAll, describe, expect, test } from "@jest/globals";
import { COMMAND_ANNOTATIONS } from "../../../shared/api/command.ts";
import type { EnvironmentResource } from "../../../shared/api/environment.ts";
import type { KubeObject } from "../../../shared/api/meta.ts";
import { DEPLOYMENTS, ENVIRONMENTS, STATEFUL_SETS } from "../../../shared/api/resources.ts";
import { reportedState } from "../../../shared/model/app-state.ts";
import { runCli, startCli } from "../../support/cli.ts";
import { createCliUsers } from "../../support/cli-users.ts";
import { workload } from "../../support/environment.ts";
import { type App, unique, useSandbox, waitFor } from "../../support/index.ts";

const sb = useSandbox();
let namespace: string;
let kubeconfig: string;
/** The route object of the Environment `preview`, which the first test creates. */
let web: App;

const asOperator = (...args: string[]) => runCli(kubeconfig, [...args, "-n", namespace]);
/** The tenant has the edit role in the namespace, and nothing else. */
const asTenant = (...args: string[]) => runCli(kubeconfig, [...args, "--context=tenant"]);
const preview = async () => (await sb.kube.get<EnvironmentResource>(ENVIRONMENTS, namespace, "preview"))!;
const patchPreview = (changes: object) => sb.patch(ENVIRONMENTS, namespace, "preview", changes);

function commandsOf({ metadata }: KubeObject) {
  return Object.entries(COMMAND_ANNOTATIONS).flatMap(([goal, name]) =>
    metadata.annotations?.[name] ? goal : [],
  );
}

async function counts() {
  const lists = await Promise.all(
    [STATEFUL_SETS, DEPLOYMENTS].map((kind) => sb.kube.list<any>(kind, { namespace })),
  );
  const all = Object.fromEntries(lists.flat().map(({ metadata, spec }) => [metadata.name, spec.replicas]));
  return [all.db, all.api, all.web, all.worker];
}

beforeAll(async () => {
  namespace = await sb.namespace("envcli");
  await sb.apply(
    ...workload(namespace, "db", { kind: "StatefulSet", replicas: 2 }),
    ...workload(namespace, "api", { env: { DATABASE_URL: "postgres://app:s3cret@db:8080/app" } }),
    ...workload(namespace, "worker", { service: false }),
  );
  [web, kubeconfig] = await Promise.all([
    sb.app({ namespace, name: "web", labels: { team: "shop" }, env: { API_URL: "http://api:8080" } }),
    createCliUsers(sb, { name: unique("envcli"), namespace, tenantRole: "edit" }),
  ]);
});

describe("an Environment", () => {
  test("is printed by init, and a job can wake it straight after applying it", async () => {
    const [tenant, operator] = await Promise.all([
      asTenant("init", "environment", "preview"),
      asOperator("init", "environment", "preview"),
    ]);
    expect([tenant, operator]).toMatchObject([
      { code: 0, stderr: "" },
      { code: 0, stderr: "" },
    ]);
    expect(tenant.stdout + operator.stdout).not.toContain("s3cret");
    const file = sb.layout.state(`${namespace}.yaml`);
    writeFileSync(file, tenant.stdout);
    await sb.kubectl("apply", "--kubeconfig", kubeconfig, "--context=tenant", "-f", file);

    const { code, stdout } = await asTenant("wake", "preview", "--wait");
    expect({ code, stdout }).toEqual({
      code: 0,
      stdout: expect.stringMatching(/kept awake until .*\(in 5m.*\n+.*serves requests/),
    });
    expect(await preview()).toMatchObject({
      metadata: { labels: { team: "shop" } },
      spec: {
        routes: ["web"],
        workloads: [
          { name: "db", kind: "StatefulSet", service: "db" },
          { name: "api", after: ["db"] },
          { name: "worker", after: ["db"] },
          { name: "web", after: ["api"] },
        ],
      },
      status: { state: "Awake" },
    });
  });

  test("sleeps until the next request, and explain says whose that was", async () => {
    await web.request();
    await web.patch({ metadata: { annotations: { [COMMAND_ANNOTATIONS.awake]: "2100-01-01T00:00:00Z" } } });
    const { code, stdout } = await asTenant("sleep", "web");
    expect({ code, stdout }).toEqual({ code: 0, stdout: `Environment ${namespace}/preview is asleep\n` });
    expect(await counts()).toEqual([0, 0, 0, 0]);
    expect([await preview(), await web.object()].flatMap(commandsOf)).toEqual([]);
    const asleep = await asOperator("explain", "env/preview");
    expect(asleep.stdout).toMatch(/State: +Asleep since[^]*StatefulSet db +Stopped +0 \(wakes to 2\)/);

    // The interceptors may need a moment to see that the annotation has gone.
    const headers = { "user-agent": "probe/1\u009B2J" };
    await waitFor(async () =>
      expect((await web.request({ path: "/cart?key=s3cret", headers })).status).toBe(200),
    );
    await waitFor(async () => {
      const { stdout: text, stderr } = await asOperator("explain", "preview");
      expect(stderr).toBe("");
      expect(text).toMatch(/Why: +woken by GET \/cart from \S+ \("probe\/1_+2J"\)/);
      expect(text).toMatch(/Last request: +\S+ \(\w+ ago\), GET \/cart from/);
      expect(text).toMatch(/Kept awake by: +Requests[^]*Sleeps at: +\S+ \(in \dm/);
      expect(text).toMatch(/Deployment web +Ready +1 +web +db, api/);
    });
    const member = await asTenant("explain", "web");
    expect(member.stdout).toMatch(/Environment: +preview[^]*woken by GET \/cart[^]*Last request: +<unknown>/);
  });

  test("is shown by status, plan and doctor, and keeps its member from being ejected", async () => {
    const [json, text, doctor, plan, eject] = await Promise.all([
      asOperator("status", "-o", "json"),
      asTenant("status"),
      asOperator("doctor", "general"),
      runCli(
        kubeconfig,
        ["plan", "new", "-f", "-", "-n", namespace],
        "{shard: {priority: 9}, selector: {labels: team=shop}}",
      ),
      runCli(sb.kubeconfig, ["eject", `${namespace}/web`, "--force"]),
    ]);
    const { shards, environments, objects } = JSON.parse(json.stdout);
    expect(environments).toMatchObject([
      { name: "preview", owner: "general", state: "Served", appState: "Awake" },
    ]);
    expect(objects).toMatchObject([{ name: "web", environment: "preview", appState: "Awake" }]);
    expect(shards.find(({ name }: any) => name === "general").apps).toMatchObject({ Awake: 1, Asleep: 0 });
    expect(text.stdout).toMatch(/preview +Environment +Awake\nweb +HTTPScaledObject +Awake +preview/);
    expect(doctor).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/ok +Environments +1 Environment served/),
    });
    expect(plan.stdout).toContain("1 route object and 1 Environment would change (2 move)");
    expect(eject).toMatchObject({
      code: 2,
      stdout: expect.stringContaining("belongs to Environment preview"),
    });
  });

  test("refuses requests during sleep --for, and wake --wait brings it back step by step", async () => {
    const { stdout } = await asTenant("sleep", "environment/preview", "--for", "2d");
    expect(stdout).toMatch(/kept asleep until \S+ \(in 2d\)/);
    await waitFor(async () => expect(await counts()).toEqual([0, 0, 0, 0]));
    expect((await web.request()).status).toBe(503);

    const { code, stderr } = await asTenant("wake", "preview", "--wait", "--for", "1h");
    expect(code).toBe(0);
    expect(stderr).toMatch(/web +Waiting\n[^]*db +Ready\n[^]*api +Ready\n[^]*web +Ready\n$/);
    expect((await web.request()).status).toBe(200);
    expect([await counts(), commandsOf(await preview())]).toEqual([[2, 1, 1, 1], ["awake"]]);

    const plain = JSON.parse((await asTenant("wake", "preview", "-o", "json")).stdout);
    expect(Date.parse(plain.until) - Date.now()).toBeGreaterThan(30 * 60_000);
    await asTenant("wake", "preview", "--for", "0");
    expect(commandsOf(await preview())).toEqual([]);
  });

  test("has its step named when wake --wait times out", async () => {
    await asTenant("sleep", "preview");
    await sb.kubectl("set", "env", "statefulset/db", "START_DELAY_MS=600000", "-n", namespace);
    const { code, stderr } = await asTenant("wake", "preview", "--wait", "--timeout", "2s");
    expect({ code, stderr }).toEqual({
      code: 1,
      stderr: expect.stringMatching(
        /timed out after 2s .*: StatefulSet db is not ready \(Service db has no ready pod\)$/,
      ),
    });
  });

  test("takes no command while it is paused or refused", async () => {
    await patchPreview({ metadata: { annotations: { "autoscaling.keda.sh/paused": "true" } } });
    expect(await asTenant("sleep", "web")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("it is paused"),
    });
    await patchPreview({ spec: { routes: ["web", "gone"] } });
    expect(await asTenant("sleep", "preview")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("spec.routes[1]"),
    });
    expect(commandsOf(await preview())).toEqual(["awake"]);
    await waitFor(async () =>
      expect((await asOperator("doctor", "general")).stdout).toMatch(
        /warning +Environments +1 NotReady: \S+\/preview/,
      ),
    );
    await sb.kubectl("delete", "environment", "preview", "-n", namespace);
  });
});

describe("an app that stands alone", () => {
  test("is woken and put to sleep through all its route objects", async () => {
    const shop = await sb.app({ namespace, name: "shop", spec: { scaledownPeriod: 3 } });
    const admin = await sb.app({
      namespace,
      name: "admin",
      workload: false,
      spec: { scaleTargetRef: { name: "shop", service: "shop" }, scaledownPeriod: 3 },
    });
    const commands = async () => [await shop.object(), await admin.object()].flatMap(commandsOf);
    const woken = await asTenant("wake", "shop", "--wait");
    expect(woken).toMatchObject({ code: 0, stdout: expect.stringContaining("(in 1m") });
    expect([await shop.replicas(), await commands()]).toEqual([1, ["awake", "awake"]]);

    await shop.patch({ spec: { scaledownPeriod: 600 } });
    await shop.request();
    expect(await asTenant("sleep", "admin")).toMatchObject({ code: 0 });
    expect([await shop.replicas(), await commands()]).toEqual([0, []]);
    expect(reportedState(await admin.object())).toBe("Asleep");
    await waitFor(async () => expect((await shop.request()).status).toBe(200));
  });

  test("loses its annotation when sleep times out or is interrupted", async () => {
    const name = unique("stalled");
    const labels = { stalled: name };
    const shard = await sb.installShard(name, {
      shard: { priority: 5 },
      selector: { namespaces: [namespace], labels: `stalled=${name}` },
    });
    const slow = await sb.app({ namespace, name: "slow", labels, spec: { replicas: { min: 1 } } });
    expect(await asTenant("wake", "slow", "--wait")).toMatchObject({ code: 0 });
    await sb.kubectl("scale", `deployment/shardgate-${name}-scaler`, "-n", shard.namespace, "--replicas=0");
    await waitFor(async () => expect(await shard.pods("scaler")).toEqual([]));

    expect(await asTenant("sleep", "slow", "--timeout", "1s")).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/minimum of 1[^]*timed out.*still running: Deployment slow/),
    });
    expect(commandsOf(await slow.object())).toEqual([]);

    const running = startCli(kubeconfig, ["sleep", "slow", "--context=tenant"]);
    await waitFor(async () => expect(commandsOf(await slow.object())).toEqual(["asleep"]));
    expect(await running.interrupt()).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("interrupted"),
    });
    expect(commandsOf(await slow.object())).toEqual([]);
  });
});
