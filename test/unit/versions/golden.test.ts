/**
 * Shards of different releases share a cluster and a Redis for weeks. A change to a value here breaks them: add beside
 * it instead. The load stream is pinned in test/unit/protocol/messages.test.ts.
 */
import { expect, test } from "@jest/globals";
import { patchFor, withAppliedNote } from "../../../services/controller/compare.ts";
import { forwardingOf } from "../../../services/controller/reconcilers/route/http-routes/forwarding.ts";
import { destinationsOf } from "../../../services/controller/cache/generated-routes.ts";
import {
  derivedName,
  desiredRoutes,
} from "../../../services/controller/reconcilers/route/http-routes/desired.ts";
import { desiredNamespaceGrant } from "../../../services/controller/reconcilers/grant/plan.ts";
import * as names from "../../../shared/api/names.ts";
import { parseRoute } from "../../../shared/api/parse-route.ts";
import { REFERENCE_GRANTS } from "../../../shared/api/resources.ts";
import { parseConfig } from "../../../shared/config/load.ts";
import {
  epochKey,
  lockKey,
  marksKey,
  parseJobData,
  QUEUE_NAME,
  shardPrefix,
} from "../../../services/controller/queue/keys.ts";
import { pickFromPool } from "../../../shared/ownership/assign.ts";
import { toPeer } from "../../../shared/model/peer.ts";
import { formatSelector } from "../../../shared/ownership/selector.ts";
import { readyMark, splitId } from "../../../shared/model/splits.ts";
import { peer, routeResource } from "../../support/objects.ts";
import { SHARD_SPEC } from "../../support/released-shard.ts";

const KEY = "HTTPScaledObject/store/shop";
const SHARD = {
  metadata: { name: "blue", generation: 4, creationTimestamp: "2030-01-01T00:00:00Z" },
  spec: SHARD_SPEC,
  status: { conditions: [{ type: "Ready", status: "True" }] },
};

/** Adds a field of a later release to every map, except the maps whose keys are data. */
function later(value: any): any {
  if (Array.isArray(value)) return value.map(later);
  if (typeof value !== "object") return value;
  const known = Object.entries(value).map(([key, inner]) => [
    key,
    key === "matchLabels" ? inner : later(inner),
  ]);
  return { ...Object.fromEntries(known), addedLater: { by: "a newer release" } };
}

test.each([
  ["8082", 8082],
  [undefined, undefined],
  ["", undefined],
  ["http", undefined],
  ["65536", undefined],
])("a Shard whose h2c-port annotation is %j has the h2c port %j", (text, port) => {
  const metadata = { ...SHARD.metadata, annotations: { "shardgate.dev/h2c-port": text } };
  expect(toPeer({ ...SHARD, metadata } as any, true).h2cPort).toBe(port);
});

test.each([
  ["as it is", SHARD],
  ["with fields of a later release", later(SHARD)],
])("a Shard is read %s", (_, shard) => {
  const { selector, ...read } = toPeer(shard, true);
  expect(formatSelector(selector!)).toBe(
    "namespaces: store; namespaceSelector: tenancy=shared; labels: tier=web; annotations: track notin (a,b)",
  );
  expect(read).toMatchObject({
    name: "blue",
    priority: 7,
    pool: "east",
    draining: true,
    ready: true,
    proxy: SHARD_SPEC.proxy,
  });
});

test("the selector that an upgrade announces is read, with fields of a later release too", () => {
  const annotations = {
    "shardgate.dev/next-selector": '{"generation":4,"selector":{"labels":"a=b"},"later":1}',
  };
  const { selector } = toPeer({ ...SHARD, metadata: { ...SHARD.metadata, annotations } } as any, true);
  expect(formatSelector(selector!)).toBe("labels: a=b");
});

test.each([
  { cel: "object.spec" },
  { labels: { matchExpressions: [{ key: "a", operator: "Matches", values: ["b"] }] } },
])("a selector that only a later release can read selects nothing here: %j", (selector) => {
  expect(toPeer({ ...SHARD, spec: { ...SHARD_SPEC, selector } } as any, true).selector).toBeUndefined();
});

