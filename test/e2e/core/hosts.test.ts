import { beforeAll, expect, test } from "@jest/globals";
import { ROUTE_RESOURCES } from "../../../shared/api/resources.ts";
import { unique, useSandbox, waitFor, type App, type ShardRelease } from "../../support/index.ts";
import { ownedBy } from "../../support/objects.ts";
import { answers, atRest, reported } from "../../support/ownership.ts";

const sb = useSandbox();
const suite = unique("hosts");
const VANITY = `${suite}.example.org`;
let shard: ShardRelease;
let victim: App;
let rival: string;

beforeAll(async () => {
  const namespace = await sb.namespace("victim", { suite });
  rival = await sb.namespace("rival", { suite });
  shard = await sb.installShard(suite, {
    selector: { namespaceSelector: `suite=${suite}` },
    allowedHosts: ["*.{namespace}.example.com", { host: VANITY, namespaces: [namespace] }],
  });
  // The rival's object is the older one.
  await sb.app({ namespace: rival, name: "edited", replicas: 1 });
  victim = await sb.app({
    namespace,
    name: "shop",
    replicas: 1,
    spec: { hosts: [`shop.${namespace}.example.com`, VANITY] },
  });
});

async function expectVictimServed() {
  for (const via of [sb.endpoints.gateway, await shard.proxy()]) {
    for (const host of [victim.host, VANITY])
      expect((await sb.request(host, { via, path: "/admin/x" })).json?.app).toBe("shop");
  }
}

test.each([
  ["the same host", () => ({ hosts: [victim.host] })],
  ["a host granted to another namespace", () => ({ hosts: [VANITY] })],
  ["a longer path", () => ({ hosts: [victim.host.toUpperCase()], pathPrefixes: ["/admin"] })],
  ["a wildcard", () => ({ hosts: ["*.example.com"], pathPrefixes: ["/admin"] })],
  ["no host", () => ({ hosts: [], pathPrefixes: ["/admin"] })],
])("another tenant cannot take traffic with %s", async (_name, spec) => {
  const app = await sb.app({
    namespace: rival,
    workload: false,
    wait: false,
    spec: { ...spec(), scaleTargetRef: { name: "edited", service: "edited" } },
  });
  expect(await reported(app, "HostNotAllowed")).toContain(`*.${rival}.example.com`);
  expect(await app.httpRoutes()).toEqual([]);
  await expectVictimServed();
});

test("nor by editing an older object", async () => {
  const patch = (hosts: string[]) => sb.patch(ROUTE_RESOURCES[1]!, rival, "edited", { spec: { hosts } });
  await patch([victim.host, `edited.${rival}.example.com`]);
  await waitFor(async () => {
    const { status } = await sb.kube.get<any>(ROUTE_RESOURCES[1]!, rival, "edited");
    expect(status.conditions).toMatchObject([{ reason: "HostNotAllowed" }, { type: "Awake" }]);
  });
  await atRest(shard);
  await answers(sb, `edited.${rival}.example.com`, 200);
  await expectVictimServed();
});

test("forged labels count for nothing in a namespace that the shard does not select", async () => {
  const mark = await sb.audit.mark();
  const outsider = await sb.app({
    namespace: await sb.namespace("outsider", {}),
    labels: ownedBy(suite),
    wait: false,
  });
  const later = await sb.app({ namespace: rival });
  await atRest(shard);
  await answers(sb, later.host, later, { via: await shard.proxy() });
  expect((await outsider.request({ via: await shard.proxy() })).status).toBe(404);
  expect(await sb.audit.writesSince(mark, { namespace: outsider.namespace })).toEqual([]);
});

test("of two objects with one match the older wins, and the other takes over when it goes", async () => {
  const older = await sb.app({ namespace: rival, replicas: 1 });
  const younger = await sb.app({ namespace: rival, host: older.host, replicas: 1, wait: false });
  expect(await reported(younger, "RouteConflict")).toContain(`older HTTPScaledObject ${older.name}`);
  expect(await younger.httpRoutes()).toHaveLength(1);
  expect((await older.request()).json.app).toBe(older.name);

  await older.delete();
  await younger.ready();
  await answers(sb, older.host, younger);
});

test("an InterceptorRoute replaces the HTTPScaledObject of its name without a failed request", async () => {
  const old = await sb.app({ namespace: rival, replicas: 1 });
  await old.request();
  const load = old.load();
  const next = await sb.app({ namespace: rival, name: old.name, kind: "InterceptorRoute", workload: false });
  await reported(old, "Superseded");
  await waitFor(async () => (await old.httpRoutes()).length === 0);
  await old.delete();
  await load.more(20);
  expect((await load.stop()).failures).toEqual([]);
  expect(await next.httpRoutes()).toHaveLength(1);
});
