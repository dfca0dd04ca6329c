import { expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { hasSpecOf, patchFor, withAppliedNote, type Child } from "../../../services/controller/compare.ts";
import { APPLIED_ANNOTATION } from "../../../shared/api/names.ts";
import { merged } from "../../support/merge.ts";

const seeded = { seed: 2026, numRuns: 1000 };
const plain = { noNullPrototype: true };
const scalar = fc.oneof(fc.constantFrom("", "x", "y"), fc.nat(2), fc.boolean());
const leaves = fc.dictionary(fc.constantFrom("p", "q"), scalar, plain);
const strings = fc.dictionary(fc.constantFrom("a", "b", "example.com/c"), fc.constantFrom("", "x"), plain);
const spec = fc.record(
  {
    count: scalar,
    hosts: fc.array(fc.constantFrom("a", "b"), { maxLength: 2 }),
    rules: fc.array(fc.record({ match: leaves, weight: fc.nat(1) }, { requiredKeys: ["weight"], ...plain }), {
      maxLength: 2,
    }),
    parentRefs: fc.array(fc.record({ name: fc.constantFrom("a", "b") }, plain), { maxLength: 2 }),
    advanced: fc.record({ inner: leaves, flag: fc.boolean() }, { requiredKeys: [], ...plain }),
  },
  { requiredKeys: [], ...plain },
);
const child = fc.tuple(strings, strings, spec).map(([labels, annotations, given]): Child => ({
  metadata: { name: "shop", labels, annotations },
  spec: given,
}));

/** As an API server stores it: without empty maps and lists. */
function stored(value: any): any {
  if (Array.isArray(value)) return value.length > 0 ? value.map((item) => stored(item) ?? {}) : undefined;
  if (typeof value !== "object" || value === null) return value;
  const entries = Object.entries(value).flatMap(([key, inner]) =>
    stored(inner) === undefined ? [] : [[key, stored(inner)]],
  );
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

/** What the server and other tools add. */
function embellished(live: any): any {
  const parentRefs = live.spec?.parentRefs?.map((ref: object) => ({ kind: "Gateway", ...ref }));
  const theirs = { theirs: "1" };
  return merged(live, {
    metadata: { labels: theirs, annotations: theirs },
    spec: { advanced: { horizontalPodAutoscalerConfig: theirs }, parentRefs },
  });
}

const sent = (patch: object | undefined) => JSON.parse(JSON.stringify(patch ?? {}));

test("empty values, defaults and others' fields are no difference", async () => {
  await fc.assert(
    fc.property(child, (desired) => {
      expect(patchFor(embellished(stored(withAppliedNote(desired))), desired)).toBeUndefined();
    }),
    seeded,
  );
});

test("one patch takes any child to any other, removes what we set before, and keeps others' fields", async () => {
  await fc.assert(
    fc.property(child, child, (before, desired) => {
      const live = embellished(stored(withAppliedNote(before)));
      const after = embellished(stored(merged(live, sent(patchFor(live, desired)))));
      expect(
        stored(merged(live, sent(patchFor(live, desired)))).spec.advanced.horizontalPodAutoscalerConfig,
      ).toEqual({ theirs: "1" });
      expect(after).toEqual(embellished(stored(withAppliedNote(desired))));
      expect(patchFor(after, desired)).toBeUndefined();
    }),
    seeded,
  );
});

test("an edit of one of our fields is a difference", () => {
  const desired = { metadata: { name: "shop" }, spec: { hosts: [], rules: [{ weight: 1 }] } };
  for (const edit of [
    { hosts: ["a"] },
    { rules: [{ weight: 0 }] },
    { rules: [{ weight: 1 }, { weight: 1 }] },
    { rules: null },
  ]) {
    expect(patchFor(merged(withAppliedNote(desired), { spec: edit }), desired)?.spec).toEqual(desired.spec);
  }
});

const match = { path: { type: "PathPrefix", value: "/" } };
const rule = { matches: [match], backendRefs: [{ name: "proxy" }] };
const route = { metadata: { name: "shop" }, spec: { parentRefs: [{ name: "shared" }], rules: [rule] } };
const scaled = {
  metadata: { name: "shop" },
  spec: { scaleTargetRef: { name: "shop" }, triggers: [{ type: "external-push", metadata: { a: "b" } }] },
};
const grant = { metadata: { name: "shop" }, spec: { to: [{ kind: "Service" }] } };

test.each<[string, Child, object]>([
  ["a method", route, { rules: [{ ...rule, matches: [{ ...match, method: "GET" }] }] }],
  [
    "a query parameter",
    route,
    { rules: [{ ...rule, matches: [{ ...match, queryParams: [{ name: "a" }] }] }] },
  ],
  ["a filter", route, { rules: [{ ...rule, filters: [{ type: "URLRewrite" }] }] }],
  ["a timeout", route, { rules: [{ ...rule, timeouts: { request: "1s" } }] }],
  ["a weight", route, { rules: [{ ...rule, backendRefs: [{ name: "proxy", weight: 0 }] }] }],
  ["a parent's section", route, { parentRefs: [{ name: "shared", sectionName: "https" }] }],
  ["a parent's kind that is not the default", route, { parentRefs: [{ name: "shared", kind: "Service" }] }],

  ["a trigger's field", scaled, { triggers: [{ type: "external-push", metadata: { a: "b", c: "d" } }] }],

  ["a grant's name", grant, { to: [{ kind: "Service", name: "other" }] }],
])("%s that is added by hand is removed, each time", (_, desired, spec) => {
  let live: any = withAppliedNote(desired);
  for (const generation of [2, 4]) {
    live = merged(live, { metadata: { generation }, spec });
    expect(hasSpecOf(live, desired)).toBe(false);
    live = stored(merged(live, sent(patchFor(live, desired))));
    live.metadata.generation++;
    expect(live.spec).toEqual(desired.spec);
    expect([hasSpecOf(live, desired), patchFor(live, desired)]).toEqual([true, undefined]);
  }
});

test("an empty field that another writer's client adds is no difference", () => {
  const live = merged(withAppliedNote(scaled), { spec: { advanced: { scalingModifiers: {} } } });
  expect(patchFor(live, scaled)).toBeUndefined();
});

test.each([
  "not json",
  "null",
  '{"fields":{"metadata":{"ownerReferences":{},"labels":{}},"status":{},"spec":{}}}',
])("a forged note removes nothing outside our fields: %s", (note) => {
  const live = { metadata: { name: "shop", annotations: { [APPLIED_ANNOTATION]: note } } };
  expect(JSON.stringify(patchFor(live, { metadata: { name: "shop" }, spec: { count: 1 } }))).not.toContain(
    "null",
  );
});
