import { expect, test } from "@jest/globals";
import { DirectRoutes, summarizeRoute } from "../../../shared/kube/direct-routes.ts";
import { Store } from "../../../shared/kube/store.ts";

const GRANTED = {
  parents: [{ conditions: [{ type: "ResolvedRefs", status: "True", observedGeneration: 1 }] }],
};

function reachesShop(
  backend: object,
  { namespace = "store", parentRefs = [{ name: "shared" }], status }: any = {},
) {
  const direct = new DirectRoutes(new Store(), new Store());
  for (const [name, selector] of Object.entries({
    shop: { app: "shop", tier: "web" },
    alias: { tier: "web", app: "shop" },
    wide: { tier: "web" },
    canary: { app: "shop", tier: "web", track: "canary" },
    blog: { app: "blog", tier: "web" },
    manual: undefined,
  }))
    direct.services.set({
      kind: "Service",
      metadata: { namespace: "store", name },
      spec: { selector },
    } as any);
  const changed: string[] = [];
  direct.onChange((service) => changed.push(service));
  const spec = { parentRefs, rules: [{ backendRefs: [{ name: "shop", ...backend }] }] };
  direct.routes.set(
    summarizeRoute({
      kind: "HTTPRoute",
      metadata: { namespace, name: "own", generation: 1 },
      spec,
      status,
    } as any),
  );
  const reaches = direct.to("store/shop").length > 0;
  expect(changed.includes("store/shop")).toBe(reaches);
  return reaches;
}

test.each<[string, boolean, object, object]>([
  ["to the Service", true, {}, {}],
  ["to another Service of the same pods", true, { name: "alias" }, {}],
  [
    "from another namespace, with a grant",
    true,
    { namespace: "store" },
    { namespace: "edge", status: GRANTED },
  ],
  ["from another namespace, without one", false, { namespace: "store" }, { namespace: "edge" }],
  ["to a Service of these pods and others", true, { name: "wide" }, {}],
  ["to a Service that asks for a further label", false, { name: "canary" }, {}],
  ["to a Service without a selector", false, { name: "manual" }, {}],
  ["to another app", false, { name: "blog" }, {}],
  ["to another kind of that name", false, { group: "example.com", kind: "Backend" }, {}],
  ["with a weight of 0", false, { weight: 0 }, {}],
  ["of no Gateway", false, {}, { parentRefs: [] }],
])("a route %s is direct: %s", (_, expected, backend, route) => {
  expect(reachesShop(backend, route)).toBe(expected);
});
