import { describe, expect, test } from "@jest/globals";
import { Refusal } from "../../../services/controller/reconcilers/reconciler.ts";
import { planRoute } from "../../../services/controller/reconcilers/route/plan.ts";
import { HTTP_ROUTES, REFERENCE_GRANTS, SCALED_OBJECTS } from "../../../shared/api/resources.ts";
import { ownedBy, peer } from "../../support/objects.ts";
import { blue, config, grant, green, observed, outline } from "./observed.ts";

const plan = (given?: object, ...refusals: Refusal[]): any => planRoute(observed(given), refusals);
const refused = (reason: string, resource?: any, takenBy?: any) =>
  new Refusal({ reason, message: "" }, resource, takenBy);
const answer = (report: object | string = {}, ready = true) => ({
  ready,
  report:
    typeof report === "string" ? report : { uid: "uid-shop", generation: 1, open: 0, idleMs: 0, ...report },
});

const ROUTE = "apply HTTPRoute shop";
const PATCH = "patch HTTPScaledObject shop";
const GRANT = "apply ReferenceGrant shardgate-blue.store";
const SERVED = ["check shop", "status Ready=Served"];
const ownRoute = plan().actions[0].object;
const greensRoute = { ...ownRoute, metadata: { ...ownRoute.metadata, labels: ownedBy("green") } };
const notSelecting = peer("blue", {}, { labels: "other" });

describe("a claim", () => {
  test("of a new object also writes its route and status, after the grant", () => {
    const result = plan({ labels: {}, grant: grant({ cached: [], inUse: false }) });
    expect(outline(result)).toEqual([GRANT, PATCH, GRANT, GRANT, ROUTE, ...SERVED]);
    expect(result.actions[1].patch).toEqual({ metadata: { labels: ownedBy("blue") } });
    // The second is the first again, which is skipped. The third asks the API server after the claim.
    expect(result.actions[2]).toEqual(result.actions[0]);
    expect(result.actions[3].shared).toBeUndefined();
  });

  test("from another shard writes only the labels, and is counted", () => {
    const result = plan({ labels: ownedBy("green") });
    expect(outline(result)).toEqual([PATCH, "event Handover"]);
    expect(result.actions[0].handover).toBe("claimed");
  });

  test("that leaves the children for later does not rely on its watch event", () => {
    expect(plan({ labels: ownedBy("green") }).requeueAfterMs).toBe(1000);
  });

  test("goes on without the grant only if the object has no owner", () => {
    const refusal = refused("ChildRefused", REFERENCE_GRANTS);
    const given = { grant: grant({ cached: [] }) };
    expect(outline(plan({ ...given, labels: {} }, refusal))).toEqual([
      PATCH,
      "status Ready=ChildRefused",
      "event ChildRefused",
    ]);
    expect(outline(plan({ ...given, labels: ownedBy("green") }, refusal))[0]).toBe(GRANT);
  });

  test("waits while a better shard has time to claim", () => {
    const result = plan({ labels: {}, peers: [blue, peer("best", { priority: 1 })], seconds: 10 });
    expect(result).toEqual({ actions: [], requeueAfterMs: 50_000 });
  });
});

