/** Faults that schedules or benchmarks have found, each as the one moment that shows it. A seed would drift with every change. */
import { PassThrough } from "node:stream";
import { setImmediate } from "node:timers/promises";
import { expect, test } from "@jest/globals";
import { clusterOf } from "../../services/controller/cache/cluster.ts";
import { Freshness } from "../../services/controller/freshness.ts";
import { Applier } from "../../services/controller/apply.ts";
import { reconcile } from "../../services/controller/reconcile.ts";
import { objectStates } from "../../services/controller/reconcilers/shard/object-states.ts";
import { observeShard } from "../../services/controller/reconcilers/shard/observe.ts";
import { planShard } from "../../services/controller/reconcilers/shard/plan.ts";
import { EventHandlers } from "../../services/controller/event-handlers.ts";
import { controlledBy, controllerOf, keyOf } from "../../shared/api/meta.ts";
import * as kinds from "../../shared/api/resources.ts";
import { parseConfig } from "../../shared/config/load.ts";
import { Store } from "../../shared/kube/store.ts";
import { Informer } from "../../shared/kube/informer.ts";
import { Autoscalers } from "../../shared/kube/autoscalers.ts";
import { Liveness } from "../../shared/ownership/liveness.ts";
import { Peers } from "../../shared/ownership/peers.ts";
import { ShardView } from "../../shared/ownership/shard-view.ts";
import { Splits } from "../../shared/model/splits.ts";
import { ownedBy, routeResource } from "../support/objects.ts";
import { waitFor } from "../support/wait.ts";
import { ApiServer } from "./stand-ins/api-server.ts";

const config = parseConfig("{selector: {labels: tier=web}, gateway: {parentRefs: [{name: shared}]}}", "blue");
const MINE = { tier: "web", ...ownedBy("blue") };

function server(): ApiServer {
  const api = new ApiServer();
  api.create(kinds.NAMESPACES, { metadata: { name: "store" } });
  for (const [name, labels] of [
    ["blue", "tier=web"],
    ["down", "tier=other"],
  ]) {
    api.create(kinds.SHARDS, {
      metadata: { namespace: "shardgate-system", name },
      spec: { selector: { labels }, proxy: { namespace: name, service: "proxy" } },
      status: { conditions: [{ type: "Ready", status: name === "blue" ? "True" : "False" }] },
    });
  }
  return api;
}

/** A controller of shard `blue` that has just started. Its caches stay as they are now. */
function controller(api: ApiServer) {
  const cache = (...resources: kinds.Resource[]): Store<any> => {
    const store = new Store<any>();
    for (const object of resources.flatMap((resource) => api.list(resource))) store.set(object);
    return store;
  };
  const time = { now: 0 };
  const shards = cache(kinds.SHARDS);
  const stores = {
    objects: cache(...kinds.ROUTE_RESOURCES),
    namespaces: cache(kinds.NAMESPACES),
    namespaceGrants: cache(kinds.REFERENCE_GRANTS),
  };
  const view = new ShardView({ name: "blue", selector: config.selector, allowedHosts: [] }, stores);
  const liveness = new Liveness(cache(), () => time.now, 60_000, 6000);
  const peers = new Peers(shards, liveness, "blue");
  const splits = new Splits(cache(kinds.TRAFFIC_SPLITS), view, peers);
  const rest = {
    services: cache(),
    httpRoutes: cache(kinds.HTTP_ROUTES),
    autoscalers: new Autoscalers(cache(), cache()),
    routeSchema: { current: undefined, onChange: () => () => {} },
  };
  const cluster = clusterOf(config, { view, peers, liveness, splits, shards, ...rest }, () => time.now);
  const answers: object[] = [];
  const context: any = {
    cluster,
    sharedWrites: new Map(),
    checkWorkload: async () => undefined,
    findHttpRoutes: async (parent: any) =>
      api.list(kinds.HTTP_ROUTES).filter((route) => controllerOf(route)?.uid === parent.metadata.uid),
    askInterceptors: async () => answers,
    kube: {
      get: async (resource: any, namespace: string, name: string) => api.get(resource, namespace, name),
      list: async (resource: any, scope: any) => api.list(resource, scope),
      create: async (resource: any, object: any) => api.create(resource, object),
      patch: async (_: any, object: any, changes: any, options: any) =>
        api.patch(object, changes, { status: Boolean(options?.subresource) }),
      delete: async (_: any, object: any) => api.delete(object),
    },
    recordEvent: async () => {},
  };
  return {
    time,
    answers,
    cluster,
    kube: context.kube,
    run: (key: string) => reconcile(context, key, new Applier(context)),
  };
}

