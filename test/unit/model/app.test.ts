import { describe, expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { Autoscalers } from "../../../shared/kube/autoscalers.ts";
import { Store } from "../../../shared/kube/store.ts";
import { AppIndex } from "../../../shared/model/app-index.ts";
import { appState, describeReason } from "../../../shared/model/app-state.ts";
import { appKeyOf, buildApp } from "../../../shared/model/app.ts";
import { poolKeyOf } from "../../../shared/ownership/assign.ts";
import { Listeners } from "../../../shared/runtime/listeners.ts";
import { hpa, PAUSED, scaledObject, served, SKIPPED } from "../scaler/fixtures.ts";

const build = (routes: any[], autoscalers = {}) =>
  buildApp(routes[0], { routes, hpas: [], scaledObjects: [], ...autoscalers }, "native");
const names = (routes: readonly { name: string }[]) => routes.map(({ name }) => name);
const problems = (routes: any[], autoscalers = {}) =>
  build(routes, autoscalers).problems.map(({ route, type }) => `${route.name}: ${type}`);

const older = served("older", { year: 2020, spec: { replicas: { max: 3 } } });
const newer = served("newer", { year: 2021, service: "admin", spec: { replicas: { max: 9 } } });
const bare = served("bare", { workload: "" });

describe("an App", () => {
  test("has the route objects that name its workload, in its namespace, oldest first", () => {
    const app = build([
      newer,
      served("cart", { workload: "cart" }),
      served("far", { namespace: "far" }),
      older,
    ]);
    expect(names(app.routes)).toEqual(["older", "newer"]);
    expect(app).toMatchObject({
      key: "deployment.apps/store/shop",
      workload: { kind: "Deployment", namespace: "store", name: "shop" },
      services: ["store/shop", "store/admin"],
    });
  });

  test("takes its settings from the oldest route object, and says so for the others", () => {
    expect(build([newer, older]).settings).toMatchObject({ from: older.route, max: 3 });
    expect(problems([newer, older])).toEqual(["newer: SharedWorkload"]);
  });

  test("prefers the settings of an owned route object, and uses others only while it has none", () => {
    const unclaimed = { ...older, owned: false };
    expect(build([unclaimed, newer])).toMatchObject({ owned: true, settings: { max: 9 } });
    expect(build([unclaimed])).toMatchObject({ owned: false, settings: { max: 3 } });
  });

  test("is paused only by the route object whose settings apply", () => {
    const paused = (year: number) => served("paused", { year, annotations: PAUSED });
    expect(build([older, paused(2019)]).settings?.pause).toEqual({});
    expect(build([older, paused(2022)]).settings?.pause).toBeUndefined();
  });

  test("counts the traffic of a route object that has opted out, and ignores its settings", () => {
    const skipped = served("skipped", { year: 2019, annotations: SKIPPED });
    const app = build([skipped, older]);
    expect(app).toMatchObject({ settings: { max: 3 }, problems: [] });
    expect(app.trafficKeys).toContain(skipped.route.key);
  });

  test("leaves the counts from an HPA's minimum up to the HPA, and all to the user's ScaledObject", () => {
    expect(build([older], { hpas: [hpa(4)] }).settings?.hpaMin).toBe(4);
    expect(build([older], { hpas: [hpa(0)] }).settings?.hpaMin).toBe(1);
    expect(build([older], { hpas: [hpa(4, "cart")] }).settings?.hpaMin).toBeUndefined();
    expect(build([older], { scaledObjects: [scaledObject()] }).settings).toBeUndefined();
  });

  test("lists invalid settings with the field", () => {
    const [problem] = build([served("shop", { spec: { replicas: { min: 3, max: 2 } } })]).problems;
    expect(problem).toMatchObject({
      type: "InvalidSettings",
      problem: { message: expect.stringContaining("spec.replicas.min") },
    });
  });

  test("uses the given version of a route object, not the listed one", () => {
    const edited = served("older", { year: 2020, spec: { replicas: { max: 5 } } });
    const app = buildApp(edited, { routes: [older], hpas: [], scaledObjects: [] }, "native");
    expect(app).toMatchObject({ routes: [edited.route], settings: { max: 5 } });
  });

  test("is hashed in a pool by its namespace and Service", () => {
    expect(poolKeyOf(newer.resource)).toEqual(["store", "admin"]);
  });
});

describe("a route object without a workload", () => {
  test("is an App by itself, which nothing scales", () => {
    const routes = [bare, served("other", { workload: "" }), newer];
    expect(build(routes)).toMatchObject({ key: bare.route.key, routes: [bare.route], workload: undefined });
    expect(problems(routes)).toEqual(["bare: NoWorkload"]);
  });

  test("counts for a workload behind the same Service", () => {
    expect(build([older, bare]).trafficKeys).toEqual([older.route.key, bare.route.key]);
    expect(build([newer, bare]).trafficKeys).toEqual([newer.route.key]);
    expect(problems([bare, older])).toEqual([]);
  });

  test("is scaled by a ScaledObject whose trigger names it", () => {
    const object = { ...scaledObject(), spec: { triggers: [{ metadata: { httpScaledObject: "bare" } }] } };
    expect(build([bare], { scaledObjects: [object] })).toMatchObject({
      writer: { kind: "foreign" },
      problems: [],
    });
  });
});

describe("any set of objects", () => {
  const workload = fc.constantFrom("shop", "cart");
  const route = fc
    .record({
      name: fc.constantFrom("a", "b", "c", "d", "e"),
      workload: fc.oneof(workload, fc.constant("")),
      service: fc.constantFrom("front", "back"),
      owner: fc.constantFrom("ours", "theirs", ""),
      year: fc.constantFrom(2020, 2021),
      annotations: fc.constantFrom({}, PAUSED, SKIPPED),
    })
    .map((options) => served(options.name, options));
  const name = fc.constantFrom("x", "y", "z");
  const anHpa = fc.tuple(name, fc.nat(3), workload).map(([name, min, target]) => ({
    ...hpa(min, target),
    metadata: { namespace: "store", name },
  }));
  const aScaledObject = fc
    .tuple(name, fc.constantFrom("a", "b", "elsewhere"), workload)
    .map(([name, uid, target]) =>
      scaledObject({ name, ownerReferences: [{ kind: "HTTPScaledObject", uid, controller: true }] }, target),
    );

  test("gives the same App in any order, and from any of its route objects", async () => {
    const shuffled = (item: fc.Arbitrary<any>, maxLength: number) =>
      fc
        .uniqueArray(item, { maxLength, selector: (object) => (object.resource ?? object).metadata.name })
        .chain((list) => fc.tuple(fc.constant(list), fc.shuffledSubarray(list, { minLength: list.length })));
    await fc.assert(
      fc.property(
        shuffled(route, 5),
        shuffled(anHpa, 3),
        shuffled(aScaledObject, 2),
        (routes, hpas, objects) => {
          const inOrder = (i: 0 | 1) => ({ routes: routes[i], hpas: hpas[i], scaledObjects: objects[i] });
          for (const member of routes[0]) {
            const app = buildApp(member, inOrder(0), "keda");
            const sibling = routes[1].find((other) => appKeyOf(other.route) === app.key);
            expect(buildApp(sibling, inOrder(1), "keda")).toEqual(app);
            expect(app.routes).toContain(member.route);
          }
        },
      ),
      { seed: 1, numRuns: 200 },
    );
  });

  test("is followed by the index, which reports every App that changes", async () => {
    const step = fc.record({ object: fc.oneof(route, route, anHpa, aScaledObject), remove: fc.nat(3) });
    await fc.assert(
      fc.property(fc.array(step, { minLength: 10, maxLength: 25 }), (steps) => {
        const routes = new Map<string, any>();
        const listeners = new Listeners<any>();
        const [hpas, scaledObjects] = [new Store<any>(), new Store<any>()];
        const view = {
          served: (key: string) => routes.get(key),
          allServed: () => routes.values(),
          onChange: listeners.add,
        };
        const index = new AppIndex(view, new Autoscalers(hpas, scaledObjects), "keda");
        const followed = new Map<string, unknown>();
        index.onChange((key) => (index.get(key) ? followed.set(key, index.get(key)) : followed.delete(key)));

        for (const { object, remove } of steps) {
          if (object.route) {
            const { key } = object.route;
            const before = routes.get(key);
            if (remove === 0) routes.delete(key);
            else routes.set(key, object);
            listeners.emit(key, routes.get(key), before);
          } else {
            const store = object.kind === "ScaledObject" ? scaledObjects : hpas;
            if (remove === 0) store.delete(`${object.kind}/store/${object.metadata.name}`);
            else store.set(object);
          }
          const all = {
            routes: [...routes.values()],
            hpas: [...hpas.values()],
            scaledObjects: [...scaledObjects.values()],
          };
          const apps = all.routes.map((member) => buildApp(member, all, "keda"));
          expect(Object.fromEntries(followed)).toEqual(Object.fromEntries(apps.map((app) => [app.key, app])));
        }
      }),
      { seed: 1, numRuns: 50 },
    );
  });
});

describe("an App's state", () => {
  test.each<[string, number, any]>([
    ["Asleep", 0, "none"],
    ["Asleep", 0, undefined],
    ["Waking", 1, "none"],
    ["Waking", 2, "unready"],
    ["Awake", 1, "ready"],
    ["Awake", 1, undefined],
    ["Sleeping", 0, "ready"],
  ])("is %s with %i replicas and the pods %s, unless it is paused", (state, replicas, pods) => {
    expect(appState(build([older]), replicas, pods)).toBe(state);
    expect(appState(build([served("shop", { annotations: PAUSED })]), replicas, pods)).toBe("Paused");
  });
});

describe("the reason for a write", () => {
  const load = { target: { metric: "rate", value: 10 }, window: "panic", load: 31.26 };
  const loadText = "rate is 31.3 over the panic window, with a target of 10 per replica";
  test.each<[any, string, string]>([
    [{ type: "Request" }, "Woken", "a request arrived"],
    [{ type: "Pause" }, "Paused", "scaling is paused at that count"],
    [{ type: "Release" }, "Released", "no route object is left to wake it"],
    [{ type: "Minimum", bound: 2 }, "ScaledUp", "the minimum is 2"],
    [{ type: "Maximum", bound: 5 }, "ScaledDown", "the maximum is 5"],
    [{ type: "Idle", periodMs: 90_000 }, "Idle", "no request for 90 s"],
    [{ type: "HighLoad", ...load }, "ScaledUp", loadText],
    [{ type: "LowLoad", ...load }, "ScaledDown", loadText],
  ])("%j is the Event %s", (data, reason, message) => {
    expect(describeReason(data)).toEqual({ reason, message });
  });
});
