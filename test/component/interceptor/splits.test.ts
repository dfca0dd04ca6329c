import { afterEach, describe, expect, jest, test } from "@jest/globals";
import type { Split } from "../../../services/interceptor/control/split.ts";
import { stopClock } from "./support/clock.ts";
import { cleanUp, until } from "./support/lifetime.ts";
import { DRAIN_PERIOD } from "./support/rig.ts";
import { startShard } from "./support/shard.ts";

afterEach(cleanUp);

type Shard = Awaited<ReturnType<typeof startShard>>;

const splitAt = (shard: Shard, host: string) =>
  shard.server.router.find({ host, path: "/", fields: [] }) as Split;

/** Counts the picks for 100 evenly spread draws, which gives the shares in percent exactly. */
function shares(pick: (random: () => number) => any) {
  const counts: Record<string, number> = {};
  for (let i = 0; i < 100; i++) {
    for (const picked of [pick(() => (i + 0.5) / 100)].flat()) {
      const name = picked.object?.name ?? picked;
      counts[name] = (counts[name] ?? 0) + 1;
    }
  }
  return counts;
}

describe("backends", () => {
  test("share the first one's hosts by weight, and one at weight 0 gets nothing", async () => {
    const shard = await startShard();
    for (const name of ["stable", "next", "idle"]) await shard.object(name);
    shard.split({ stable: 8, idle: 0, next: 2 });
    const split = splitAt(shard, "stable.test");
    expect(shares((random) => split.pickBackend(random))).toEqual({ stable: 80, next: 20 });
    shard.split({ stable: 0, idle: 0, next: 1 });
    expect([await shard.ask("stable.test"), await shard.ask("idle.test")]).toEqual(["next", "idle"]);
    expect(shard.server.router.routes.get("InterceptorRoute/shop/stable")?.load.used).toBe(false);
  });

  test("of other shards are left to the gateway", async () => {
    const shard = await startShard();
    await shard.object("stable", { owner: "there" });
    await shard.object("leaving", { owner: "there", serves: ["here", "there"] });
    for (const name of ["a", "b"]) await shard.object(name);
    shard.split({ stable: 50, leaving: 30, a: 15, b: 5 });
    expect(shares((random) => splitAt(shard, "stable.test").pickBackend(random))).toEqual({ a: 75, b: 25 });
  });

  test("answer for a gateway that lags, though moved away or at weight 0", async () => {
    const shard = await startShard();
    await shard.object("stable", { owner: "there" });
    await shard.object("next");
    shard.split({ stable: 1, next: 0 });
    expect(await shard.ask("stable.test")).toBe("next");
    await shard.object("next", { owner: "there", serves: ["here", "there"] });
    expect(await shard.ask("stable.test")).toBe("next");
  });

  test.each([
    ["is removed", { stable: 1 }, {}],
    ["is removed, and a mirror stays", { stable: 1 }, { shadow: 100 }],
    ["becomes a mirror", { stable: 1 }, { next: 100 }],
    ["gives way to a first backend with other hosts", { shadow: 1 }, {}],
  ])("answer for a gateway that lags, when the shard's only one %s", async (_, backends, mirrors) => {
    const shard = await startShard();
    await shard.object("stable", { owner: "there" });
    for (const name of ["next", "shadow"]) await shard.object(name);
    shard.split({ stable: 1, next: 1 });
    shard.split(backends, mirrors);
    // Any change of a member works the split out anew.
    await shard.object("stable", { owner: "there" });
    expect(await shard.ask("stable.test")).toBe("next");
  });

  test("get nothing once removed, if the shard has another", async () => {
    const shard = await startShard();
    for (const name of ["stable", "next"]) await shard.object(name);
    shard.split({ stable: 1, next: 99 });
    shard.split({ stable: 1 });
    expect(shares((random) => splitAt(shard, "stable.test").pickBackend(random))).toEqual({ stable: 100 });
  });

  test("follow an edit of the first one's hosts, also when another shard owns it", async () => {
    const shard = await startShard();
    await shard.object("stable", { owner: "there" });
    await shard.object("next");
    shard.split({ stable: 1, next: 1 });
    await shard.object("stable", { owner: "there", hosts: ["renamed.test"] });
    expect(await shard.ask("renamed.test")).toBe("next");
  });

  test("answer a former first one's hosts also after another shard's new object had them for a moment", async () => {
    const shard = await startShard();
    await shard.object("stable", { owner: "there" });
    await shard.object("next");
    shard.split({ stable: 1, next: 1 });
    await shard.object("newcomer", { hosts: ["stable.test"] });
    stopClock();
    shard.split({ next: 1, stable: 1 });
    expect(await shard.ask("stable.test")).toBe("newcomer");
    await shard.object("newcomer", { hosts: ["stable.test"], owner: "there" });
    expect(await shard.ask("stable.test")).toBe("next");
    jest.advanceTimersByTime(2 * DRAIN_PERIOD);
    expect(splitAt(shard, "stable.test")).toBeUndefined();
  });

  test("of a deleted split answer its hosts until those fall idle", async () => {
    const shard = await startShard();
    await shard.object("stable", { owner: "there" });
    await shard.object("next");
    shard.split({ stable: 1, next: 1 });
    stopClock();
    shard.splitStore.delete("TrafficSplit/shop/split");
    expect(await shard.ask("stable.test")).toBe("next");
    jest.advanceTimersByTime(DRAIN_PERIOD);
    expect(splitAt(shard, "stable.test")).toBeDefined();
    jest.advanceTimersByTime(DRAIN_PERIOD);
    expect(splitAt(shard, "stable.test")).toBeUndefined();
    expect([await shard.ask("stable.test"), await shard.ask("next.test")]).toEqual([404, "next"]);
  });
});

