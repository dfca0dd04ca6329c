import { expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { assign } from "../../../shared/ownership/assign.ts";
import { selects } from "../../../shared/ownership/selector.ts";
import { labels, stringSelector } from "../../support/arbitraries.ts";
import { ownedBy, peer, routeResource } from "../../support/objects.ts";

const seeded = { seed: 2026, numRuns: 1000 };
const NAMES = ["a", "b", "c", "d", "e"];
const mostly = fc.constantFrom(true, true, true, false);
const shards = fc
  .array(
    fc.tuple(
      fc.record({
        priority: fc.integer({ min: 0, max: 1 }),
        pool: fc.constantFrom("", "p", "q"),
        createdAt: fc.nat(2),
        ready: mostly,
        alive: mostly,
        draining: mostly.map((value) => !value),
      }),
      fc.oneof(fc.constant({ all: true }), fc.record({ labels: stringSelector })),
    ),
    { maxLength: NAMES.length },
  )
  .map((all) => all.map(([fields, selector], i) => peer(NAMES[i]!, fields, selector)));
const object = fc
  .tuple(fc.nat(50), labels, fc.option(fc.constantFrom(...NAMES)))
  .map(([n, own, owner]) =>
    routeResource(`app-${n}`, { labels: { ...own, ...(owner ? ownedBy(owner) : {}) } }),
  );

test("the winner is a candidate of the highest priority, and there is one if there is a candidate", async () => {
  await fc.assert(
    fc.property(shards, object, (all, resource) => {
      const candidates = all.filter(
        (s) => s.ready && s.alive && !s.draining && selects(s.selector!, resource, {}),
      );
      const winner = candidates.find(({ name }) => name === assign(resource, {}, all).winner);
      expect(winner?.priority ?? -Infinity).toBe(Math.max(...candidates.map(({ priority }) => priority)));
      expect(assign(resource, {}, all).winner).toBe(winner?.name);
    }),
    seeded,
  );
});

test("the order in which shards are listed makes no difference", async () => {
  await fc.assert(
    fc.property(shards, object, (all, resource) => {
      expect(assign(resource, {}, all.toReversed())).toEqual(assign(resource, {}, all));
    }),
    seeded,
  );
});

test("once the winner has claimed, it stays the winner", async () => {
  await fc.assert(
    fc.property(shards, object, (all, resource) => {
      const { winner } = assign(resource, {}, all);
      fc.pre(winner !== undefined);
      const claimed = {
        ...resource,
        metadata: { ...resource.metadata, labels: { ...resource.metadata.labels, ...ownedBy(winner) } },
      };
      expect(assign(claimed, {}, all).winner).toBe(winner);
    }),
    seeded,
  );
});

test("in a tie by mistake the owner stays, else the oldest wins, and the overlap is named", () => {
  const all = [peer("young", { createdAt: 2 }), peer("old", { createdAt: 1 })];
  expect(assign(routeResource("shop"), {}, all)).toMatchObject({ winner: "old", overlap: ["old", "young"] });
  expect(assign(routeResource("shop", { labels: ownedBy("young") }), {}, all).winner).toBe("young");
});

test("a fourth shard in a pool takes about a quarter of the objects, and no others move", () => {
  const pool = ["a", "b", "c", "d"].map((name) => peer(name, { pool: "p" }));
  const moves = Array.from({ length: 4000 }, (_, i) => routeResource(`app-${i}`))
    .map((resource) => [assign(resource, {}, pool.slice(0, 3)), assign(resource, {}, pool)] as const)
    .filter(([before, after]) => before.winner !== after.winner);
  expect(new Set(moves.map(([, after]) => after.winner))).toEqual(new Set(["d"]));
  expect(moves.length / 4000).toBeCloseTo(0.25, 1);
  expect(moves[0]![1].overlap).toEqual([]);
});

test("the objects of one Service stay together in a pool", () => {
  const pool = NAMES.map((name) => peer(name, { pool: "p" }));
  const spec = { scaleTargetRef: { service: "shop", port: 80 } };
  const winners = NAMES.map((name) => assign(routeResource(name, {}, spec), {}, pool).winner);
  expect(new Set(winners).size).toBe(1);
});
