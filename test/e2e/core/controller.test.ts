import { beforeAll, expect, test } from "@jest/globals";
import { HTTP_ROUTES, TRAFFIC_SPLITS } from "../../../shared/api/resources.ts";
import { unique, useSandbox, waitFor, type ShardRelease } from "../../support/index.ts";
import { atRest, reported } from "../../support/ownership.ts";

const sb = useSandbox();
const suite = unique("controller");
let shard: ShardRelease;

beforeAll(async () => {
  shard = await sb.installShard(suite, {
    selector: { namespaceSelector: { matchLabels: { suite } } },
    controller: { replicas: 2 },
    log: { level: "debug" },
    gateway: {
      allowedParentRefs: [{ name: "narrow" }],
      routeTemplate: {
        annotations: { "example.com/from": "template" },
        filters: [
          {
            type: "ResponseHeaderModifier",
            responseHeaderModifier: { set: [{ name: "X-Shard", value: "template" }] },
          },
        ],
        timeouts: { request: "90s" },
      },
    },
  });
});

const reconciled = async () => (await shard.logs("controller")).filter(({ msg }) => msg === "reconciled");

test("of two objects with one name, only the one in the changed child's namespace is reconciled", async () => {
  // The leader reconciles everything when it notices, within a second, that a replica has connected to Redis.
  await waitFor(async () => (await shard.metric("controller", "shardgate_redis_up")) === 2);
  const mark = await sb.audit.mark();
  await waitFor(
    async () =>
      (
        await sb.audit.since(mark, {
          shard: suite,
          component: "controller",
          verb: "patch",
          resource: "leases",
        })
      ).length > 1,
  );
  const namesake = async () =>
    sb.app({ namespace: await sb.namespace("namesake", { suite }), name: "namesake" });
  const [here, there] = await Promise.all([namesake(), namesake()]);
  await atRest(shard);
  const runs = async ({ namespace }: typeof here) =>
    (await reconciled()).filter(({ key }) => key.includes(`/${namespace}/`)).length;
  const before = [await runs(here), await runs(there)];

  await sb.patch(HTTP_ROUTES, here.namespace, "namesake", { spec: { hostnames: ["other.example.com"] } });
  await waitFor(async () => (await here.httpRoutes())[0]?.spec.hostnames[0] === here.host);
  await waitFor(async () => expect(await runs(here)).toBeGreaterThan(before[0]!));
  await atRest(shard);
  expect(await runs(there)).toBe(before[1]);
  expect((await reconciled())[0]).toMatchObject({
    shard: suite,
    component: "controller",
    key: expect.any(String),
  });
});

test("the route template reaches the gateway", async () => {
  const app = await sb.app({ namespace: await sb.namespace("template", { suite }), replicas: 1 });
  await waitFor(async () => expect((await app.request()).headers["x-shard"]).toBe("template"));
  expect(await app.httpRoutes()).toMatchObject([
    {
      metadata: { annotations: { "example.com/from": "template" } },
      spec: { rules: [{ timeouts: { request: "90s" } }] },
    },
  ]);
  await app.remove();
});

test("an object picks another allowed parent, and that gateway's refusal turns Ready false", async () => {
  const namespace = await sb.namespace("parents", { suite });
  const { spec } = JSON.parse(
    await sb.kubectl("get", "gateway", "shared", "--namespace=shardgate-system", "--output=json"),
  );
  await sb.apply({
    apiVersion: "gateway.networking.k8s.io/v1",
    kind: "Gateway",
    metadata: { namespace, name: "narrow" },
    spec: { ...spec, listeners: [{ ...spec.listeners[0], hostname: "only.example.com" }] },
  });
  const app = await sb.app({ namespace });

  await app.patch({ metadata: { annotations: { "shardgate.dev/parent-refs": "elsewhere/other" } } });
  expect(await reported(app, "ParentNotAllowed")).toContain("gateway.allowedParentRefs");
  await app.patch({ metadata: { annotations: { "shardgate.dev/parent-refs": "narrow" } } });
  expect(await reported(app, "NoMatchingListenerHostname")).toMatch(/Gateway narrow refuses .*listener/);
  await app.patch({ spec: { hosts: ["only.example.com"] } });
  await app.ready();
});

test("resyncs, a change of leader and a restart write nothing but Leases", async () => {
  const namespace = await sb.namespace("quiet", { suite });
  const [first, second] = await Promise.all([
    sb.app({ namespace }),
    sb.app({ namespace, kind: "InterceptorRoute" }),
  ]);
  await sb.kube.create<any>(TRAFFIC_SPLITS, {
    metadata: { namespace, name: "both" },
    spec: { backends: [{ name: first.name }, { name: second.name }] },
  });
  await sb.kubectl(
    "wait",
    "trafficsplit/both",
    "--for=condition=Ready",
    `--namespace=${namespace}`,
    "--timeout=60s",
  );
  await sb.kube.create<any>(HTTP_ROUTES, { metadata: { namespace, name: "taken" }, spec: {} });
  await reported(await sb.app({ namespace, name: "taken", wait: false }), "NameTaken");
  await reported(await sb.app({ namespace, workload: false, wait: false }), "ServiceNotFound");
  await shard.upgrade({ controller: { resyncPeriod: "1s" } });
  await waitFor(async () => {
    const { status, metadata } = await shard.object();
    const owned = (await shard.metric("controller", "shardgate_objects", { state: "owned" })) / 2;
    expect(status).toMatchObject({ owned, conditions: [{ observedGeneration: metadata.generation }] });
  });
  const resyncs = async (count: number) => {
    const runs = async () => (await reconciled()).filter(({ key }) => key.endsWith(second.name)).length;
    const before = await runs();
    await waitFor(async () => (await runs()) >= before + count);
  };
  await resyncs(1);
  const mark = await sb.audit.mark();

  await resyncs(2);
  const leader = await shard.leader("controller");
  await leader.delete();
  await shard.rolledOut();
  expect((await shard.leader("controller")).name).not.toBe(leader.name);
  await resyncs(2);
  await shard.restart();
  await resyncs(2);
  expect(await sb.audit.writesSince(mark, { shard: suite })).toEqual([]);
  expect(leader.logs().at(-1)).toMatchObject({ msg: "stopped" });
});
