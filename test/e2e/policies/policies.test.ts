/** The charts' NetworkPolicies, enforced by kube-router on a real node. */
import { resolve } from "node:path";
import { beforeAll, expect, test } from "@jest/globals";
import { SYSTEM_NAMESPACE } from "../../../shared/api/names.ts";
import { frontedApp, FRONTING } from "../../support/fronted.ts";
import { type Pod, type ShardRelease, waitFor } from "../../support/index.ts";
import { settledOn } from "../../support/ownership.ts";
import { useRealNode } from "../cluster/real-node.ts";

const { SHARDGATE_KUBE_ROUTER } = process.env;
if (!SHARDGATE_KUBE_ROUTER) throw new Error("set SHARDGATE_KUBE_ROUTER to the path of kube-router");
const sb = useRealNode(resolve(SHARDGATE_KUBE_ROUTER));

const PORTS = [2223, 6379, 8080, 8081, 8083, 9090, 9091, 9092];
const SCAN = `
  const [host, ...ports] = process.argv.slice(1);
  const tryPort = (port) => new Promise((done) => {
    const socket = net.connect({ host, port, timeout: 2000 }, () => done(+port));
    socket.on("error", () => done([])).on("timeout", () => done([]));
  });
  Promise.all(ports.map(tryPort)).then((open) => (console.log(JSON.stringify(open.flat())), process.exit()));`;

let separate: ShardRelease;
let compact: ShardRelease;
let namespace: string;
let tenant: Pod;

const onePod = async (shard: ShardRelease, ...component: Parameters<ShardRelease["pods"]>) =>
  (await shard.pods(...component))[0]!;

/** The ports of one pod to which another can connect. */
async function openPorts(from: Pod, to: Pod): Promise<number[]> {
  const command = ["node", "--eval", SCAN, to.ip, ...PORTS.map(String)];
  return JSON.parse(await sb.kubectl("exec", `--namespace=${from.namespace}`, from.name, "--", ...command));
}

beforeAll(async () => {
  namespace = await sb.namespace("tenant", {});
  const small = { resources: { requests: { cpu: "10m" } } };
  const install = (profile: string) =>
    sb.installShard(profile, {
      ...FRONTING,
      profile,
      selector: { namespaces: [namespace], labels: `profile=${profile}` },
      handover: { drainPeriod: "3s" },
      interceptor: { ...small, replicas: 2 },
    });
  separate = await install("separate");
  compact = await install("compact");
  const app = await sb.app({
    namespace,
    labels: { profile: "separate" },
    replicas: 1,
    spec: { replicas: { min: 1 } },
  });
  tenant = await waitFor(async () => (await app.pods()).find(({ ready }) => ready) ?? false);
}, 600_000);

test.each([
  ["the controller", () => onePod(separate, "controller"), [2223]],
  ["an interceptor", () => onePod(separate, "interceptor"), [2223, 8080]],
  ["the scaler", () => onePod(separate, "scaler"), [2223, 9090]],
  ["a compact pod", () => onePod(compact), [2223, 8080, 9092]],
  ["Redis", async () => (await sb.pods(SYSTEM_NAMESPACE))[0]!, []],
])("a tenant's pod reaches only the public ports of %s", async (_, target, ports) => {
  await waitFor(async () => expect(await openPorts(tenant, await target())).toEqual(ports));
});

test("a shard's own pods reach all its ports, and another's interceptors those for mirrors and slots too", async () => {
  const [first, second] = await compact.pods();
  expect(await openPorts(first!, second!)).toEqual(PORTS.filter((port) => port !== 6379));
  expect(await openPorts(await onePod(separate, "interceptor"), first!)).toEqual([
    2223, 8080, 8081, 8083, 9092,
  ]);
});

test("an app with a limit per pod wakes, and moves between the profiles without a failed request", async () => {
  const annotations = { "shardgate.dev/max-concurrency-per-pod": "2" };
  const app = await sb.app({ namespace, labels: { profile: "separate" }, annotations });
  const load = app.load();
  for (const profile of ["compact", "separate"]) {
    await load.more(30);
    await app.patch({ metadata: { labels: { profile } } });
    await settledOn(app, profile);
  }
  expect((await load.stop()).failures).toEqual([]);
});

test("a tenant's pod wakes an app through a compact shard's front Service, and helm test passes", async () => {
  const { front, app } = await frontedApp(sb, {
    way: "selectorless",
    namespace,
    labels: { profile: "compact" },
  });
  const call = `fetch("http://${front}").then((answer) => answer.json()).then(({ app }) => console.log(app))`;
  await waitFor(async () =>
    expect(
      await sb.kubectl("exec", `--namespace=${namespace}`, tenant.name, "--", "node", "--eval", call),
    ).toBe(`${app.name}\n`),
  );
  for (const { name, namespace: home } of [separate, compact])
    expect(await sb.helm("test", name, `--namespace=${home}`)).toMatch(/Phase:\s+Succeeded/);
});

test("the lists of peers close the public ports too", async () => {
  const nobody = [{ namespaceSelector: { matchLabels: { role: "none" } } }];
  await compact.upgrade({ networkPolicy: { proxyFrom: nobody, scalerFrom: nobody, metricsFrom: nobody } });
  await waitFor(async () => expect(await openPorts(tenant, await onePod(compact))).toEqual([]));
});
