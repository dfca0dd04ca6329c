import { expect, test } from "@jest/globals";
import { GatewaySilence } from "../../../services/controller/cache/gateway-silence.ts";
import { Store } from "../../../shared/kube/store.ts";
import { ownedBy } from "../../support/objects.ts";

test("a Gateway is missing after 15 s in which it has taken up no route, however long its backlog", () => {
  let now = 0;
  const routes = new Store<any>();
  const silence = new GatewaySilence(routes, "blue", () => now);
  const set = (name: string, gateway: string, answered = false) => {
    const parentRef = { name: gateway };
    const metadata = { namespace: "store", name, labels: ownedBy("blue") };
    routes.set({
      kind: "HTTPRoute",
      metadata,
      spec: { parentRefs: [parentRef] },
      status: { parents: answered ? [{ parentRef }] : [] },
    });
  };
  const missingAt = (seconds: number) => {
    now = seconds * 1000;
    return silence.all().flatMap(({ overdue, gateway }) => (overdue ? gateway : []));
  };
  for (const name of ["a", "b"]) set(name, "busy");
  set("c", "typo");
  expect(missingAt(14)).toEqual([]);
  set("a", "busy", true);
  expect([missingAt(15), missingAt(29)]).toEqual([["store/typo"], ["store/busy", "store/typo"]]);
});
