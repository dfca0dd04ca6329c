/** Requests for a route object that has been replaced, or has left the shard. */
import { once } from "node:events";
import { afterEach, describe, expect, jest, test } from "@jest/globals";
import { WebSocket, WebSocketServer } from "ws";
import { departureRoutes } from "../../../services/interceptor/admin.ts";
import { proxyAddress, type RelayCluster } from "../../../services/interceptor/control/relay/relays.ts";
import { askSiblings } from "../../../services/interceptor/control/relay/siblings.ts";
import { Store } from "../../../shared/kube/store.ts";
import { toPeer } from "../../../shared/model/peer.ts";
import { closedPort, http2App, httpApp, recordingApp } from "./support/apps.ts";
import { http2Session, send, sendHttp2 } from "./support/clients.ts";
import { stopClock } from "./support/clock.ts";
import { cleanUp, onCleanup, until } from "./support/lifetime.ts";
import { startShard } from "./support/shard.ts";

afterEach(cleanUp);

type Shard = Awaited<ReturnType<typeof startShard>>;

const APP = "InterceptorRoute/shop/app";
const loadOf = (shard: Shard, name: string) =>
  shard.server.router.routes.get(`InterceptorRoute/shop/${name}`)!.load;

/** Shards that see the same objects. With `blind`, none may read the objects that it does not serve. */
function makeCluster({ blind = false, values = {} } = {}) {
  const [objects, shards] = [new Store<any>(), new Store<any>()];
  const addresses = new Map<string, { host: string; port: number }>();
  const watches: AbortSignal[] = [];
  async function start(name: string, own = objects) {
    const cluster: RelayCluster = {
      shard: name,
      peers: () => Array.from(shards.values(), (shard) => toPeer(shard, true)),
      namespaceLabels: () => undefined,
      addressOf: (peer) => addresses.get(peer.name)!,
      watchObjects(_, signal) {
        watches.push(signal);
        return blind ? undefined : own;
      },
    };
    const spec = { selector: { all: true }, proxy: { namespace: name, service: "proxy" } };
    shards.set({ kind: "Shard", metadata: { name }, spec });
    const shard = await startShard({ name, objects: own, shards, cluster, values });
    addresses.set(name, { host: "127.0.0.1", port: shard.port });
    return Object.assign(shard, { name });
  }
  return { objects, shards, addresses, watches, start };
}

/** Takes the object `app` through a whole handover. Gives the app behind the new shard. */
async function move(from: { name: string }, to: Shard & { name: string }, options: object = {}) {
  await to.object("app", { ...options, serves: [from.name, to.name] });
  return to.object("app", options);
}

async function moved(settings = {}, options = {}) {
  const cluster = makeCluster(settings);
  const [a, b] = [await cluster.start("a"), await cluster.start("b")];
  await a.object("app");
  return { ...cluster, a, b, app: await move(a, b, options) };
}

describe.each([false, true])("after a move (objects unreadable: %s), the old shard", (blind) => {
  test("passes a request on as it came, and it is load on the new shard alone", async () => {
    const { a, b } = await moved({ blind }, { pods: [] });
    const answer = send(a.port, "App.test:80", { method: "POST", path: "/a%2Fb?c", body: "order" });
    await until(() => loadOf(b, "app").held === 1);
    expect(a.server.router.routes.size).toBe(0);
    const app = await recordingApp();
    b.pods("app", [app]);
    expect(await answer).toMatchObject({ body: "app", headers: { "x-keda-http-cold-start": "true" } });
    expect(app.seen).toMatchObject([{ url: "/a%2Fb?c", body: "order", headers: { host: "App.test:80" } }]);
    expect(app.seen[0]!.headers).not.toHaveProperty("x-shardgate-relay");
    expect(a.server.telemetry.relayed).toBe(1);
  });

  test("lets the new shard find the same client behind the gateway", async () => {
    const { a, b, app } = await moved({ blind });
    await a.ask("app.test", { headers: { "x-forwarded-for": "198.51.100.1, 203.0.113.7" } });
    expect(loadOf(b, "app").snapshot().client?.address).toBe("203.0.113.7");
    expect(app.seen[0]?.headers["x-forwarded-for"]).toBe("198.51.100.1, 203.0.113.7, 127.0.0.1");
  });

  test("follows a second move, and serves the app itself after a move back", async () => {
    const { a, b, start } = await moved({ blind });
    const c = await start("c");
    await move(b, c);
    expect(await a.ask("app.test")).toBe("app");
    expect([b.server.telemetry.relayed, loadOf(c, "app").used]).toEqual([blind ? 1 : 0, true]);
    await move(c, a);
    expect([await a.ask("app.test"), await c.ask("app.test")]).toEqual(["app", "app"]);
    expect(a.server.telemetry.relayed).toBe(1);
  });

  test("gives the request to no other tenant's wildcard, on either shard", async () => {
    const { a, b, objects } = await moved({ blind });
    await a.object("bank/near", { hosts: ["*.test"] });
    const far = await b.object("bank/far", { hosts: [] });
    expect(await a.ask("app.test")).toBe("app");
    objects.delete(APP);
    // Once it knows that the app is gone, its own wildcard applies as for any other host.
    await until(async () => (await a.ask("app.test")) === (blind ? 421 : "near"));
    expect(far.seen).toEqual([]);
  });
});