test("labels, annotations, ports and the Lease's name", () => {
  expect(names).toMatchObject({
    SYSTEM_NAMESPACE: "shardgate-system",
    OWNER_LABEL: "shardgate.dev/owner",
    DRAIN_ANNOTATION: "shardgate.dev/drain",
    SPLIT_READY_ANNOTATION: "shardgate.dev/split-ready",
    SPLIT_MIRROR_ANNOTATION: "internal.shardgate.dev/split-mirror",
    UNCLAIMED: "Unclaimed",
    PROXY_PORT: 8080,
    MIRROR_PORT: 8081,
    ADMIN_PORT: 9090,
  });
  expect(names.servesLabel("blue")).toBe("serves.shardgate.dev/blue");
  expect(names.componentName("blue", "controller")).toBe("shardgate-blue-controller");
  const split: any = {
    metadata: { uid: "u" },
    status: { accepted: { backends: [{ kind: "InterceptorRoute", name: "shop" }] } },
  };
  expect(readyMark("blue", splitId(later(split)))).toBe("blue/u/InterceptorRoute/shop");
});

test("the pool hash", () => {
  // The shard with the highest `printf %s SHARD/store/app-N | sha256sum`.
  const picks = Array.from({ length: 24 }, (_, i) => pickFromPool(["a", "b", "c"], "store", `app-${i}`));
  expect(picks.join("")).toBe("acbaccabbbccccaaaacbaccc");
});

test("keys and payloads in Redis", () => {
  expect([`${shardPrefix("blue")}:${QUEUE_NAME}`, epochKey("blue"), marksKey("blue"), lockKey(KEY)]).toEqual([
    "shardgate:{blue}:work",
    "shardgate:{blue}:epoch",
    "shardgate:{blue}:marks",
    "shardgate:lock:HTTPScaledObject/store/shop",
  ]);
  expect(parseJobData(later({ key: KEY, failures: 2 }))).toEqual({ key: KEY, failures: 2 });
  expect(parseJobData({ key: KEY })).toEqual({ key: KEY, failures: 0 });
});

test("the namespace grant", () => {
  expect(desiredNamespaceGrant(REFERENCE_GRANTS, peer("blue"), "store").metadata).toEqual({
    name: "shardgate-blue.store",
    namespace: "shard-blue",
    labels: { "shardgate.dev/shard": "blue", "shardgate.dev/tenant-namespace": "store" },
  });
});

test("what one shard leaves on an HTTPRoute for the next, which does not rewrite it for a later release's fields", () => {
  const parent = routeResource("shop");
  const head = parseRoute(later(parent)).route!;
  const backends = [
    { key: KEY, weight: 9, shard: peer("blue") },
    { key: "InterceptorRoute/store/next", weight: 1, shard: peer("green") },
  ];
  const split = { key: "TrafficSplit/store/s", id: "the-id", head, backends, mirrors: [], published: true };
  const config = parseConfig("{selector: {all: true}, gateway: {parentRefs: [{name: shared}]}}", "blue");
  const forwarding = forwardingOf(backends[0]!.shard, split);
  const needs = { requestTimeoutMs: Infinity, http2: false };
  const [route] = desiredRoutes(config, { parent, name: "shop", matches: head.matches, forwarding, needs });
  const written = withAppliedNote(route!);

  expect(written.metadata.labels).toEqual({
    "shardgate.dev/owner": "blue",
    "shardgate.dev/parent-uid": "uid-shop",
    "routes.shardgate.dev/blue": "true",
    "routes.shardgate.dev/green": "true",
  });
  expect(written.metadata.annotations).toEqual({
    "shardgate.dev/split": "the-id",
    "shardgate.dev/split-members": "HTTPScaledObject/shop=blue,InterceptorRoute/next=green",
    "shardgate.dev/applied": expect.stringMatching(/^\{"digest":"[-\w]{16}","fields":\{"metadata":\{/),
  });
  expect(derivedName(parent)).toBe("shop-8eb79d4ded");
  expect(destinationsOf(later(written))).toEqual(backends.map(({ key, shard }) => [key, shard.name]));
  // In a list, such a field cannot be told from one that was added by hand, and the owner removes it.
  const { parentRefs, rules } = written.spec;
  expect(
    patchFor({ ...later(written), spec: { ...later(written).spec, parentRefs, rules } }, route!),
  ).toBeUndefined();
});
