import { afterEach, describe, expect, jest, test } from "@jest/globals";
import { recordingApp, tcpApp } from "./support/apps.ts";
import { raw, send } from "./support/clients.ts";
import { stopClock } from "./support/clock.ts";
import { countingPod, fleet, type Interceptor } from "./support/fleet.ts";
import { cleanUp, until } from "./support/lifetime.ts";

afterEach(cleanUp);

const get = (via: Interceptor, path = "/", host = "app.test") => send(via.port, host, { path });
const loadOf = (via: Interceptor, name = "app") =>
  via.server.router.routes.get(`InterceptorRoute/shop/${name}`)!.load;

/** Sends a request, and returns once the interceptor has it. */
async function queue(via: Interceptor, path = "/") {
  const before = loadOf(via).open;
  const answer = get(via, path);
  // One that is still open when its test ends is cut off.
  answer.catch(() => {});
  await until(() => loadOf(via).open > before);
  return { answer };
}

/** Keeps clients busy on each interceptor, and returns the statuses. */
async function hammer(through: Interceptor[], { clients = 4, each = 15, host = "app.test" } = {}) {
  const statuses = new Set<number | undefined>();
  const client = async (via: Interceptor) => {
    for (let i = 0; i < each; i++) statuses.add((await get(via, `/?ms=${i % 3}`, host)).status);
  };
  await Promise.all(through.flatMap((via) => Array.from({ length: clients }, () => client(via))));
  return [...statuses];
}

async function setUp({ interceptors = 2, limit = 1, pods = 1, values = {}, options = {} } = {}) {
  const shard = fleet(values);
  const all: Interceptor[] = [];
  for (let i = 0; i < interceptors; i++) all.push(await shard.start());
  const apps = await Promise.all(Array.from({ length: pods }, (_, i) => countingPod(`pod-${i}`)));
  await shard.object("app", limit, options);
  shard.pods("app", apps);
  return { shard, all, apps, pod: apps[0]!, a: all[0]!, b: all[1]! };
}

/** Requests for another limited app go through only after all that came before them has been read and acted on. */
async function settle(shard: ReturnType<typeof fleet>, through: Interceptor[]) {
  await shard.object("other", 1);
  shard.pods("other", [await recordingApp()]);
  await hammer(through, { clients: 1, each: 3, host: "other.test" });
}

/** All interceptors share this event loop, so its iterations between two heartbeats carry every answer, however busy the machine is. */
async function heartbeats(count: number) {
  for (let step = 0; step < 50 * count; step++) {
    jest.advanceTimersByTime(20);
    await new Promise(setImmediate);
  }
}

