import { expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { checkHosts } from "../../../shared/model/allowed-hosts.ts";
import {
  formatLabelSelector,
  matchesLabels,
  parseLabelSelector,
} from "../../../shared/api/label-selector.ts";
import { parseSelector } from "../../../shared/api/shard.ts";
import { findMismatch, formatMismatch, mayOverlap, selects } from "../../../shared/ownership/selector.ts";
import { fieldSelector, labels, stringSelector } from "../../support/arbitraries.ts";
import { routeResource } from "../../support/objects.ts";

const seeded = { seed: 2026, numRuns: 500 };

test("a selector means the same after it is printed and read again", async () => {
  await fc.assert(
    fc.property(fc.oneof(stringSelector, fieldSelector), labels, (spec, given) => {
      const selector = parseLabelSelector(spec);
      const again = parseLabelSelector(formatLabelSelector(selector));
      expect(matchesLabels(again, given)).toBe(matchesLabels(selector, given));
    }),
    seeded,
  );
});

test("an object is selected exactly when every part selects it", async () => {
  const part = fc.option(fc.oneof(stringSelector, fieldSelector), { nil: undefined });
  const spec = fc.record({
    all: fc.constant(true),
    namespaces: fc.option(fc.subarray(["store", "other"], { minLength: 1 }), { nil: undefined }),
    namespaceSelector: part,
    labels: part,
    annotations: part,
  });
  await fc.assert(
    fc.property(spec, labels, labels, labels, (given, ofNamespace, ofObject, annotations) => {
      const holds = (selector: typeof given.labels, on: Record<string, string>) =>
        selector === undefined || matchesLabels(parseLabelSelector(selector), on);
      expect(
        selects(parseSelector(given), routeResource("shop", { labels: ofObject, annotations }), ofNamespace),
      ).toBe(
        (given.namespaces?.includes("store") ?? true) &&
          holds(given.namespaceSelector, ofNamespace) &&
          holds(given.labels, ofObject) &&
          holds(given.annotations, annotations),
      );
    }),
    seeded,
  );
});

test("the clause that fails is named", () => {
  const selector = parseSelector({ labels: "tier in (web,api),!legacy" });
  const mismatch = findMismatch(selector, routeResource("shop", { labels: { tier: "web", legacy: "" } }), {});
  expect(formatMismatch(mismatch!)).toBe("labels: !legacy");
});

test("a key that every JavaScript object inherits is not a label", () => {
  expect(matchesLabels(parseLabelSelector("constructor"), {})).toBe(false);
});

test.each([
  ["shop.store.example.com", true],
  ["a.b.store.example.com", true],
  ["*.store.example.com", true],
  ["www.example.org", true],
  ["store.example.com", false],
  ["shop.other.example.com", false],
  ["evilstore.example.com", false],
  ["*.example.com", false],
  ["vip.example.org", false],
  ["*", false],
])("namespace store may use host %s: %s", (host, allowed) => {
  const list = [
    { host: "*.{namespace}.example.com" },
    { host: "www.example.org", namespaces: ["store"] },
    { host: "vip.example.org", namespaces: ["other"] },
  ];
  expect(checkHosts(list, "store", [host])?.reason).toBe(allowed ? undefined : "HostNotAllowed");
});

test("two selectors that select the same object are never taken to be disjoint", async () => {
  const selector = fc.oneof(stringSelector, fieldSelector).map((spec) => parseSelector({ labels: spec }));
  await fc.assert(
    fc.property(selector, selector, labels, (a, b, given) => {
      const object = { metadata: { name: "shop", labels: given } };
      fc.pre(selects(a, object, {}) && selects(b, object, {}));
      expect(mayOverlap(a, b)).toBe(true);
    }),
    seeded,
  );
});

test.each([
  [{ namespaces: ["a", "b"] }, { namespaces: ["c"] }, false],
  [{ namespaces: ["a", "b"] }, { namespaces: ["b"] }, true],
  [{ namespaces: ["a"] }, { namespaceSelector: "team=b" }, true],
  [{ namespaceSelector: "team=a" }, { namespaceSelector: "team=b" }, false],
  [{ labels: "team in (a,b)" }, { labels: "team notin (a,b,c)" }, false],
  [{ labels: "team!=a" }, { labels: "team!=b,team" }, true],
  [{ annotations: "team" }, { annotations: "!team" }, false],
  [{ labels: "team=a" }, { annotations: "team=b" }, true],
  [{ labels: "size>3" }, { labels: "size=4" }, true],
  [{ all: true }, { labels: "team=a" }, true],
])("whether %j and %j may overlap is %s", (a, b, expected) => {
  expect(mayOverlap(parseSelector(a), parseSelector(b))).toBe(expected);
});