function app(api: ApiServer, name: string, labels: Record<string, string>, spec = {}): any {
  return api.create(kinds.HTTP_SCALED_OBJECTS, routeResource(name, { labels }, spec));
}

test("a grant is kept for a claim that the cache has not seen, and deleted without one", async () => {
  const api = server();
  const first = app(api, "first", MINE);
  await controller(api).run(keyOf(first));
  for (const key of [keyOf(first), "HTTPRoute/store/first"]) api.delete(api.find(key));
  const stale = controller(api);
  const second = app(api, "second", MINE);
  await expect(stale.run("Namespace/store/store")).rejects.toThrow("claimed meanwhile");
  expect(api.list(kinds.REFERENCE_GRANTS)).toHaveLength(1);

  api.delete(second);
  await stale.run("Namespace/store/store");
  expect(api.list(kinds.REFERENCE_GRANTS)).toEqual([]);
});

test("a grant is kept for a claim that lands between the last look for claims and the deletion", async () => {
  const api = server();
  const first = app(api, "first", MINE);
  await controller(api).run(keyOf(first));
  for (const key of [keyOf(first), "HTTPRoute/store/first"]) api.delete(api.find(key));
  const retiring = controller(api);
  const second = app(api, "second", { tier: "web" });
  const claimant = controller(api);
  const remove = retiring.kube.delete;
  retiring.kube.delete = (...args: unknown[]) => claimant.run(keyOf(second)).then(() => remove(...args));

  await expect(retiring.run("Namespace/store/store")).rejects.toThrow("modified");
  expect(api.list(kinds.HTTP_ROUTES)).toHaveLength(1);
  expect(api.list(kinds.REFERENCE_GRANTS).map(({ metadata }) => Object.keys(metadata.annotations))).toEqual([
    ["shardgate.dev/applied"],
  ]);
});

test("a grant that only the cache still has is made again before the first route", async () => {
  const api = server();
  const first = app(api, "first", MINE);
  await controller(api).run(keyOf(first));
  for (const key of [keyOf(first), "HTTPRoute/store/first"]) api.delete(api.find(key));
  const second = app(api, "second", { tier: "web" });
  const claimant = controller(api);
  api.delete(api.list(kinds.REFERENCE_GRANTS)[0]);
  await claimant.run(keyOf(second));
  expect(api.list(kinds.REFERENCE_GRANTS)).toHaveLength(1);
});

test("an object gets a route although the other kind's object of its name, in another shard, has one", async () => {
  const api = server();
  const namesake = controlledBy({ kind: "InterceptorRoute", metadata: { name: "shop", uid: "namesake" } });
  api.create(kinds.HTTP_ROUTES, {
    metadata: { namespace: "store", name: "shop", ownerReferences: [namesake] },
    spec: {},
  });
  const shop = app(api, "shop", MINE);
  const { run, time, answers, cluster } = controller(api);
  await run(keyOf(shop));
  expect(api.list(kinds.HTTP_ROUTES)).toHaveLength(1);

  cluster.view.stores.objects.set(api.find(keyOf(shop)));
  cluster.view.stores.namespaceGrants.set(api.list(kinds.REFERENCE_GRANTS)[0]);
  time.now += 1000;
  answers.push({ ready: true, report: { uid: shop.metadata.uid, generation: 1 } });
  await run(keyOf(shop));
  expect(api.list(kinds.HTTP_ROUTES).map(({ spec }) => spec.hostnames)).toEqual([
    undefined,
    ["shop.example.com"],
  ]);
});

test.each([
  ["this shard's", MINE, 1],
  ["without an owner in the cache", { tier: "web" }, 0],
])(
  "a first route waits for the interceptors unless the namesake is owned here: %s",
  async (_, labels, routes) => {
    const api = server();
    app(api, "shop", labels);
    const shop = api.create(kinds.INTERCEPTOR_ROUTES, {
      metadata: { namespace: "store", name: "shop", labels: MINE },
      spec: {
        target: { service: "shop", port: 80 },
        rules: [{ hosts: ["shop.example.com"] }],
        scalingMetric: { concurrency: { targetValue: 10 } },
      },
    });
    await controller(api).run(keyOf(shop));
    expect(api.list(kinds.HTTP_ROUTES)).toHaveLength(routes);
  },
);