describe("a limit per pod", () => {
  test.each([
    { interceptors: 3, limit: 1, pods: 1 },
    { interceptors: 3, limit: 1, pods: 2 },
    { interceptors: 2, limit: 3, pods: 2 },
    { interceptors: 1, limit: 2, pods: 1 },
  ])("is reached and never passed: %j", async (shape) => {
    const { all, apps } = await setUp(shape);
    const waiting = all.flatMap((via) => Array.from({ length: 6 }, () => get(via, "/?wait")));
    await until(() => apps.every(({ open }) => open >= shape.limit));
    const answering = setInterval(() => apps.forEach((app) => app.waiting.shift()?.()), 1);
    const statuses = await hammer(all);
    await Promise.all(waiting).finally(() => clearInterval(answering));
    expect(statuses).toEqual([200]);
    expect(apps.map(({ peak }) => peak)).toEqual(apps.map(() => shape.limit));
  });

  test("serves in order of arrival across interceptors, through a cold start too", async () => {
    stopClock();
    const { shard, all, pod } = await setUp({ interceptors: 3 });
    await hammer(all, { clients: 1, each: 1 });
    pod.paths.length = 0;
    shard.pods("app", []);
    const order = [2, 0, 0, 1, 2, 1, 1, 0];
    const answers = [];
    for (const [i, via] of order.entries()) {
      jest.advanceTimersByTime(1);
      answers.push((await queue(all[via]!, `/${i}`)).answer);
    }
    await settle(shard, all);
    shard.pods("app", [pod]);
    await Promise.all(answers);
    expect(pod.paths).toEqual(order.map((_, i) => `/${i}`));
  });

  test("counts a queued request as load, but not as one that lacks a pod or as a cold start", async () => {
    const { a, b, pod } = await setUp();
    await queue(a, "/?wait");
    await until(() => pod.open === 1);
    const { answer } = await queue(b);
    expect(loadOf(b).snapshot()).toMatchObject({ open: 1, held: 0 });
    expect(await b.metric("shardgate_held_requests")).toBe(1);
    pod.waiting.shift()!();
    expect((await answer).headers["x-keda-http-cold-start"]).toBe("false");
  });

  test("refuses beyond the cap on held requests, but not while a slot is free", async () => {
    const { shard, a, apps } = await setUp({
      limit: 4,
      options: { spec: { coldStart: { maxPendingRequests: 1 } } },
    });
    await settle(shard, [a]);
    const open = Array.from({ length: 4 }, () => get(a, "/?wait"));
    await until(() => apps[0]!.open === 4);
    open.push((await queue(a)).answer);
    expect((await get(a)).status).toBe(503);
    expect(await a.metric("shardgate_refusals_total", { reason: "route_full" })).toBe(1);
    for (const answer of apps[0]!.waiting) answer();
    expect((await Promise.all(open)).map(({ status }) => status)).toEqual([200, 200, 200, 200, 200]);
  });

  test.each([
    ["504", {}, 504],
    ["the fallback", { coldStart: { fallback: { service: { name: "spare", port: 80 } } } }, 200],
  ])("ends the wait at the readiness timeout with %s", async (_what, spec, status) => {
    stopClock();
    const { shard, a, pod } = await setUp({ options: { spec: { timeouts: { readiness: "1s" }, ...spec } } });
    shard.pods("spare", [await recordingApp("spare")]);
    await queue(a, "/?wait");
    await until(() => pod.open === 1);
    const { answer } = await queue(a);
    jest.advanceTimersByTime(1000);
    expect((await answer).status).toBe(status);
    expect(await a.metric("shardgate_refusals_total", { reason: "queue_timeout" })).toBe(
      status === 504 ? 1 : 0,
    );
    expect(pod.paths).toHaveLength(1);
    pod.waiting.shift()!();
  });

  test("keeps the slot of a request whose client has left until the app stops working on it", async () => {
    const { shard, a, b } = await setUp();
    const sockets: any[] = [];
    const pod = await tcpApp((socket) => sockets.push(Object.assign(socket, { allowHalfOpen: true })));
    shard.pods("app", [pod]);
    const client = raw(a.port, "GET / HTTP/1.1\r\nHost: app.test\r\n\r\n");
    await until(() => sockets.length === 1);
    const { answer } = await queue(b);
    client.socket.resetAndDestroy();
    await until(() => sockets[0].readableEnded);

    await settle(shard, [a, b]);
    expect(sockets).toHaveLength(1);

    const ok = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";
    sockets[0].write(ok);
    await until(() => sockets.length === 2);
    sockets[1].write(ok);
    expect((await answer).status).toBe(200);
  });

  test("binds every route object that leads to the same pods, and a pod with two addresses once", async () => {
    const { shard, all, pod } = await setUp({ limit: 2 });
    await shard.object("admin", undefined, { service: "app" });
    await shard.object("strict", 1, { service: "app" });
    const twin = await countingPod(pod.name);
    twin.server.removeAllListeners("request").on("request", (...args) => pod.server.emit("request", ...args));
    shard.pods("app", [pod, twin]);
    await Promise.all([hammer(all, { clients: 2 }), hammer(all, { clients: 2, host: "admin.test" })]);
    expect(pod.peak).toBe(1);
  });

  test("goes by pod, even where other apps are reached by their cluster IP", async () => {
    const { all, apps } = await setUp({ pods: 2, values: { upstream: { address: "service" } } });
    for (const via of all) via.service("app", { port: 80 }, { clusterIP: "127.0.0.1" });
    expect(await hammer(all)).toEqual([200]);
    expect(apps.map(({ peak }) => peak)).toEqual([1, 1]);
  });

  test("applies to the queue when it is raised or removed", async () => {
    const { shard, a, b, pod } = await setUp();
    const answers = [a, b, a, b].map((via) => get(via, "/?wait"));
    await until(() => loadOf(a).open + loadOf(b).open === 4 && pod.open === 1);
    await shard.object("app", 2);
    await until(() => pod.open === 2);
    await shard.object("app", undefined);
    await until(() => pod.open === 4);
    for (const answer of pod.waiting) answer();
    expect((await Promise.all(answers)).map(({ status }) => status)).toEqual([200, 200, 200, 200]);
  });

  test("costs no connection between interceptors while no app has one", async () => {
    stopClock();
    const shard = fleet();
    const [a, b] = [await shard.start(), await shard.start()];
    await shard.object("app", undefined);
    shard.pods("app", [await countingPod("pod")]);
    await hammer([a, b], { clients: 1, each: 1 });
    expect(a.slotsPort.connections + b.slotsPort.connections).toBe(0);

    await shard.object("app", 1);
    await hammer([a, b], { clients: 1, each: 1 });
    await shard.object("app", undefined);
    await until(async () => {
      await heartbeats(1);
      return a.slotsPort.sockets.size + b.slotsPort.sockets.size === 0;
    });
  });
});

