import { expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { matchIdsOf } from "../../../services/controller/reconcilers/route/http-routes/chunks.ts";
import { forwardingOf } from "../../../services/controller/reconcilers/route/http-routes/forwarding.ts";
import { desiredRoutes } from "../../../services/controller/reconcilers/route/http-routes/desired.ts";
import { parentRefsOf } from "../../../services/controller/reconcilers/route/http-routes/parent-refs.ts";
import { makeMatch, parseMatches, type Match } from "../../../shared/api/match.ts";
import { PARENT_REFS_ANNOTATION } from "../../../shared/api/names.ts";
import { parseRoute } from "../../../shared/api/parse-route.ts";
import { parseConfig } from "../../../shared/config/load.ts";
import type { Split } from "../../../shared/model/splits.ts";
import { peer, routeResource } from "../../support/objects.ts";

const config = parseConfig(`
shard: {name: a}
selector: {all: true}
controller: {excludeFromChildren: [example.com/*]}
gateway:
  parentRefs: [{name: shared, namespace: edge}]
  allowedParentRefs: [{name: internal, namespace: edge, sectionName: https}, {name: own}]
`);
const [a, b] = [peer("a", { h2cPort: 8082 }), peer("b")];
const seeded = { seed: 2026, numRuns: 100 };

const some = (most: number) =>
  fc.tuple(fc.nat(5), fc.nat(most)).map(([from, count]) => Array.from({ length: count }, (_, i) => from + i));
const matches = fc
  .array(
    fc.record({
      hosts: some(20).map((all) => all.map((n) => `h${n}.example.com`)),
      paths: fc.oneof(some(3), some(150)).map((all) => all.map((n) => `/p${n}`)),
      headers: fc.subarray([{ name: "a" }, { name: "b", value: "" }, { name: "c", value: ".*" }]),
    }),
    { minLength: 1, maxLength: 3 },
  )
  .filter(
    (rules) =>
      rules.reduce((sum, { hosts, paths }) => sum + (hosts.length + 1) * (paths.length + 1), 0) < 4000,
  )
  .map((rules) => parseMatches(rules.map((rule) => ({ field: "spec", pathsField: "paths", ...rule }))));

const eightMatches = {
  properties: { matches: { maxItems: 8 } },
  "x-kubernetes-preserve-unknown-fields": true,
};
const olderSchema = { properties: { parentRefs: {}, hostnames: {}, rules: { items: eightMatches } } };
const settings = fc.record({ http2: fc.boolean(), schema: fc.constantFrom(undefined, olderSchema) });

function routesOf(
  given: readonly Match[],
  { parent = routeResource("shop"), http2 = false, schema }: any = {},
) {
  return desiredRoutes(config, {
    parent,
    name: parent.metadata.name,
    matches: given,
    forwarding: forwardingOf(a, undefined),
    needs: { requestTimeoutMs: Infinity, http2 },
    schema,
  });
}

test("the routes carry exactly the object's matches, within the Gateway API's limits", async () => {
  await fc.assert(
    fc.property(matches, settings, (given, { http2, schema }) => {
      const routes = routesOf(given, { http2, schema });
      const webSockets = given
        .filter(({ host }) => host !== "*")
        .map(({ host, path, headers }) =>
          makeMatch(host, path, [...headers, { name: "sec-websocket-version", value: "13" }]),
        );
      const wanted = http2 ? [...given, ...webSockets] : given;
      expect([...matchIdsOf(routes)].sort()).toEqual(wanted.map(({ id }) => id).sort());
      expect(new Set(routes.map(({ metadata }) => metadata.name)).size).toBe(routes.length);
      for (const { spec } of routes) {
        const sizes = spec.rules!.map((rule) => rule.matches!.length);
        expect(spec.hostnames!.length).toBeLessThanOrEqual(16);
        expect(Math.max(...sizes)).toBeLessThanOrEqual(schema ? 8 : 64);
        expect(sizes.length).toBeLessThanOrEqual(16);
        expect(sizes.reduce((sum, size) => sum + size)).toBeLessThanOrEqual(128);
      }
    }),
    seeded,
  );
});

test("after each single write of a change, every match that stays has a route", async () => {
  await fc.assert(
    fc.property(matches, matches, settings, settings, (before, after, earlier, later) => {
      const live = new Map(routesOf(before, earlier).map((route) => [route.metadata.name, route]));
      const had = matchIdsOf([...live.values()]);
      const staying = after.filter(({ id }) => had.has(id));
      for (const route of routesOf(after, later)) {
        const carried = matchIdsOf([...live.set(route.metadata.name, route).values()]);
        expect(staying.filter(({ id }) => !carried.has(id))).toEqual([]);
      }
    }),
    { ...seeded, numRuns: 40 },
  );
});

test("labels and annotations pass to the child, but for those by which tools track objects", () => {
  const keys = [
    "team",
    "app.kubernetes.io/name",
    "app.kubernetes.io/instance",
    "argocd.argoproj.io/tracking-id",
    "example.com/x",
    "serves.shardgate.dev/b",
  ];
  const given = Object.fromEntries(keys.map((key) => [key, "x"]));
  const parent = routeResource("shop", { labels: given, annotations: given });
  const { labels, annotations } = routesOf(parseRoute(parent).route!.matches, { parent })[0]!.metadata;
  expect(annotations).toEqual({ team: "x", "app.kubernetes.io/name": "x" });
  expect(keys.filter((key) => key in labels!)).toEqual(keys.slice(0, 2));
});

test.each([
  [" ", [{ name: "shared", namespace: "edge" }]],
  ["Edge/Shared/web", [{ name: "shared", namespace: "edge", sectionName: "web" }]],
  [
    "internal, store/own,own",
    [{ name: "internal", namespace: "edge", sectionName: "https" }, { name: "own" }],
  ],
])("an object picks parents with %j", (picks, refs) => {
  expect(
    parentRefsOf(config.gateway, routeResource("shop", { annotations: { [PARENT_REFS_ANNOTATION]: picks } })),
  ).toEqual(refs);
});

test.each(["other", "edge/own", "edge/internal/http", "edge/shared/web/x"])(
  "parent %s is refused",
  (picks) => {
    const parent = routeResource("shop", { annotations: { [PARENT_REFS_ANNOTATION]: picks } });
    expect(() => parentRefsOf(config.gateway, parent)).toThrow("use edge/shared, edge/internal/https, own");
  },
);

function weights(...members: [weight: number, shard: typeof a | undefined][]) {
  const head = parseRoute(routeResource("m0")).route!;
  const backends = members.map(([weight, shard], i) => ({
    key: `HTTPScaledObject/store/m${i}`,
    weight,
    shard,
  }));
  const split: Split = {
    key: "TrafficSplit/store/shop",
    id: "id",
    head,
    backends,
    mirrors: [],
    published: true,
  };
  return Object.fromEntries(forwardingOf(a, split).backends.map(({ shard, weight }) => [shard.name, weight]));
}

test("the gateway weighs shards, one backend each", () => {
  expect(weights([50, a], [30, a], [20, b])).toEqual({ a: 80, b: 20 });
  expect(weights([0, a], [20, b])).toEqual({ b: 20 });
  expect(weights([1e6, a], [1e6, a], [1e6, b])).toEqual({ a: 1e6, b: 5e5 });
});

test("a member that no ready shard takes leaves its share to the others", () => {
  expect(weights([80, a], [20, undefined])).toEqual({ a: 80 });
  expect(weights([0, a], [20, peer("b", { ready: false })])).toEqual({ a: 1 });
});
