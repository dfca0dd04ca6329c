import { describe, expect, test } from "@jest/globals";
import { neededPermissions } from "../../../services/cli/doctor/rbac.ts";
import { takersOf } from "../../../services/cli/explain/request.ts";
import { parseTarget } from "../../../services/cli/explain/target.ts";
import { verdictsOn } from "../../../services/cli/explain/verdicts.ts";
import { forecast, type Contender } from "../../../services/cli/plan/forecast.ts";
import { overlay } from "../../../services/cli/plan/values.ts";
import { assignmentOf, standingOf } from "../../../services/cli/standing.ts";
import { Terminal } from "../../../services/cli/terminal/terminal.ts";
import { checkConfig } from "../../../shared/config/load.ts";
import { parseSelector } from "../../../shared/api/shard.ts";
import { grantsOf, render } from "../../support/chart.ts";
import { collectingStreams } from "../../support/cli.ts";

function shard(name: string, changes: Partial<Contender> = {}): Contender {
  const healthy = { ready: true, alive: true, draining: false, allowedHosts: [] };
  const proxy = { namespace: name, service: "proxy" };
  return {
    name,
    selector: parseSelector({ all: true }),
    priority: 0,
    pool: "",
    createdAt: 0,
    proxy,
    ...healthy,
    ...changes,
  };
}

function object(name: string, { owner = "a", reason = "Served", day = 1, spec = {} } = {}): any {
  return {
    kind: "HTTPScaledObject",
    metadata: {
      namespace: "store",
      name,
      labels: { "shardgate.dev/owner": owner },
      creationTimestamp: `2025-01-0${day}T00:00:00Z`,
    },
    spec: { hosts: ["shop.example.com"], scaleTargetRef: { service: name, port: 80 }, ...spec },
    status: {
      conditions: [{ type: "Ready", status: reason === "Served" ? "True" : "False", reason, message: "" }],
    },
  };
}

const placed = (options = {}) => ({ object: object("shop", options), namespaceLabels: {} });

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
  const takers = takersOf(objects, parseTarget("shop.example.com/cart").location!).map(
    (taker) => taker.object.metadata.name,
  );
  expect([takers[0], takers.at(-1), takers.length]).toEqual(["old", "hijack", 5]);
});

test.each([
  [[shard("a"), shard("b")], "a and b tie at priority 0, so the present owner stays"],
  [[shard("b"), shard("c", { createdAt: 1 })], "b and c tie at priority 0, so the oldest shard wins"],
  [[shard("a", { pool: "p" }), shard("b", { pool: "p" })], "pool p hashes Service store/shop to"],
  [[shard("a"), shard("b", { priority: 9, draining: true })], "but the shard is drained"],
  [[shard("a"), shard("b", { priority: 9, alive: false })], "but the shard is dead"],
  [[shard("a"), shard("b", { selector: undefined })], "its selector cannot be read"],
])("the loser is told why: %#", (shards, why) => {
  const [winner, loser] = verdictsOn(placed(), shards, assignmentOf(placed(), shards));
  expect([winner?.verdict, loser?.why]).toEqual(["wins", expect.stringContaining(why)]);
});

test("without the Namespace's labels nothing is guessed", () => {
  const shards = [shard("a", { selector: parseSelector({ namespaceSelector: "!locked" }) })];
  const blind = { ...placed(), namespaceLabels: undefined };
  expect(verdictsOn(blind, shards, assignmentOf(blind, shards))).toMatchObject([{ verdict: "unknown" }]);
  expect(() => forecast([blind], shards, [])).toThrow("get namespaces");
});

test.each([
  ["Pending", { owner: "" }, [shard("a")]],
  ["Pending", {}, [shard("a", { ready: false })]],
  ["Moving", {}, [shard("a"), shard("b", { priority: 1 })]],
  ["Unclaimed", {}, [shard("a", { draining: true })]],
  ["NotReady", { reason: "ServiceNotFound" }, [shard("a")]],
])("an object is %s: %#", (state, options, shards) => {
  expect(standingOf(placed(options), assignmentOf(placed(options), shards)).state).toBe(state);
});

describe("a forecast", () => {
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
    expect(forecast([placed()], before, after).map(({ effect }) => effect)).toEqual(effects);
  });
});

test("values merge as Helm's do", () => {
  const base = { selector: { labels: "a", namespaces: ["x", "y"] }, shard: { priority: 1 } };
  const layer = JSON.parse('{"selector": {"labels": null, "namespaces": ["z"]}, "__proto__": {"x": 1}}');
  expect(JSON.stringify(overlay(base, layer))).toBe(
    '{"selector":{"namespaces":["z"]},"shard":{"priority":1},"__proto__":{"x":1}}',
  );
});

test("a tenant's text cannot steer the terminal", () => {
  const { output, streams } = collectingStreams();
  new Terminal(undefined, streams).print({ message: "a\u001B[2J\r\u009Bb" }, ({ message }) => [message]);
  expect(output.stdout).toBe("a [2J  b\n");
});

test.each([
  { selector: { all: true } },
  {
    selector: { namespaces: ["x", "y"], namespaceSelector: "a=b" },
    gateway: { parentRefs: [{ name: "g" }] },
    scaling: { mode: "keda", extraWorkloads: [{ apiGroup: "argoproj.io", resource: "rollouts" }] },
  },
])("doctor asks for no permission that the chart does not grant: %#", async (values) => {
  const grants = grantsOf(await render(values));
  const lacking = neededPermissions(checkConfig(values, "blue"), "home").filter(
    ({ component, group, verb, resource, subresource, namespace }) =>
      !grants.some(
        (grant) =>
          [grant.component, grant.group, grant.verb, grant.resource].join() ===
            [component, group, verb, subresource ? `${resource}/${subresource}` : resource].join() &&
          ["", namespace].includes(grant.namespace),
      ),
  );
  expect(lacking).toEqual([]);
});