describe("the limit holds", () => {
  test("while an interceptor shuts down, whose client has left but whose app still works", async () => {
    const { shard, a, b } = await setUp();
    const sockets: any[] = [];
    shard.pods("app", [
      await tcpApp((socket) => sockets.push(Object.assign(socket, { allowHalfOpen: true }))),
    ]);
    const client = raw(a.port, "GET / HTTP/1.1\r\nHost: app.test\r\n\r\n");
    await until(() => sockets.length === 1);
    client.socket.resetAndDestroy();
    await until(() => sockets[0].readableEnded);
    const drained = a.server.drain(new AbortController().signal);
    await queue(b);
    await settle(shard, [b]);
    expect(sockets).toHaveLength(1);
    sockets[0].end();
    await drained;
    await until(() => sockets.length === 2);
  });

  test("while every interceptor is replaced under load", async () => {
    const { shard, all, apps } = await setUp({ interceptors: 3, pods: 2 });
    const live = [...all];
    const loads = all.map((via, i) => hammer([via], { clients: 2, each: 10 * (i + 1) }));
    for (let i = 0; i < 3; i++) {
      live.push(await shard.start());
      loads.push(hammer([live.at(-1)!], { clients: 2, each: 30 }));
      live[i]!.setReady(false);
      await loads[i];
      await live[i]!.server.drain(new AbortController().signal);
    }
    expect((await Promise.all(loads)).flat()).toEqual(loads.map(() => 200));
    expect(apps.map(({ peak }) => peak)).toEqual([1, 1]);
  });

  test("against a new interceptor, while a terminating one has the slot", async () => {
    const { shard, a, pod } = await setUp({ interceptors: 1 });
    await queue(a, "/first?wait");
    await until(() => pod.open === 1);
    a.setReady(false);
    const b = await shard.start();
    const { answer } = await queue(b, "/second");
    await settle(shard, [b]);
    pod.waiting.shift()!();
    expect((await answer).status).toBe(200);
    expect(pod.peak).toBe(1);
  });

  test("while the app moves to another shard, and both have requests", async () => {
    const { shard, all, apps, pod, a } = await setUp({ pods: 2 });
    const others = [await shard.start("there"), await shard.start("there")];
    const long = await queue(a, "/?wait");
    const before = hammer(all, { each: 30 });
    await until(() => pod.paths.length + apps[1]!.paths.length > 10);
    await shard.object("app", 1, { owner: "there", serves: ["here", "there"] });
    expect([await hammer(others), await before]).toEqual([[200], [200]]);
    for (const app of apps) app.waiting.shift()?.();
    await long.answer;
    await shard.object("app", 1, { owner: "there" });
    expect(await hammer(others)).toEqual([200]);
    expect(apps.map(({ peak }) => peak)).toEqual([1, 1]);
  });
});