test("a split whose first backend no shard serves does not keep a member from its own route", async () => {
  const api = server();
  app(api, "shop", {});
  const member = app(api, "next", MINE, { hosts: ["shop.example.com"] });
  const backends = ["shop", "next"].map((name) => ({ kind: "HTTPScaledObject", name, weight: 1 }));
  const status = { accepted: { backends, mirrors: [], mirrorBy: "interceptor" } };
  api.create(kinds.TRAFFIC_SPLITS, { metadata: { namespace: "store", name: "split" }, status });
  await controller(api).run(keyOf(member));
  expect(api.get(kinds.HTTP_ROUTES, "store", "next").spec.hostnames).toEqual(["shop.example.com"]);
});

test("a first backend at weight 0 stays with its old shard until the new one has rewritten its route", () => {
  const api = server();
  const head = app(api, "shop", { ...MINE, tier: "other", ...ownedBy("down") });
  const route = api.create(kinds.HTTP_ROUTES, {
    metadata: {
      namespace: "store",
      name: "shop",
      labels: ownedBy("blue"),
      annotations: { "shardgate.dev/split-members": "HTTPScaledObject/next=blue" },
      ownerReferences: [controlledBy(head)],
    },
    spec: {},
  });
  const routesHere = () => controller(api).cluster.routes.sendingHere(keyOf(head));
  expect(routesHere()).toHaveLength(1);
  api.patch(route, { metadata: { labels: ownedBy("down") } });
  expect(routesHere()).toEqual([]);
});

test("a restart does not take back the report of a stuck handover", async () => {
  const api = server();
  const key = keyOf(app(api, "shop", { ...MINE, tier: "other" }));
  await controller(api).run(key);
  const patient = controller(api);
  await patient.run(key);
  patient.time.now = 60_000;
  await patient.run(key);
  expect(api.find(key).status.conditions).toContainEqual(
    expect.objectContaining({ reason: "HandoverStuck" }),
  );

  const { version } = api;
  await controller(api).run(key);
  expect(api.version).toBe(version);
});

function reportDead(api: ApiServer): void {
  const edit = (name: string, status: object) =>
    api.patch(api.get(kinds.SHARDS, "shardgate-system", name), { status }, { status: true });
  edit("down", { conditions: [{ type: "Ready", status: "True" }] });
  edit("blue", { deadPeers: ["down"] });
}

test("after a restart, a shard that was reported dead is no rival, but keeps what it owns", () => {
  const api = server();
  reportDead(api);
  api.patch(api.get(kinds.SHARDS, "shardgate-system", "down"), {
    spec: { selector: { labels: "tier=web" } },
  });
  const [mine, theirs] = [app(api, "mine", MINE), app(api, "theirs", { tier: "web", ...ownedBy("down") })];
  const { ownership } = controller(api).cluster;
  expect([mine, theirs].map((object) => ownership.get(keyOf(object))?.handover.state)).toEqual([
    "Owned",
    "Ignored",
  ]);
});

test("after a restart, traffic that a dead shard has yet to move is stuck at once", async () => {
  const api = server();
  const key = keyOf(app(api, "shop", MINE));
  await controller(api).run(key);
  api.patch(api.find(key), { metadata: { labels: { tier: "other", ...ownedBy("down") } } });
  expect(objectStates(controller(api).cluster).stuck).toEqual([]);
  reportDead(api);
  expect(objectStates(controller(api).cluster).stuck).toEqual([key]);
});