describe("a new owner", () => {
  const claimed = { labels: { ...ownedBy("green"), ...ownedBy("blue") }, httpRoutes: [greensRoute] };

  test("moves the route once every ready interceptor knows the object", () => {
    const result = plan({ ...claimed, interceptors: [answer(), answer("silent", false)] });
    expect(outline(result)).toEqual([ROUTE, ...SERVED]);
    expect(result.actions[0]).toMatchObject({ live: greensRoute, precondition: { type: "OwnsParent" } });
  });

  test.each([
    ["no interceptor is ready", { interceptors: [answer({}, false)] }],
    ["one does not know the object", { interceptors: [answer(), answer("unknown")] }],
    ["one is silent", { interceptors: [answer(), answer("silent")] }],
    ["one has an older spec", { interceptors: [answer({ generation: 0 })] }],
    ["one has a deleted object of that name", { interceptors: [answer({ uid: "old" })] }],
    ["the claim is less than half a second old", { interceptors: [answer()], seconds: 0.4 }],
  ])("leaves the route and the Ready condition alone while %s", (_, given) => {
    const result = plan({ ...claimed, ...given });
    expect(outline(result)).toEqual(["check shop", "status"]);
    expect(result.requeueAfterMs).toBe(250);
  });

  test("gives the gateway time to see a grant that it has just written", () => {
    const result = plan({ ...claimed, interceptors: [answer()], grant: grant({ cached: [] }) });
    expect(outline(result)).toEqual([GRANT, "check shop", "status"]);
  });

  test("reports a stuck handover after failoverAfter", () => {
    expect(outline(plan({ ...claimed, seconds: 60 }))).toEqual([
      "check shop",
      "status Assigned=HandoverStuck",
      "event HandoverStuck",
    ]);
  });

  test("removes the label of an uninstalled shard, but only after the route has moved", () => {
    const moved = plan({ ...claimed, peers: [blue], interceptors: [answer()] });
    expect(moved.actions.at(-1).patch.metadata.labels).toEqual({ "serves.shardgate.dev/green": null });
    expect(outline(plan({ ...claimed, peers: [blue] }))).not.toContain(PATCH);
  });

  test("tells a split that it is ready only once its interceptors apply that split", () => {
    const member = { spec: { splitId: "s", won: [] } };
    expect(outline(plan({ ...member, interceptors: [answer()] }))).not.toContain(PATCH);
    const [mark] = plan({ ...member, interceptors: [answer({ split: "s" })] }).actions;
    expect(mark.patch.metadata.annotations).toEqual({ "shardgate.dev/split-ready": "blue/s" });
  });

  test("marks a split's mirror as such, until its interceptors know that it has become a backend", () => {
    const marks = { "shardgate.dev/split-ready": "blue/s", "internal.shardgate.dev/split-mirror": "true" };
    const [asMirror, asBackend] = [[answer({ split: "s", mirror: true })], [answer({ split: "s" })]];
    const [marked] = plan({
      spec: { splitId: "s", isMirror: true, won: [] },
      interceptors: asMirror,
    }).actions;
    expect(marked.patch.metadata.annotations).toEqual(marks);

    const promoted = { spec: { splitId: "s", won: [] }, metadata: { annotations: marks } };
    expect(outline(plan({ ...promoted, interceptors: asMirror }))).not.toContain(PATCH);
    const [unmarked] = plan({ ...promoted, interceptors: asBackend }).actions;
    expect(unmarked.patch.metadata.annotations).toEqual({ "internal.shardgate.dev/split-mirror": null });
  });
});

describe("the previous owner", () => {
  const moved = {
    labels: { ...ownedBy("blue"), ...ownedBy("green") },
    peers: [notSelecting, green],
    seconds: 30,
  };

  test("stops serving after a drain period without a request", () => {
    const result = plan({
      ...moved,
      interceptors: [answer({ idleMs: 30_000 }), answer("unknown"), answer("silent", false)],
    });
    expect(outline(result)).toEqual([PATCH, "event Drained"]);
    expect(result.actions[0].patch.metadata.labels).toEqual({ "serves.shardgate.dev/blue": null });
  });

  test.each([
    ["a request is open", { interceptors: [answer({ open: 1, idleMs: 99_000 })] }, 30_000],
    ["the last request was recent", { interceptors: [answer({ idleMs: 10_000 })] }, 20_000],
    ["a ready interceptor is silent", { interceptors: [answer("silent")] }, 1000],
    ["a route still sends here", { facts: { routeWriters: ["blue"] } }, Infinity],
  ])("goes on serving while %s", (_, given, requeueAfterMs) => {
    expect(plan({ ...moved, ...given })).toEqual({ actions: [], requeueAfterMs });
  });
});