describe("a relay", () => {
  test("carries WebSockets", async () => {
    const pod = await httpApp(() => {});
    new WebSocketServer({ server: pod.server }).on("connection", (ws) =>
      ws.on("message", (data) => ws.send(data)),
    );
    const { a, b } = await moved({}, { pods: [pod] });
    const socket = new WebSocket(`ws://127.0.0.1:${a.port}`, { headers: { host: "app.test" } });
    onCleanup(() => socket.terminate());
    await once(socket, "open");
    socket.send("hello");
    expect([String((await once(socket, "message"))[0]), loadOf(b, "app").open]).toEqual(["hello", 1]);
  });

  test("carries gRPC, with its trailers", async () => {
    const pod = await http2App((stream) => {
      stream.respond({ ":status": 200 }, { waitForTrailers: true });
      stream.on("wantTrailers", () => stream.sendTrailers({ "grpc-status": "0" })).pipe(stream);
    });
    const { a } = await moved({}, { pods: [pod] });
    const headers = { ":method": "POST", "content-type": "application/grpc", te: "trailers" };
    expect(await sendHttp2(http2Session(a.port), "app.test", headers, "call")).toMatchObject({
      body: "call",
      trailers: { "grpc-status": "0" },
    });
  });

  test("leaves the timeouts to the new shard", async () => {
    const values = { timeouts: { request: "1s", responseHeader: "1s" } };
    const { a, b } = await moved(
      { values },
      { pods: [], spec: { timeouts: { request: "0s", responseHeader: "0s" } } },
    );
    stopClock();
    const answer = a.ask("app.test");
    await until(() => loadOf(b, "app").held === 1);
    jest.advanceTimersByTime(40_000);
    b.pods("app", [await recordingApp()]);
    expect(await answer).toBe("app");
  });

  test("goes to the TLS port for a request that came over TLS", () => {
    const peer: any = { proxy: { service: "proxy", namespace: "b" } };
    expect([proxyAddress(peer, false), proxyAddress(peer, true)]).toEqual([
      { host: "proxy.b.svc", port: 8080 },
      { host: "proxy.b.svc", port: 8443, serverName: "proxy.b" },
    ]);
  });

  test("ends in 508 if two shards each take the other for the owner", async () => {
    const { start } = makeCluster();
    const [a, b] = [await start("a", new Store()), await start("b", new Store())];
    for (const [shard, owner] of [
      [a, "b"],
      [b, "a"],
    ] as const) {
      await shard.object("app");
      await shard.object("app", { owner });
    }
    expect(await a.ask("app.test")).toBe(508);
    expect(await b.metric("interceptor_request_count_total", { code: 508 })).toBe(1);
  });

  test("to a shard that cannot be reached goes on to the next owner", async () => {
    const { a, b, start, addresses } = await moved();
    addresses.set("b", await closedPort());
    const answer = a.ask("app.test");
    await until(() => a.server.listeners.http.connections === 1);
    await move(b, await start("c"));
    expect(await answer).toBe("app");
  });

  test("watches a namespace only while requests come, and ends after its period", async () => {
    stopClock();
    const { a, watches } = await moved({ values: { relayPeriod: "2m" } });
    expect(watches).toEqual([]);
    expect(await a.ask("app.test")).toBe("app");
    jest.advanceTimersByTime(119_000);
    expect(watches.map(({ aborted }) => aborted)).toEqual([true]);
    expect(await a.ask("app.test")).toBe("app");
    jest.advanceTimersByTime(1000);
    expect([a.server.departures.values().toArray(), await a.ask("app.test")]).toEqual([[], 404]);
  });

  test("is not made with a period of 0s, nor for a host that the shard never served", async () => {
    const [off, on] = [await moved({ values: { relayPeriod: "0s" } }), await moved()];
    await on.b.object("other");
    expect([await off.a.ask("app.test"), await on.a.ask("other.test")]).toEqual([404, 404]);
  });

  test("takes over from a split whose last backend has left", async () => {
    const { start } = makeCluster();
    const [a, b] = [await start("a"), await start("b")];
    await b.object("stable");
    await a.object("app");
    a.split({ stable: 1, app: 1 });
    expect(await a.ask("stable.test")).toBe("app");
    await move(a, b);
    expect(await a.ask("stable.test")).toBe("stable");
  });

  test("is made by a new interceptor, from what its siblings remember", async () => {
    const { a, start } = await moved({ blind: true });
    const handler = departureRoutes(() => a.server.departures.values().toArray())["/departures"]!;
    const siblings = [
      await closedPort(),
      await httpApp((_, response) => response.writeHead(404).end()),
      await httpApp((_, response) => response.end('[{"match": 1}]')),
      await httpApp(handler),
    ].map(({ host, port }) => ({ address: host, adminPort: port, ready: false, terminating: true }));
    const fresh = await start("a");
    expect(await fresh.ask("app.test")).toBe(404);
    const copied = await askSiblings(siblings, a.server.telemetry.log, new AbortController().signal);
    for (const departed of copied) fresh.server.router.addDeparture(departed);
    expect(await fresh.ask("app.test")).toBe("app");
  });
});