describe("when another interceptor", () => {
  /** Cuts off an interceptor that has one of the pod's two slots: it keeps its connections, and says nothing more. */
  async function silence({ interceptors = 1, shardOfB = "here", first = "a" } = {}) {
    stopClock();
    const { shard, all, pod } = await setUp({ interceptors, limit: 2 });
    all.push(await shard.start(shardOfB));
    await shard.object("app", 2, { serves: ["here", shardOfB] });
    // The interceptor whose address sorts first breaks a tie.
    if (shardOfB === "here")
      all.sort((x, y) => (`${x.slotsPort.port}` < `${y.slotsPort.port}` === (first === "a") ? -1 : 1));
    const [a, b] = [all[0]!, all.at(-1)!];
    await queue(b, "/?wait");
    await until(() => pod.open === 1);
    await get(a);
    b.slotsPort.server.prependListener("connection", (socket) => (socket.write = () => true));
    for (const socket of b.slotsPort.sockets) socket.write = () => true;
    const { answer } = await queue(a, "/next");
    return { a, b, pod, answer };
  }

  test("is killed, its slots are free as soon as its port refuses", async () => {
    const { a, b, pod } = await setUp();
    const client = raw(b.port, "GET /?wait HTTP/1.1\r\nHost: app.test\r\n\r\n");
    await until(() => pod.open === 1);
    const { answer } = await queue(a);
    b.slotsPort.server.close();
    for (const socket of b.slotsPort.sockets) socket.destroy();
    expect((await answer).status).toBe(200);
    client.socket.destroy();
  });

  test("only loses its connections, its slots stay taken", async () => {
    const { shard, a, b, pod } = await setUp();
    await queue(b, "/?wait");
    await until(() => pod.open === 1);
    const { answer } = await queue(a);
    for (const socket of [...a.slotsPort.sockets, ...b.slotsPort.sockets]) socket.destroy();
    await settle(shard, [a, b]);
    pod.waiting.shift()!();
    expect((await answer).status).toBe(200);
    expect(pod.peak).toBe(1);
  });

  test.each([
    ["two of three", { interceptors: 2, first: "b" }],
    ["the first of two", { interceptors: 1, first: "a" }],
  ])("falls silent, %s go on after five seconds, and its slots stay taken", async (_who, shape) => {
    const { a, pod, answer } = await silence(shape);
    await heartbeats(4);
    expect(pod.paths).not.toContain("/next");
    await heartbeats(2);
    expect((await answer).status).toBe(200);
    expect(await hammer([a], { each: 3 })).toEqual([200]);
    expect(pod.peak).toBe(2);
  });

  test("falls silent, the second of two waits until Kubernetes finds it unready too", async () => {
    const { a, b, pod, answer } = await silence({ first: "b" });
    await heartbeats(12);
    expect(pod.paths).not.toContain("/next");
    expect(await a.metric("shardgate_overdue_interceptors")).toBe(1);
    b.setReady(false);
    await heartbeats(2);
    expect((await answer).status).toBe(200);
    expect(a.logs.at(-1).msg).toMatch(/does not answer/);
    pod.waiting.shift()!();
  });

  test("of another shard falls silent, requests wait for five seconds", async () => {
    const { pod, answer } = await silence({ shardOfB: "there" });
    await heartbeats(4);
    expect(pod.paths).not.toContain("/next");
    await heartbeats(1);
    expect((await answer).status).toBe(200);
    pod.waiting.shift()!();
  });
});

test("a shard that cannot be reached delays only the app that it shares, for five seconds", async () => {
  stopClock();
  const { shard, a, pod } = await setUp({ interceptors: 1 });
  shard.rosters.set("there", "unreachable");
  await shard.object("app", 1, { serves: ["here", "there"] });
  await shard.object("other", 1);
  shard.pods("other", [await recordingApp()]);
  const { answer } = await queue(a);
  expect((await get(a, "/", "other.test")).status).toBe(200);
  await heartbeats(4);
  expect(pod.paths).toEqual([]);
  await heartbeats(2);
  expect((await answer).status).toBe(200);
});

test("whoever else reaches the slots port cannot hold up a request, even in an interceptor's name", async () => {
  const { a, b, all, pod } = await setUp();
  const ticket = JSON.stringify({
    type: "ticket",
    id: 1,
    queue: "shop/app",
    arrivedAt: 0,
    pod: "shop/pod-0",
  });
  for (const id of ["stranger", b.server.slots.id]) {
    const read = JSON.stringify({ type: "read", shard: "here", id });
    await raw(a.slotsPort.port, `${read}\n${ticket}\n`).sees("hello");
  }
  for (const junk of ["GET / HTTP/1.1\r\n", "null\n", "x".repeat(300_000)])
    expect(await raw(a.slotsPort.port, junk).closed).toBe("");
  expect(await hammer(all)).toEqual([200]);
  expect(pod.peak).toBe(1);
});

test("the slots port takes 32 readers from unknown addresses, and its interceptors besides", async () => {
  const { shard, a, pod } = await setUp({ interceptors: 1 });
  const read = `${JSON.stringify({ type: "read", shard: "unknown", id: "stranger" })}\n`;
  for (let i = 0; i < 32; i++) await raw(a.slotsPort.port, read).sees("hello");
  expect(await raw(a.slotsPort.port, read).closed).toBe("");
  expect(await hammer([a, await shard.start()], { each: 3 })).toEqual([200]);
  expect(pod.peak).toBe(1);
});