describe("an owner", () => {
  test("writes a new route before it deletes an old one", () => {
    const old = { ...ownRoute, metadata: { ...ownRoute.metadata, name: "shop-old" } };
    expect(outline(plan({ httpRoutes: [old] }))).toEqual([ROUTE, "delete HTTPRoute shop-old", ...SERVED]);
  });

  test("keeps a lost match until its winner has a route, and never adds one", () => {
    const { matches } = observed().route;
    const lost = (lostUnpublished: unknown[], httpRoutes: object[]) =>
      outline(plan({ httpRoutes, spec: { won: [], lostUnpublished } }))[0];
    expect(lost(matches, [ownRoute])).toBe(ROUTE);
    expect(lost([], [ownRoute])).toBe("delete HTTPRoute shop");
    expect(lost(matches, [])).toBe("check shop");
  });

  test("leaves the routes of an invalid spec alone, and deletes those of a host that is not allowed", () => {
    const faulty = (reason: string) =>
      outline(plan({ httpRoutes: [ownRoute], spec: null, specProblem: { reason, message: "" } }));
    expect(faulty("InvalidSpec")).toEqual(["status Ready=InvalidSpec", "event InvalidSpec"]);
    expect(faulty("HostNotAllowed")[0]).toBe("delete HTTPRoute shop");
  });

  test("reports a refused route, deletes nothing, and retries", () => {
    const old = { ...ownRoute, metadata: { ...ownRoute.metadata, name: "shop-old" } };
    const result = plan({ httpRoutes: [old] }, refused("NameTaken", HTTP_ROUTES));
    expect(outline(result)).toEqual(["status Ready=NameTaken", "event NameTaken"]);
    expect(result.failed).toBe(true);
  });

  test("takes another name, once, if the other kind's object of its name has the route", () => {
    const namesake = refused("NameTaken", HTTP_ROUTES, { kind: "InterceptorRoute", name: "shop" });
    expect(outline(plan({ spec: { ownsNamesake: true } }, namesake))[0]).toMatch(
      /^apply HTTPRoute shop-\w{10}$/,
    );
    expect(outline(plan({}, namesake, namesake))[0]).toBe("status Ready=NameTaken");
  });

  test("waits for the interceptors before its first route joins that of another shard's namesake", () => {
    const given = { spec: { supersedes: true } };
    expect(outline(plan({ ...given, interceptors: [answer("unknown")] })).join()).not.toContain("HTTPRoute");
    expect(outline(plan({ ...given, interceptors: [answer()] }))[0]).toMatch(/^apply HTTPRoute shop-\w{10}$/);
  });

  test("reports a workload that cannot be scaled, and keeps the route", () => {
    const result = plan({}, refused("WorkloadNotFound"));
    expect(outline(result)).toEqual([ROUTE, "status Ready=WorkloadNotFound", "event WorkloadNotFound"]);
    expect(result.failed).toBe(true);
  });

  test.each([
    ["ServiceNotFound", { spec: { service: undefined } }],
    ["PortNotFound", { spec: { service: { spec: { ports: [{ port: 80 }] } } } }],
    ["Superseded", { spec: { superseded: true, service: undefined } }],
    ["ParentNotAllowed", { metadata: { annotations: { "shardgate.dev/parent-refs": "other" } } }],
  ])("reports %s, with an Event only the first time", (reason, given) => {
    expect(outline(plan(given)).slice(-2)).toEqual([`status Ready=${reason}`, `event ${reason}`]);
    const status = { conditions: [{ type: "Ready", reason }] };
    expect(outline(plan({ ...given, status })).at(-1)).toBe(`status Ready=${reason}`);
  });

  test("does not name the object of another namespace that has its match", () => {
    const { route } = observed();
    const conflict = { match: route.matches[0], route: { ...route, namespace: "other", name: "secret" } };
    const { reason, message } = plan({ spec: { conflict } }).actions.at(-1).event;
    expect([reason, message.includes("secret")]).toEqual(["RouteConflict", false]);
  });

  test("reports the gateway's refusal only while the route's spec stays the same", () => {
    const conditions = [{ type: "Accepted", status: "False", reason: "NotAllowedByListeners" }];
    const live = { ...ownRoute, status: { parents: [{ parentRef: { name: "shared" }, conditions }] } };
    expect(outline(plan({ httpRoutes: [live] }))).toContain("status Ready=NotAllowedByListeners");
    const outdated = { ...live, spec: { ...live.spec, hostnames: ["old.example.com"] } };
    expect(outline(plan({ httpRoutes: [outdated] }))).toContain("status Ready=Served");
  });

  test("reports an overlap", () => {
    expect(outline(plan({ peers: [blue, peer("tied")] }))).toContain("status Ready=Served Assigned=Overlap");
  });

  test("serves an object that no shard selects for the grace period, and then removes its labels last", () => {
    const unselected = { peers: [notSelecting], httpRoutes: [ownRoute] };
    expect(outline(plan({ ...unselected, seconds: 119 }))).toContain(
      "status Ready=Served Assigned=Unclaimed",
    );
    expect(outline(plan({ ...unselected, seconds: 120 }))).toEqual([
      "status Ready=Unclaimed",
      "event Unclaimed",
      "delete HTTPRoute shop",
      PATCH,
    ]);
  });

  test("goes on serving an object that is due to be released until its app is awake", () => {
    const result = plan({ peers: [notSelecting], httpRoutes: [ownRoute], seconds: 120, awaitsWake: true });
    expect(outline(result)).toEqual([
      ROUTE,
      "check shop",
      "status Ready=Served Assigned=Unclaimed",
      "event Unclaimed",
    ]);
    expect(result.requeueAfterMs).toBe(2000);
  });

  test("publishes no host that the team's own route has, but keeps one that it has published", () => {
    const direct = (hostnames?: string[]) => ({
      directRoutes: [{ kind: "HTTPRoute", namespace: "store", name: "own", hostnames }],
    });
    for (const hostnames of [["shop.example.com"], ["*.example.com"], undefined])
      expect(outline(plan({ spec: direct(hostnames) }))).toEqual([
        "status Ready=DirectRoute",
        "event DirectRoute",
      ]);
    expect(outline(plan({ spec: direct(["other.example.com"]) }))).toEqual([ROUTE, ...SERVED]);
    expect(outline(plan({ spec: direct(), httpRoutes: [ownRoute] }))).toEqual([ROUTE, ...SERVED]);
  });

  test.each([
    ["NoInterceptor", { self: { ...blue, ready: false } }],
    ["GatewayMissing", { silences: [{ gateway: "system/typo", overdue: true }] }],
    ["Served", { silences: [{ gateway: "system/slow", overdue: false }] }],
    [
      "StartFailed",
      { status: { conditions: [{ type: "BackendReady", status: "False", reason: "StartFailed" }] } },
    ],
  ])("finds the way to the app to be %s", (reason, given) => {
    expect(outline(plan(given))).toContain(`status Ready=${reason}`);
  });

  test("removes only the add-on's finalizer from an object that is being deleted", () => {
    const metadata = { deletionTimestamp: "now", finalizers: ["other", "httpscaledobject.http.keda.sh"] };
    expect(plan({ metadata }).actions.map(({ patch }: any) => patch)).toEqual([
      { metadata: { finalizers: ["other"] } },
    ]);
  });
});

