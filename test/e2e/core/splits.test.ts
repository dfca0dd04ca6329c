import { beforeAll, expect, test } from "@jest/globals";
import { SERVICES, TRAFFIC_SPLITS } from "../../../shared/api/resources.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import { servingShards } from "../../../shared/api/names.ts";
import {
  unique,
  useSandbox,
  waitFor,
  type App,
  type AppOptions,
  type ShardRelease,
} from "../../support/index.ts";
import { answers, reported } from "../../support/ownership.ts";

const sb = useSandbox();
const suite = unique("split");
const [LEFT, RIGHT] = [`${suite}-left`, `${suite}-right`];
let left: ShardRelease;
let right: ShardRelease;
let namespace: string;

beforeAll(async () => {
  namespace = await sb.namespace("splits", { suite });
  const install = (name: string, side: string, mirror: string) =>
    sb.installShard(name, {
      selector: { namespaceSelector: `suite=${suite}`, labels: `side=${side}` },
      handover: { drainPeriod: "2s" },
      gateway: { mirror },
      networkPolicy: { proxyFrom: [{ namespaceSelector: {} }] },
    });
  [left, right] = await Promise.all([
    install(LEFT, "left", "interceptor"),
    install(RIGHT, "right", "gateway"),
  ]);
});

const member = (side: string, options: Partial<AppOptions> = {}) =>
  sb.app({ namespace, labels: { side }, ...options });
const weighted = (...pairs: [App | string, number][]) =>
  pairs.map(([app, weight]) => ({ name: typeof app === "string" ? app : app.name, weight }));

async function splitReports(name: string, reason: string) {
  return waitFor(async () => {
    const { metadata, status } = await sb.kube.get<any>(TRAFFIC_SPLITS, namespace, name);
    const ready = findCondition(status?.conditions, "Ready");
    expect(ready).toMatchObject({ reason, observedGeneration: metadata.generation });
    return ready!.message;
  });
}

async function split(name: string, spec: object, reason = "Published") {
  if (await sb.kube.get(TRAFFIC_SPLITS, namespace, name))
    await sb.patch(TRAFFIC_SPLITS, namespace, name, { spec });
  else await sb.kube.create<any>(TRAFFIC_SPLITS, { metadata: { namespace, name }, spec });
  return splitReports(name, reason);
}

/** The share of 400 requests that `app` answers. Its standard deviation at 20 % is 0.02. */
async function shareOf(app: App, host: string, headers = {}) {
  const load = sb.load(host, { concurrency: 4, intervalMs: 0, headers });
  await load.more(400);
  const { total, failures, byApp } = await load.stop();
  expect(failures).toEqual([]);
  return (byApp[app.name] ?? 0) / total;
}

test.concurrent.each([
  ["within a shard", "left"],
  ["across two shards", "right"],
])("80/20 %s; reweighting, moving members and deleting the split fail no request", async (_name, side) => {
  const stable = await member("left", { replicas: 1 });
  await stable.request();
  const load = stable.load({ concurrency: 1, intervalMs: 50 });
  const next = await member(side, { spec: { scaledownPeriod: 3 } });
  const name = unique("shop");

  await split(name, { backends: weighted([stable, 80], [next, 20]) });
  await answers(sb, stable.host, next);
  const forged = { "x-shardgate-member": next.name, "x-shardgate-backend": next.name };
  expect(Math.abs((await shareOf(next, stable.host, forged)) - 0.2)).toBeLessThan(0.1);

  await split(name, { backends: weighted([stable, 1], [next, 0]) });
  await waitFor(async () => (await next.replicas()) === 0);
  await split(name, { backends: weighted([stable, 0], [next, 1]) });
  await waitFor(async () => expect(await shareOf(next, stable.host)).toBe(1));

  await split(name, { backends: weighted([stable, 1], [next, 1]) });
  for (const [app, to] of [
    [next, side === "left" ? "right" : "left"],
    [stable, "right"],
  ] as const) {
    await app.patch({ metadata: { labels: { side: to } } });
    await waitFor(async () => expect(servingShards(await app.object())).toEqual([`${suite}-${to}`]));
    for (const each of [stable, next]) await answers(sb, stable.host, each);
  }

  await sb.kube.delete(TRAFFIC_SPLITS, { metadata: { namespace, name } });
  await waitFor(async () => expect(await shareOf(stable, stable.host)).toBe(1));
  expect((await load.stop()).failures).toEqual([]);
  await Promise.all([stable.remove(), next.remove()]);
});

test.concurrent("taking a shard's only backend out of a split fails no request", async () => {
  const [stable, next] = await Promise.all([
    member("left", { replicas: 1 }),
    member("right", { replicas: 1 }),
  ]);
  const name = unique("shrinking");
  await split(name, { backends: weighted([stable, 1], [next, 99]) });
  await answers(sb, stable.host, next);
  const load = stable.load({ concurrency: 2, intervalMs: 5 });
  await load.more(20);
  await split(name, { backends: weighted([stable, 1]) });
  await waitFor(async () => expect(await shareOf(stable, stable.host)).toBe(1));
  expect((await load.stop()).failures).toEqual([]);
  await Promise.all([stable.remove(), next.remove()]);
});

