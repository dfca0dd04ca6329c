import { once } from "node:events";
import { beforeAll, expect, test } from "@jest/globals";
import { WebSocket } from "ws";
import { DRAIN_ANNOTATION, servingShards, SYSTEM_NAMESPACE } from "../../../shared/api/names.ts";
import { DEPLOYMENTS, NAMESPACES, REFERENCE_GRANTS, SHARDS } from "../../../shared/api/resources.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import { refuseUpdates } from "../../support/admission.ts";
import type { Mark } from "../../support/audit.ts";
import { unique, useSandbox, waitFor, type App, type ShardRelease } from "../../support/index.ts";
import { recorded, reported, settledOn, writesByNonOwners } from "../../support/ownership.ts";

const sb = useSandbox();
const suite = unique("move");
const [LEFT, RIGHT] = [`${suite}-left`, `${suite}-right`];
const common = {
  handover: { drainPeriod: "1s", gracePeriod: "20s", failoverAfter: "20s" },
  leaderElection: { leaseDuration: "4s" },
};
const rightValues = {
  ...common,
  shard: { priority: 10 },
  selector: {
    namespaceSelector: `suite=${suite},!stay`,
    labels: "side=right",
    annotations: "!example.com/stay",
  },
};
let left: ShardRelease;
let right: ShardRelease;

beforeAll(async () => {
  [left, right] = await Promise.all([
    sb.installShard(LEFT, {
      ...common,
      selector: { namespaceSelector: `suite=${suite}`, labels: "side!=none" },
    }),
    sb.installShard(RIGHT, rightValues),
  ]);
});

const side = (app: App, value: string) => app.patch({ metadata: { labels: { side: value } } });
const scaleWrites = async (mark: Mark, { namespace, name }: App) =>
  sb.audit.writesSince(mark, { namespace, name, resource: "deployments/scale", code: 200 });
const objectsIn = (shard: ShardRelease, state: string) =>
  shard.metric("controller", "shardgate_objects", { state });
const shardCondition = async (shard: ShardRelease, type: string) =>
  findCondition((await shard.object()).status?.conditions, type);

test("20 moves in a row, by every cause, fail no request and change no replicas", async () => {
  const namespace = await sb.namespace("moves", { suite });
  const [app, asleep] = await Promise.all([
    sb.app({ namespace, replicas: 1, spec: { scaledownPeriod: 15 } }),
    sb.app({ namespace }),
  ]);
  await app.request();
  const load = app.load();
  const mark = await sb.audit.mark();

  const both = (metadata: object) => () => Promise.all([app, asleep].map((each) => each.patch({ metadata })));
  const label = (value: string) => both({ labels: { side: value } });
  const annotate = (value: string | null) => both({ annotations: { "example.com/stay": value } });
  const labelNamespace = (stay: string | null) => () =>
    sb.patch(NAMESPACES, "", namespace, { metadata: { labels: { stay } } });
  const drain = (value: string | null) => () =>
    sb.patch(SHARDS, SYSTEM_NAMESPACE, RIGHT, { metadata: { annotations: { [DRAIN_ANNOTATION]: value } } });
  const select = (labels: string) => () => right.upgrade({ selector: { labels } });
  const moves = [
    [label("right"), label("left"), label("right"), label("left"), label("right")],
    [annotate("yes"), annotate(null), annotate("yes"), annotate(null)],
    [labelNamespace("yes"), labelNamespace(null), labelNamespace("yes"), labelNamespace(null)],
    [drain("true"), drain(null)],
    [select("side=elsewhere"), select("side=right")],
    [() => right.uninstall(), () => right.upgrade()],
    [label("left")],
  ].flat();
  expect(moves).toHaveLength(20);
  for (const [i, move] of moves.entries()) {
    await move();
    for (const each of [app, asleep]) await settledOn(each, i % 2 === 0 ? RIGHT : LEFT);
    await load.more(5);
  }

  expect((await load.stop()).failures).toEqual([]);
  const writes = await sb.audit.writesSince(mark, { namespace });
  for (const each of [app, asleep]) {
    expect(writesByNonOwners(writes, each, LEFT)).toEqual([]);
    expect(await scaleWrites(mark, each)).toEqual([]);
  }
  for (const reason of ["Handover", "Drained"]) await recorded(sb, app, reason);
  await waitFor(async () =>
    expect(await sb.kube.list(REFERENCE_GRANTS, { namespace: right.namespace })).toEqual([]),
  );
  await Promise.all([app.remove(), asleep.remove()]);
}, 400_000);