describe("the ScaledObject", () => {
  const keda = { ...config, scaling: { ...config.scaling, mode: "keda" } };
  const scaledObject = {
    metadata: { name: "shop", ownerReferences: [{ uid: "uid-shop" }, { uid: "other" }] },
    spec: { advanced: { restoreToOriginalReplicaCount: true } },
  };
  const actions = (given: object, ...refusals: Refusal[]) => outline(plan(given, ...refusals)).slice(1);

  test("is written when the App wants one, and a refusal is reported", () => {
    const given = { config: keda, spec: { wantsScaledObject: true } };
    expect(actions(given)).toEqual(["apply ScaledObject shop", ...SERVED]);
    expect(actions(given, refused("CRDMissing", SCALED_OBJECTS))).toContain("status Ready=CRDMissing");
  });

  test("is told not to restore the count before it is deleted", () => {
    expect(actions({ scaledObject })).toEqual([
      "patch ScaledObject shop",
      "delete ScaledObject shop",
      ...SERVED,
    ]);
  });

  test("is left alone while the autoscalers cannot be read", () => {
    expect(actions({ config: keda, scaledObject, spec: { autoscalersSynced: false } })).toEqual([
      "check shop",
      "status Ready=AutoscalersUnknown",
      "event AutoscalersUnknown",
    ]);
  });

  test("is handed to the user who asks for that", () => {
    const metadata = { annotations: { "httpscaledobject.keda.sh/orphan-scaledobject": "true" } };
    const result = plan({ config: keda, scaledObject, metadata });
    expect(outline(result)).toEqual([ROUTE, "patch ScaledObject shop", "status Ready=Served"]);
    expect(result.actions[1].patch.metadata.ownerReferences).toEqual([{ uid: "other" }]);
  });
});