test("a shard that waits in vain for its traffic to move reports it, and a new leader keeps that report", async () => {
  const api = server();
  const key = keyOf(app(api, "shop", MINE));
  await controller(api).run(key);
  // The object moves to a shard of higher priority, so that it does not count as departing.
  const down = api.get(kinds.SHARDS, "shardgate-system", "down");
  const spec = { priority: 1, selector: { labels: "tier=web" } };
  api.patch(
    api.patch(down, { spec }),
    { status: { conditions: [{ type: "Ready", status: "True" }] } },
    { status: true },
  );
  api.patch(api.find(key), { metadata: { labels: ownedBy("down") } });
  const health = { interceptorReady: true, problems: [] };
  const plan = ({ cluster }: any, now: number, previous?: any): any =>
    planShard(observeShard(cluster, health, now, previous)!, -Infinity);

  const leader = controller(api);
  expect(plan(leader, 0).requeueAfterMs).toBe(0);
  leader.time.now = config.handover.failoverAfter;
  const stuck = plan(leader, leader.time.now).actions[0].status.conditions.HandoverStuck;
  expect(stuck.message).toContain(key);

  const status = {
    conditions: [
      { type: "Ready", status: "True" },
      { type: "HandoverStuck", ...stuck },
    ],
  };
  api.patch(api.get(kinds.SHARDS, "shardgate-system", "blue"), { status }, { status: true });
  expect(plan(controller(api), 0).actions[0].status.conditions.HandoverStuck).toMatchObject(stuck);
  // A leader that has timed its own waits goes by them.
  const { HandoverStuck } = plan(controller(api), leader.time.now, { leadingSince: 0 }).actions[0].status
    .conditions;
  expect(HandoverStuck).toBeUndefined();
});

test("a replica whose poll of a Namespace has failed reads it before it runs the leader's job", async () => {
  const poll: any = { id: "poll", namespace: "store", position: "1", polled: true, problem: {} };
  poll.refresh = () => (poll.position = "2");
  const freshness = new Freshness({ config, namespace: "blue" }, () => [poll]);
  const leaders = new Map([...freshness.marks(), [poll.id, "2"]]);
  const marks = async (names: readonly string[]) => names.map((name) => leaders.get(name) ?? null);
  expect(await freshness.reached("store", { marks, signal: new AbortController().signal })).toBe(true);
  expect(poll.position).toBe("2");
});

test("an object that leaves one watch stays in the cache while another has yet to bring it", async () => {
  const streams = {
    selected: new PassThrough({ objectMode: true }),
    served: new PassThrough({ objectMode: true }),
  };
  const kube = {
    pages: () => [{ resourceVersion: "1", items: [] }],
    watch: (_: unknown, { labelSelector }: { labelSelector: "selected" | "served" }) =>
      streams[labelSelector],
  };
  const stop = new AbortController();
  const resource = kinds.HTTP_SCALED_OBJECTS;
  const cache = new Informer({ kube, log: { child: () => ({}) }, signal: stop.signal } as never, [
    { resource, labelSelector: "selected" },
    { resource, labelSelector: "served", passes: ({ metadata }) => metadata.name === "claimed" },
  ]);
  const send = async (stream: PassThrough, type: string, name: string, resourceVersion: string) => {
    stream.write({
      type,
      object: { kind: resource.kind, metadata: { namespace: "store", name, resourceVersion } },
    });
    await setImmediate();
    return cache
      .values()
      .map(({ metadata }) => metadata.name)
      .toArray();
  };
  await cache.waitForCacheSync();
  await send(streams.selected, "ADDED", "claimed", "2");
  expect(await send(streams.selected, "ADDED", "other", "3")).toEqual(["claimed", "other"]);
  await send(streams.selected, "DELETED", "claimed", "4");
  expect(await send(streams.selected, "DELETED", "other", "5")).toEqual(["claimed"]);
  await send(streams.served, "ADDED", "claimed", "2");
  expect(await send(streams.served, "DELETED", "claimed", "6")).toEqual([]);

  await send(streams.selected, "ADDED", "claimed", "7");
  expect(await send(streams.selected, "DELETED", "claimed", "8")).toEqual(["claimed"]);
  cache.watches[1]!.refresh();
  streams.served.end();
  await waitFor(() => cache.size === 0, { timeoutMs: 5000 });
  stop.abort();
});

test("a change of another shard brings back only the objects that it selects or serves", () => {
  const api = server();
  app(api, "apart", MINE);
  const leaving = app(api, "leaving", { ...MINE, tier: "other" });
  const arrived = app(api, "arrived", { ...MINE, "serves.shardgate.dev/down": "true" });
  const { cluster } = controller(api);
  const keys: string[] = [];
  const handlers = new EventHandlers(cluster, (key) => keys.push(key));
  cluster.shards.delete("Shard/shardgate-system/down");
  expect(keys.splice(0)).toEqual([leaving, arrived].map(keyOf));
  handlers.enqueueAll();
  expect(keys).toHaveLength(3);
});
