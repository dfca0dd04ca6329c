import { describe, expect, test } from "@jest/globals";
import { overlay } from "../../../services/cli/plan/values.ts";
import { diffAssignments } from "../../../services/cli/reassignment/diff.ts";
import { shard, subject } from "./fixtures.ts";

describe("a change of shards", () => {
  const strict = { allowedHosts: [{ host: "*.example.org" }] };
  test.each([
    [["stuck"], [shard("a"), shard("b", { ready: false })], [shard("b", { ready: false })]],
    [["refuse"], [shard("a")], [shard("b", strict)]],
    [["adopt"], [shard("a", strict)], [shard("a")]],
    [["move"], [shard("a", { alive: false })], [shard("a", { alive: false }), shard("b")]],
    // What is amiss already, or comes back to its owner, is no change.
    [[], [shard("a", { alive: false })], [shard("a")]],
    [[], [shard("a"), shard("b")], [shard("a"), shard("b")]],
    [[], [shard("a", strict)], [shard("a", strict)]],
    [[], [], []],
  ])("gives %j: %#", (effects, before, after) => {
    expect(diffAssignments([subject()], before, after).map(({ effect }) => effect)).toEqual(effects);
  });
});

test("a refused host is named without the remedy that its tenant would get", () => {
  const [change] = diffAssignments(
    [subject()],
    [shard("a")],
    [shard("a", { allowedHosts: [{ host: "a.org" }] })],
  );
  expect(change?.detail).toBe("allowedHosts: host shop.example.com is not allowed in namespace store");
});

test("values merge as Helm's do", () => {
  const base = { selector: { labels: "a", namespaces: ["x", "y"] }, shard: { priority: 1 } };
  const layer = JSON.parse('{"selector": {"labels": null, "namespaces": ["z"]}, "__proto__": {"x": 1}}');
  expect(JSON.stringify(overlay(base, layer))).toBe(
    '{"selector":{"namespaces":["z"]},"shard":{"priority":1},"__proto__":{"x":1}}',
  );
});