test.concurrent(
  "a split joins two objects of one host, and only the first keeps a route for it",
  async () => {
    const first = await member("left");
    const [near, far] = await Promise.all([
      member("left", { host: first.host, wait: false }),
      member("right", { host: first.host }),
    ]);
    await reported(near, "RouteConflict");
    await split(unique("joined"), { backends: weighted([first, 2], [near, 1], [far, 1]) });
    await reported(near, "Served");
    await waitFor(async () => {
      expect([await near.httpRoutes(), await far.httpRoutes()]).toEqual([[], []]);
      expect((await first.httpRoutes())[0]?.spec.rules[0].backendRefs).toMatchObject([
        { namespace: left.namespace, weight: 3 },
        { namespace: right.namespace, weight: 1 },
      ]);
    });
  },
);

test.concurrent("a faulty split is reported, and traffic keeps flowing as it did", async () => {
  const [a, b, c] = await Promise.all([member("left"), member("right", { replicas: 1 }), member("left")]);
  const [name, other] = [unique("good"), unique("other")];
  await split(name, { backends: weighted([a, 0], [b, 1]) });
  await answers(sb, a.host, b);
  const load = a.load({ concurrency: 1 });

  expect(await split(name, { backends: weighted([a, 1], ["nothing", 1]) }, "MemberNotFound")).toMatch(
    /backends\[1\].* nothing .*create it/,
  );
  expect(await split(name, { backends: weighted([a, 0], [b, 0]) }, "InvalidSpec")).toContain(
    "all weights are zero",
  );
  expect(await split(other, { backends: weighted([c, 1], [b, 1]) }, "MemberTaken")).toContain(
    `TrafficSplit ${name}`,
  );
  await load.more(20);
  const { failures, byApp } = await load.stop();
  expect([failures, Object.keys(byApp)]).toEqual([[], [b.name]]);
  await b.remove();
});

test.concurrent.each(["left", "right"])(
  "a mirror in the %s shard wakes on copies; asleep, slow or dead, it changes no answer",
  async (side) => {
    const [real, shadow] = await Promise.all([member("left", { replicas: 1 }), member(side)]);
    await real.request();
    const load = real.load({ concurrency: 1, intervalMs: 50, method: "POST", body: "order" });
    await split(unique("mirrored"), { backends: weighted([real, 1]), mirrors: [{ name: shadow.name }] });
    const home = side === "left" ? left : right;
    await waitFor(
      async () =>
        (await home.metric("interceptor", "interceptor_request_count_total", {
          route_name: shadow.name,
          code: 200,
        })) > 0,
    );

    const [pod] = await shadow.pods();
    await pod!.signal("SIGSTOP");
    await load.more(20);
    await pod!.stop();
    await load.more(20);
    const { failures, byApp } = await load.stop();
    expect([failures, Object.keys(byApp)]).toEqual([[], [real.name]]);
    await Promise.all([real.remove(), shadow.remove()]);
  },
);

test.concurrent(
  "with gateway.mirror set to gateway, a mirror in another shard becomes a RequestMirror filter",
  async () => {
    const [real, far, near] = await Promise.all([member("right"), member("left"), member("right")]);
    const mirrors = [{ name: far.name, percent: 10 }, { name: near.name }];
    await split(unique("filtered"), { backends: weighted([real, 1]), mirrors });
    await waitFor(async () =>
      expect((await real.httpRoutes())[0]?.spec.rules[0].filters).toMatchObject([
        {
          type: "RequestMirror",
          requestMirror: { percent: 10, backendRef: { namespace: left.namespace, port: 8081 } },
        },
      ]),
    );
  },
);

test.concurrent(
  "a split's route follows the protocol and the timeout of a member in another shard",
  async () => {
    const limited = (request: string) =>
      ({ kind: "InterceptorRoute", spec: { timeouts: { request } } }) as const;
    const [first, other] = await Promise.all([
      member("left", limited("10s")),
      member("right", limited("20s")),
    ]);
    await split(unique("follows"), { backends: weighted([first, 1], [other, 1]) });
    const rulesBecome = (request: string, ...ports: number[]) =>
      waitFor(async () =>
        expect((await first.httpRoutes())[0]?.spec.rules).toMatchObject(
          ports.map((port) => ({ backendRefs: [{ port }, { port }], timeouts: { request } })),
        ),
      );
    await rulesBecome("25s", 8080);

    await other.patch({ spec: { timeouts: { request: "2m" } } });
    await rulesBecome("2m5s", 8080);
    const ports = [{ name: "http", port: 8080, appProtocol: "kubernetes.io/h2c" }];
    await sb.patch(SERVICES, namespace, other.name, { spec: { ports } });
    await rulesBecome("2m5s", 8082, 8080);
  },
);