describe("when an object is replaced by one of another name", () => {
  const replacement = { hosts: ["app.test"], service: "app", year: 2021 };

  test.each(["a", "b"])("on shard %s, its held and later requests go through that one", async (name) => {
    const { start, objects } = makeCluster();
    const a = await start("a");
    const owner = name === "a" ? a : await start(name);
    await a.object("app", { pods: [] });
    await owner.object("next", { ...replacement, pods: [] });
    const old = loadOf(a, "app");
    const held = send(a.port, "app.test", { method: "POST", body: "order" });
    await until(() => old.held === 1);
    objects.delete(APP);
    await until(() => loadOf(owner, "next").held === 1);
    const app = await recordingApp();
    owner.pods("app", [app]);
    expect([(await held).body, app.seen[0]?.body, await a.ask("app.test")]).toEqual(["app", "order", "app"]);
    expect([old.open, old.held]).toEqual([0, 0]);
  });

  test("its held requests wait for a replacement that is seen a moment later", async () => {
    stopClock();
    const a = await makeCluster().start("a");
    await a.object("app", { pods: [] });
    const held = a.ask("app.test");
    await until(() => loadOf(a, "app").held === 1);
    a.objects.delete(APP);
    await a.object("next", replacement);
    jest.advanceTimersByTime(100);
    expect(await held).toBe("app");
  });

  test("a request in flight becomes the new one's load, and is repeated through it", async () => {
    const a = await makeCluster().start("a");
    let seen = 0;
    const pod = await httpApp((_, response) => seen++ > 0 && response.end("again"));
    await a.object("app", { pods: [pod] });
    await a.object("next", { ...replacement, pods: [pod] });
    const answer = a.ask("app.test");
    await until(() => seen === 1);
    a.objects.delete(APP);
    expect(loadOf(a, "next").open).toBe(1);
    for (const socket of pod.sockets) socket.destroy();
    expect(await answer).toBe("again");
    await until(() => loadOf(a, "next").open === 0);
  });

  test.each([["app.test"], ["*.test"]])(
    "its held requests do not go to another namespace's %s",
    async (host) => {
      const a = await makeCluster().start("a");
      await a.object("app", { pods: [] });
      await a.object("bank/bank", { hosts: [host], year: 2021 });
      const held = a.ask("app.test");
      await until(() => loadOf(a, "app").held === 1);
      a.objects.delete(APP);
      expect([await held, await a.ask("app.test")]).toEqual([404, "bank"]);
    },
  );

  test("a held copy for a deleted mirror does not go to a real backend", async () => {
    const a = await makeCluster().start("a");
    const app = await a.object("app");
    await a.object("shadow", { pods: [] });
    a.split({ app: 1 }, { shadow: 100 });
    await a.ask("app.test");
    await until(() => loadOf(a, "shadow").held === 1);
    a.objects.delete("InterceptorRoute/shop/shadow");
    await until(() => a.server.mirroring.copies.delivered + a.server.mirroring.copies.failed === 1);
    expect(app.seen).toHaveLength(1);
  });
});