describe("mirrors", () => {
  async function mirrored(mirrorBy: string, annotationsThere = {}) {
    const shard = await startShard();
    const there = shard.shards.values().find(({ metadata }) => metadata.name === "there");
    shard.shards.set({ ...there, metadata: { name: "there", annotations: annotationsThere } });
    for (const name of ["stable", "near"]) await shard.object(name, { readyFor: "stable" });
    for (const name of ["far", "farther"]) await shard.object(name, { owner: "there", readyFor: "stable" });
    await shard.object("unready", { owner: "there" });
    shard.split({ stable: 1 }, { near: 10, far: 20, farther: 30, unready: 100 }, mirrorBy);
    const split = splitAt(shard, "stable.test");
    return shares((random) => [...split.pickMirrors(random), ...split.pickPeers(random)]);
  }

  test("in another shard get one copy between them, at their largest percent", async () => {
    expect(await mirrored("interceptor")).toEqual({ near: 10, "proxy.there.svc": 30 });
  });

  test("beside a backend are copied here even where the gateway copies for the others", async () => {
    expect(await mirrored("gateway")).toEqual({ near: 10 });
  });

  test("in a shard that keeps the gateway out are copied to by the interceptors", async () => {
    const closed = { "shardgate.dev/mirror-port-closed": "true" };
    expect(await mirrored("gateway", closed)).toEqual({ near: 10, "proxy.there.svc": 30 });
  });

  test("thin out another shard's copies to their own percent, and answer no real request", async () => {
    const shard = await startShard();
    await shard.object("stable", { owner: "there" });
    for (const name of ["a", "b"]) await shard.object(name);
    shard.split({ stable: 1 }, { a: 10, b: 40 });
    expect(shares((random) => splitAt(shard, "stable.test").pickMirrorsOfCopy(random))).toEqual({
      a: 25,
      b: 100,
    });
    expect(await shard.ask("stable.test")).toBe(404);
  });

  test("that had the split's host as their own answer while the gateway still sends it to them", async () => {
    const shard = await startShard();
    await shard.object("stable", { owner: "there" });
    const shadow = await shard.object("shadow", { hosts: ["stable.test"] });
    shard.split({ stable: 1 }, { shadow: 100 });
    expect(await shard.ask("stable.test")).toBe("shadow");
    await new Promise(setImmediate);
    await until(() => shard.server.router.routes.values().every(({ load }) => load.open === 0));
    expect(shadow.seen).toHaveLength(1);
  });
});