test.concurrent("a WebSocket on the old shard runs on, and the drain ends only after it", async () => {
  const app = await sb.app({
    namespace: await sb.namespace("socket", { suite }),
    labels: { side: "right" },
    spec: { scaledownPeriod: 3 },
  });
  const socket = new WebSocket(sb.endpoints.gateway.replace("http", "ws"), { headers: { host: app.host } });
  await once(socket, "open");
  const mark = await sb.audit.mark();

  await side(app, "left");
  // An object that moves away later has ended its drain, so the socket's would have ended too.
  const witness = await sb.app({ namespace: app.namespace, labels: { side: "right" } });
  await side(witness, "left");
  await settledOn(witness, LEFT);
  // The old shard's watch is filtered by a label that the object no longer has.
  await right.restart("controller");
  socket.send("still here");
  expect(String((await once(socket, "message"))[0])).toBe("still here");
  expect(servingShards(await app.object()).sort()).toEqual([LEFT, RIGHT]);
  expect(await scaleWrites(mark, app)).toEqual([]);

  socket.close();
  await settledOn(app, LEFT);
});

test.concurrent("a request that is held for a cold start when the app moves is answered", async () => {
  const app = await sb.app({
    namespace: await sb.namespace("cold", { suite }),
    env: { START_DELAY_MS: "5000" },
  });
  const held = app.request({ path: "/?delay=2000" });
  await waitFor(async () => (await app.replicas()) === 1);
  await side(app, "right");
  expect(await held).toMatchObject({ status: 200, headers: { "x-keda-http-cold-start": "true" } });
  await settledOn(app, RIGHT);
  expect(await app.replicas()).toBe(1);
});

test.concurrent(
  "an object that no shard selects is served for the grace period, reported, and then released",
  async () => {
    const app = await sb.app({ namespace: await sb.namespace("orphan", { suite }), replicas: 1 });
    await side(app, "none");
    await reported(app, "Unclaimed", "Assigned");
    expect((await app.request()).status).toBe(200);
    await Promise.all([
      waitFor(async () => expect((await shardCondition(left, "Unclaimed"))?.message).toContain(app.name)),
      waitFor(async () => expect(await objectsIn(left, "unclaimed")).toBe(1)),
    ]);

    await reported(app, "Unclaimed");
    await waitFor(async () =>
      expect([(await app.object()).metadata.labels, await app.httpRoutes()]).toEqual([{ side: "none" }, []]),
    );
    await recorded(sb, app, "Unclaimed");
    await side(app, "left");
    await app.ready();
    await app.remove();
  },
);

test.concurrent(
  "a sleeping app is woken if its shard loses both its namespace and the grant for it",
  async () => {
    const name = unique("cut-off");
    const shard = await sb.installShard(name, { selector: { namespaceSelector: `shard=${name}` } });
    const namespace = await sb.namespace("cut-off", { shard: name });
    const app = await sb.app({ namespace });
    await reported(app, "Asleep", "Awake");
    // Without a controller, no ordinary release can wake the app first.
    await sb.patch(DEPLOYMENTS, shard.namespace, `shardgate-${name}-controller`, { spec: { replicas: 0 } });
    await waitFor(async () => expect(await shard.pods("controller")).toEqual([]));

    await sb.patch(NAMESPACES, "", namespace, { metadata: { labels: { shard: null } } });
    await sb.kubectl(
      "delete",
      "referencegrant",
      `shardgate-${name}.${namespace}`,
      `--namespace=${shard.namespace}`,
    );
    await recorded(sb, app, "Released");
    expect(await app.replicas()).toBe(1);
    await app.remove();
    await shard.uninstall("--no-hooks");
  },
);

