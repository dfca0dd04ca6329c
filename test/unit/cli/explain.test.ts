import { describe, expect, test } from "@jest/globals";
import { matchRequest } from "../../../services/cli/explain/request.ts";
import { explainSelection } from "../../../services/cli/explain/selection.ts";
import { parseTarget } from "../../../services/cli/cluster/target.ts";
import { diffAssignments } from "../../../services/cli/reassignment/diff.ts";
import { parseSelector } from "../../../shared/api/shard.ts";
import { object, shard, subject } from "./fixtures.ts";

describe("a target of explain", () => {
  test.each([
    ["store/shop", 2, "store", "shop"],
    ["Store/Shop.v2", 2, "store", "shop.v2"],
    ["shop", 2, undefined, "shop"],
    ["httpso/shop", 1, undefined, "shop"],
    ["interceptorroute.http.keda.sh/shop", 1, undefined, "shop"],
    ["HTTPScaledObject/store/shop", 1, "store", "shop"],
  ])("%s names an object", (spelled, kinds, namespace, name) => {
    expect(parseTarget(spelled)).toEqual({
      object: { kinds: Array(kinds).fill(expect.anything()), namespace, name },
    });
  });

  test.each([
    "HTTPS://Shop.Example.com.:8443/Cart?x#y",
    "shop.example.com/Cart",
    "wss://u:p@shop.example.com/Cart",
  ])("%s is a URL", (url) => {
    expect(parseTarget(url)).toEqual({ location: { host: "shop.example.com", path: "/Cart", fields: [] } });
  });

  test("a bare name with dots may be either, and a Host header replaces the URL's", () => {
    expect(parseTarget("shop.example.com")).toMatchObject({
      object: { name: "shop.example.com" },
      location: { path: "/" },
    });
    expect(parseTarget("http://127.0.0.1:8080", ["host: Shop.example.com"]).location?.host).toBe(
      "shop.example.com",
    );
  });

  test.each(["", "store/", "a/b/c", "store/../x", "ftp://shop.example.com", "a b"])(
    "%j is refused",
    (spelled) => {
      expect(() => parseTarget(spelled)).toThrow("write NAMESPACE/NAME");
    },
  );
});

test("a URL goes to the best match that is routed, and of equal ones to the oldest", () => {
  const objects = [
    object("hijack", { reason: "HostNotAllowed", spec: { pathPrefixes: ["/cart"] } }),
    object("wildcard", { spec: { hosts: ["*.example.com"], pathPrefixes: ["/cart"] } }),
    object("old"),
    object("same-second", { reason: "RouteConflict" }),
    object("young", { day: 2 }),
    object("elsewhere", { spec: { pathPrefixes: ["/car"] } }),
  ];
  const names = matchRequest(objects, parseTarget("shop.example.com/cart").location!).map(
    (found) => found.object.metadata.name,
  );
  expect([names[0], names.at(-1), names.length]).toEqual(["old", "hijack", 5]);
});

test.each([
  [[shard("a"), shard("b")], "a and b tie at priority 0, so the present owner stays"],
  [[shard("b"), shard("c", { createdAt: 1 })], "b and c tie at priority 0, so the oldest shard wins"],
  [[shard("a", { pool: "p" }), shard("b", { pool: "p" })], "pool p hashes Service store/shop to"],
  [[shard("a"), shard("b", { priority: 9, draining: true })], "but the shard is drained"],
  [[shard("a"), shard("b", { priority: 9, alive: false })], "but the shard is dead"],
  [[shard("a"), shard("b", { selector: undefined })], "its selector cannot be read"],
])("the loser is told why: %#", (shards, why) => {
  const [winner, loser] = explainSelection(subject(), shards);
  expect([winner?.verdict, loser?.why]).toEqual(["wins", expect.stringContaining(why)]);
});

test("without the Namespace's labels nothing is guessed", () => {
  const shards = [shard("a", { selector: parseSelector({ namespaceSelector: "!locked" }) })];
  const blind = { ...subject(), namespaceLabels: undefined };
  expect(explainSelection(blind, shards)).toMatchObject([{ verdict: "unknown" }]);
  expect(() => diffAssignments([blind], shards, [])).toThrow("get namespaces");
});
