/** A request that is sent straight to a shard's proxy Service is what a gateway with an outdated route would send. */
import { once } from "node:events";
import { beforeAll, expect, test } from "@jest/globals";
import { WebSocket } from "ws";
import { componentName } from "../../../shared/api/names.ts";
import { type App, type ShardRelease, unique, useSandbox, waitFor } from "../../support/index.ts";
import { settledOn } from "../../support/ownership.ts";

const sb = useSandbox();
const suite = unique("relay");
let namespace: string;
/** Each shard selects by a label, so neither's own watches show the other's objects. */
let left: ShardRelease;
let right: ShardRelease;

beforeAll(async () => {
  namespace = await sb.namespace("relay", {});
  const install = (side: string) =>
    sb.installShard(`${suite}-${side}`, {
      selector: { namespaces: [namespace], labels: `side=${side}` },
      handover: { drainPeriod: "1s" },
      interceptor: { shutdown: { delay: "1s" } },
    });
  [left, right] = await Promise.all([install("left"), install("right")]);
});

const heldFor = (shard: ShardRelease, { name }: App) =>
  shard.metric("interceptor", "shardgate_held_requests", { route_name: name });

/** Moves an app from the left shard, and waits until that one's interceptor has let go of it. */
async function moveRight(app: App) {
  const served = () => left.metric("interceptor", "shardgate_served_routes");
  const before = await served();
  await app.patch({ metadata: { labels: { side: "right" } } });
  await settledOn(app, right.name);
  await waitFor(async () => expect(await served()).toBe(before - 1));
}

test("the old shard passes requests on after it has let go, also from a new pod, until the object is deleted", async () => {
  const app = await sb.app({ namespace, labels: { side: "left" } });
  await moveRight(app);
  const via = await left.proxy();

  expect(await app.request({ via, method: "POST", body: "order" })).toMatchObject({
    status: 200,
    headers: { "x-keda-http-cold-start": "true" },
    json: { app: app.name },
  });
  const socket = new WebSocket(via.replace("http", "ws"), { headers: { host: app.host } });
  await once(socket, "open");
  socket.send("relayed");
  expect(String((await once(socket, "message"))[0])).toBe("relayed");
  expect(await right.metric("interceptor", "interceptor_request_concurrency", { route_name: app.name })).toBe(
    1,
  );
  socket.close();

  const deployment = `deployment/${componentName(left.name, "interceptor")}`;
  await sb.kubectl("rollout", "restart", deployment, `--namespace=${left.namespace}`);
  await left.rolledOut();
  await waitFor(async () => {
    expect((await app.request({ via })).status).toBe(200);
    expect(await left.metric("interceptor", "shardgate_relayed_requests_total")).toBeGreaterThan(0);
  });

  await app.remove();
  await waitFor(async () => expect((await app.request({ via })).status).toBe(404));
});

/** A route object of another name and kind for the same host and app. */
async function replacementFor(app: App, side: string) {
  const next = await sb.app({
    namespace,
    kind: "InterceptorRoute",
    host: app.host,
    labels: { side },
    annotations: { "shardgate.dev/scale-target": app.name },
    spec: { target: { service: app.name } },
    workload: false,
    wait: false,
  });
  await waitFor(async () => expect(await next.condition()).toBeDefined());
  return next;
}

test.concurrent.each(["left", "right"])(
  "replacing an object by one on the %s shard fails no request that is held, in flight or sent by the old route",
  async (side) => {
    const app = await sb.app({ namespace, labels: { side: "left" }, replicas: 1 });
    const via = await left.proxy();
    await app.request({ via });
    const loads = [app.load({ via, path: "/?delay=50" }), app.load({ via, method: "POST", body: "order" })];
    const cold = await sb.app({ namespace, labels: { side: "left" }, env: { START_DELAY_MS: "600000" } });
    const held = cold.request({ via, timeoutMs: 180_000 });
    await waitFor(async () => expect(await heldFor(left, cold)).toBe(1));

    const [, coldNext] = await Promise.all([replacementFor(app, side), replacementFor(cold, side)]);
    await Promise.all([app.delete(), cold.delete()]);
    await waitFor(async () => expect(await heldFor(side === "left" ? left : right, coldNext)).toBe(1));
    await sb.kubectl("set", "env", `deployment/${cold.name}`, "START_DELAY_MS=0", `--namespace=${namespace}`);
    expect(await held).toMatchObject({ status: 200, json: { app: cold.name } });
    for (const load of loads) {
      await load.more(20);
      expect((await load.stop()).failures).toEqual([]);
    }
  },
);

test.concurrent.each(["left", "right"])(
  "replacing an object by one on the %s shard fails no request through the gateway",
  async (side) => {
    const app = await sb.app({ namespace, labels: { side: "left" }, replicas: 1 });
    await app.request();
    const load = app.load({ concurrency: 4, intervalMs: 5 });
    const next = await replacementFor(app, side);
    await waitFor(async () => expect((await next.httpRoutes())[0]?.status?.parents).toHaveLength(1));
    await app.delete();
    await waitFor(async () => expect(await app.httpRoutes()).toEqual([]));
    await next.ready();
    await load.more(100);
    expect((await load.stop()).failures).toEqual([]);
  },
);
