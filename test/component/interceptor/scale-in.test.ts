import type { ServerResponse } from "node:http";
import { afterEach, expect, test } from "@jest/globals";
import { ScaleInOrders } from "../../../services/interceptor/control/scale-in.ts";
import type { Route } from "../../../services/interceptor/control/route.ts";
import { type ScaleInOrder, scalingInCondition } from "../../../shared/model/scale-in.ts";
import { closedPort, httpApp } from "./support/apps.ts";
import { send } from "./support/clients.ts";
import { cleanUp, until } from "./support/lifetime.ts";
import { readLoad } from "./support/load-stream.ts";
import { startRig } from "./support/rig.ts";

afterEach(cleanUp);

/** A pod that answers its name, and keeps requests for `/slow` open. */
async function pod(name: string) {
  const slow: ServerResponse[] = [];
  const app = await httpApp(({ url }, response) =>
    url === "/slow" ? slow.push(response) : response.end(name),
  );
  return { ...app, name, slow };
}

async function start(values = {}) {
  const rig = await startRig(values);
  const orders = new ScaleInOrders(rig.server, rig.loadReporter);
  const stream = await readLoad(rig);
  return {
    ...rig,
    stream,
    order({ object: route }: Route, order: ScaleInOrder | undefined) {
      const conditions = order && [{ type: "ScalingIn", ...scalingInCondition({ ...order, renewal: 0 }) }];
      orders.set(route.key, { route, resource: { status: { conditions } } as any });
    },
    lastReport: ({ object }: Route) =>
      stream.messages.findLast(({ type, key }) => type === "pods" && key === object.key),
    async answering(host = "app.test") {
      const names = new Set<string>();
      for (let i = 0; i < 40; i++) names.add((await send(rig.port, host)).body);
      return [...names].sort();
    },
  };
}

test("a drained pod finishes its request and gets no other, by any route to its Service, until the order goes", async () => {
  const rig = await start();
  const [a, b] = [await pod("a"), await pod("b")];
  const route = rig.app("app", [a]);
  rig.route("alias", { target: { service: "app", port: 80 } });
  const answer = send(rig.port, "app.test", { method: "POST", path: "/slow" });
  await until(() => a.slow.length === 1);
  rig.pods("app", [a, b]);

  rig.order(route, { type: "Draining", id: 7, pods: ["a"] });
  await until(() => rig.lastReport(route)?.order === 7);
  expect(rig.lastReport(route)).toMatchObject({ pods: [{ name: "a", open: 1 }] });
  a.slow[0]!.end("done");
  expect((await answer).body).toBe("done");
  expect([await rig.answering(), await rig.answering("alias.test")]).toEqual([["b"], ["b"]]);
  await until(() => rig.lastReport(route)?.pods.length === 0);

  rig.order(route, undefined);
  expect(await rig.answering()).toEqual(["a", "b"]);
  await until(() => rig.lastReport(route)?.order === undefined);
});

test("an order does not touch another namespace's pods of the same names", async () => {
  const rig = await start();
  const pods = [await pod("a"), await pod("b")];
  rig.app("app", pods);
  rig.order(rig.route("other/evil", { target: { service: "app", port: 80 } }), {
    type: "Draining",
    id: 7,
    pods: ["a"],
  });
  expect(await rig.answering()).toEqual(["a", "b"]);
});

test.each([
  ["is not ready", async () => ({ ...(await pod("b")), conditions: { ready: false } })],
  ["refuses connections", async () => ({ ...(await closedPort()), name: "b" })],
])("if the only other pod %s, the drained one is used, and the order is not confirmed", async (_, other) => {
  const rig = await start();
  const route = rig.app("app", [await pod("a"), await other()]);
  rig.order(route, { type: "Draining", id: 7, pods: ["a"] });
  expect(await rig.answering()).toEqual(["a"]);
  const seen = rig.stream.messages.length;
  await until(() => rig.stream.messages.slice(seen).some(({ type }) => type === "tick"));
  expect(rig.lastReport(route)?.order).toBeUndefined();
});

test("a hold keeps a request, with no placeholder, until the pod that goes is terminating", async () => {
  const rig = await start();
  const [a, b] = [await pod("a"), await pod("b")];
  const route = rig.app("app", [a, b], { coldStart: { placeholder: { response: { body: "cold" } } } });
  rig.order(route, { type: "Holding", id: 7, podsLeft: 1 });
  const answer = send(rig.port, "app.test");
  await until(() => route.load.held === 1);
  rig.pods("app", [{ ...a, conditions: { terminating: true } }, b]);
  expect(route.load.held).toBe(0);
  expect((await answer).body).toBe("b");
});

test.each([
  ["hold", "sleep"],
  ["sleep", "hold"],
] as const)("the end of a %s lets no request past a %s", async (first, second) => {
  const rig = await start();
  const route = rig.app("app", [await pod("a"), await pod("b")]);
  const set = {
    hold: (on: boolean) => rig.order(route, on ? { type: "Holding", id: 7, podsLeft: 1 } : undefined),
    sleep: (on: boolean) => route.setIdle(on),
  };
  set[first](true);
  set[second](true);
  const answer = send(rig.port, "app.test");
  await until(() => route.load.held === 1);
  set[first](false);
  expect(route.primary.candidates()).toEqual([]);
  set[second](false);
  expect(route.primary.candidates()).toHaveLength(2);
  expect((await answer).status).toBe(200);
});

test("a limit that is set while the app goes to sleep lets no request reach its pods", async () => {
  const rig = await start();
  const route = rig.app("app", [await pod("a")]);
  route.setIdle(true);
  route.setLimit({ perPod: 1, queue: "app", shards: [] });
  expect(route.primary.candidates()).toEqual([]);
  route.setIdle(false);
  expect(route.primary.candidates()).toHaveLength(1);
});

test("a hold ends by itself if no scaler ends it", async () => {
  const rig = await start();
  const route = rig.app("app", [await pod("a")]);
  rig.order(route, { type: "Holding", id: 7, podsLeft: 0 });
  await until(() => rig.lastReport(route)?.order === 7);
  expect((await send(rig.port, "app.test")).body).toBe("a");
  await until(() => rig.lastReport(route)?.order === undefined);
});

test("the requests of many pods with the longest names all reach a scaler that connects later", async () => {
  const rig = await start();
  const pods = await Promise.all(
    Array.from({ length: 25 }, (_, index) => pod(`${index}`.padStart(253, "p"))),
  );
  for (const one of pods) {
    rig.app("app", [one]);
    send(rig.port, "app.test", { path: "/slow" }).catch(() => {});
    await until(() => one.slow.length === 1);
  }
  const { messages } = await readLoad(rig);
  const greeting = messages.slice(
    0,
    messages.findIndex(({ type }) => type === "tick"),
  );
  expect(
    greeting
      .flatMap((message) => message.pods ?? [])
      .map(({ name }): string => name)
      .sort(),
  ).toEqual(pods.map(({ name }) => name).sort());
});
