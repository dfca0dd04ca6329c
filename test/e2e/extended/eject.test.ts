import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "@jest/globals";
import { parse } from "yaml";
import { HTTP_ROUTES, TRAFFIC_SPLITS } from "../../../shared/api/resources.ts";
import { ROOT } from "../../../tools/sandbox/layout.ts";
import { runCli } from "../../support/cli.ts";
import { unique, useSandbox, waitFor, type App, type ShardRelease } from "../../support/index.ts";
import { answers, atRest, reported } from "../../support/ownership.ts";
import { scaledObjectOf, SLEEPY, staysAt } from "../../support/scaling.ts";

const sb = useSandbox();
const name = unique("eject");
let namespace: string;
let shard: ShardRelease;
/** It has the documented role for `eject`, in the one namespace. */
let kubeconfig: string;

beforeAll(async () => {
  namespace = await sb.namespace("eject", {});
  shard = await sb.installShard(name, { selector: { namespaces: [namespace] } });
  await sb.apply({
    ...parse(readFileSync(join(ROOT, "deploy/eject-role.yaml"), "utf8")),
    metadata: { name },
  });
  const scope = `--namespace=${namespace}`;
  await sb.kubectl("create", "serviceaccount", name, scope);
  await sb.kubectl(
    "create",
    "rolebinding",
    name,
    scope,
    `--clusterrole=${name}`,
    `--serviceaccount=${namespace}:${name}`,
  );
  const config = parse(readFileSync(sb.kubeconfig, "utf8"));
  config.users[0].user = { token: (await sb.kubectl("create", "token", name, scope)).trim() };
  writeFileSync((kubeconfig = sb.layout.state(`${name}.kubeconfig`)), JSON.stringify(config));
});

const eject = (...args: string[]) => runCli(kubeconfig, ["eject", "-n", namespace, ...args]);
const routeOf = (app: App) => sb.kube.get<any>(HTTP_ROUTES, namespace, app.name);
const backendsOf = async (app: App) =>
  (await routeOf(app)).spec.rules[0].backendRefs.map((ref: any) => `${ref.name}*${ref.weight}`);

test("a dry run prints the steps and changes nothing", async () => {
  const app = await sb.app({ namespace });
  const before = await Promise.all([app.object(), routeOf(app), app.replicas()]);
  const { code, stdout } = await eject(app.name, "--dry-run");
  expect(code).toBe(0);
  expect(stdout).toContain(`scale Deployment ${app.name} from 0 to 1`);
  expect(stdout).toContain(`point HTTPRoute ${app.name} at Service ${app.name}:8080`);
  expect(await Promise.all([app.object(), routeOf(app), app.replicas()])).toEqual(before);
  await app.remove();
});

test("an app that is paused at zero is left as it is, and so is everything without a target", async () => {
  const app = await sb.app({ namespace, annotations: { "autoscaling.keda.sh/paused": "true" }, wait: false });
  await reported(app, "PausedAtZero");
  expect(await eject(app.name)).toMatchObject({
    code: 2,
    stdout: expect.stringContaining("it is paused at zero; remove the annotation"),
  });
  expect(await eject()).toMatchObject({ code: 1, stderr: expect.stringContaining("say what to eject") });
  expect(await app.httpRoutes()).toHaveLength(1);
  await app.remove();
});

test("an app that does not start keeps its route and its scaling", async () => {
  const app = await sb.app({ namespace, env: { START_DELAY_MS: "600000" } });
  expect(await eject(app.name, "--timeout=1s")).toMatchObject({
    code: 2,
    stdout: expect.stringContaining("has no ready pod"),
  });
  expect([(await app.object()).metadata.annotations ?? {}, (await app.httpRoutes()).length]).toEqual([{}, 1]);
  await app.remove();
});

test("in KEDA mode, the generated ScaledObject goes", async () => {
  await shard.upgrade({ scaling: { mode: "keda" } }, { args: ["--no-hooks"] });
  const app = await sb.app({ namespace });
  await waitFor(async () => expect(await scaledObjectOf(sb, app)).toBeDefined());
  expect(await eject(app.name)).toMatchObject({ code: 0, stdout: expect.stringContaining("1 ejected") });
  expect([await scaledObjectOf(sb, app), await app.replicas()]).toEqual([undefined, 1]);
  await app.remove();
  await shard.upgrade({ scaling: { mode: "native" } }, { args: ["--no-hooks"] });
});

test("apps and a split leave without a failed request, and outlive their route objects and the shard", async () => {
  const [asleep, busy, stable, next] = await Promise.all([
    sb.app({ namespace, spec: SLEEPY }),
    sb.app({ namespace, spec: SLEEPY, env: { START_DELAY_MS: "2000" } }),
    sb.app({ namespace, spec: SLEEPY }),
    sb.app({ namespace, spec: SLEEPY }),
  ]);
  const backends = [
    { name: stable.name, weight: 3 },
    { name: next.name, weight: 1 },
  ];
  await sb.kube.create(TRAFFIC_SPLITS, { metadata: { namespace, name: "split" }, spec: { backends } });
  await answers(sb, stable.host, next);
  const loads = [
    busy.load({ concurrency: 4, intervalMs: 10 }),
    busy.load({ method: "POST", body: "order", intervalMs: 10 }),
    stable.load({ intervalMs: 10 }),
  ];

  expect(await eject("--all")).toMatchObject({ code: 0, stdout: expect.stringContaining("4 ejected") });
  expect([await backendsOf(busy), await backendsOf(stable)]).toEqual([
    [`${busy.name}*1`],
    [`${stable.name}*3`, `${next.name}*1`],
  ]);
  expect((await eject("--all")).stdout).toContain("4 unchanged");
  await staysAt(asleep, 1);
  await atRest(shard);
  expect(await sb.kube.list(HTTP_ROUTES, { namespace, labelSelector: "shardgate.dev/owner" })).toEqual([]);

  for (const app of [asleep, busy, stable, next]) await app.delete();
  await shard.uninstall();
  for (const load of loads) {
    await load.more(20);
    expect((await load.stop()).failures).toEqual([]);
  }
  expect(await asleep.request()).toMatchObject({ status: 200, json: { app: asleep.name } });
});