test("traffic goes on while labels flip, leaders are killed and interceptors restart, at each step of a handover", async () => {
  const namespace = await sb.namespace("steps", { suite });
  const names = ["before-claim", "before-repoint", "before-drained", "flipping"];
  const apps = await Promise.all(names.map((name) => sb.app({ namespace, name, replicas: 1 })));
  const [beforeClaim, beforeRepoint, beforeDrained, flipping] = apps as [App, App, App, App];
  const lift = await refuseUpdates(
    sb,
    namespace,
    `request.name == 'before-claim' || (request.name == 'before-repoint' && request.kind.kind == 'HTTPRoute') ||
     (request.name == 'before-drained' && request.userInfo.username.contains('${LEFT}'))`,
  );
  await Promise.all(apps.map((app) => app.request()));
  const loads = apps.map((app) => app.load({ concurrency: 1, intervalMs: 50 }));
  const mark = await sb.audit.mark();
  let flips = 0;
  let flip = true;
  const flipper = (async () => {
    while (flip) {
      await side(flipping, flips++ % 2 === 0 ? "right" : "left");
      await loads[3]!.more(1 + ((flips * 7) % 16));
    }
  })();

  await Promise.all(apps.slice(0, 3).map((app) => side(app, "right")));
  await reported(beforeRepoint, "ChildRefused");
  await waitFor(
    async () =>
      (await beforeDrained.httpRoutes())[0]?.spec.rules[0].backendRefs[0].namespace === right.namespace,
  );

  for (const app of [beforeClaim, beforeRepoint]) await reported(app, "HandoverStuck", "Assigned");
  await waitFor(async () => expect((await left.object()).status?.health).toBe("HandoverStuck"));
  await waitFor(async () => expect(await objectsIn(right, "stuck")).toBeGreaterThan(0));
  await recorded(sb, beforeRepoint, "HandoverStuck");

  for (const shard of [left, right]) await (await shard.leader("controller")).signal("SIGKILL");
  await sb.kubectl(
    "rollout",
    "restart",
    `deployment/shardgate-${LEFT}-interceptor`,
    `--namespace=${left.namespace}`,
  );
  await Promise.all([left.rolledOut(), right.rolledOut()]);
  await waitFor(() => flips > 10);
  flip = false;
  await flipper;
  await lift();
  await side(flipping, "right");
  // A fresh event does not wait for the back-off.
  await waitFor(async () => {
    for (const app of apps) await app.patch({ metadata: { annotations: { nudge: unique("n") } } });
    await Promise.all(apps.map((app) => settledOn(app, RIGHT, 3000)));
  });

  const writes = await sb.audit.writesSince(mark, { namespace });
  for (const [i, app] of apps.entries()) {
    expect((await loads[i]!.stop()).failures).toEqual([]);
    expect(writesByNonOwners(writes, app, LEFT)).toEqual([]);
    expect(await scaleWrites(mark, app)).toEqual([]);
    await waitFor(async () => expect(await app.condition("Assigned")).toBeUndefined());
  }
  await Promise.all(apps.map((app) => app.remove()));
}, 300_000);

test("an uninstall that cannot empty the shard fails, and leaves it as it was", async () => {
  const app = await sb.app({ namespace: await sb.namespace("stays", { suite }), labels: { side: "right" } });
  const lift = await refuseUpdates(sb, app.namespace, "request.kind.kind == 'HTTPRoute'");
  await right.upgrade({ handover: { hookTimeout: "2s" } });
  await expect(right.uninstall()).rejects.toThrow("pre-delete");

  expect((await right.object()).metadata.annotations?.[DRAIN_ANNOTATION]).toBeUndefined();
  await lift();
  await settledOn(app, RIGHT);
});
