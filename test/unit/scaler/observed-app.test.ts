import { describe, expect, test } from "@jest/globals";
import { observed, OWNER, served, SKIPPED, scaledObject } from "./fixtures.ts";

const member = (owner: string | undefined, spec = {}) => served("shop", { owner: owner ?? "", spec });

function childFrom(shard: string, more = {}) {
  const ownerReferences = [
    { apiVersion: "v1", kind: "HTTPScaledObject", name: "shop", uid: "shop", controller: true },
  ];
  return {
    scaledObjects: [scaledObject({ name: "shop", labels: { [OWNER]: shard }, ownerReferences, ...more })],
  };
}

describe("the scaler's role", () => {
  test.each<[string | undefined, string, ReturnType<typeof member>, object]>([
    ["scale", "for an object that it owns", member("ours"), {}],
    ["wake", "before the first claim", member(undefined), {}],
    ["wake", "while the object drains", member("theirs"), {}],
    ["wake", "while it cannot see the other autoscalers", member("ours"), { synced: false }],
    ["wake", "under faulty settings", member("ours", { replicas: { min: 3, max: 2 } }), {}],
    ["wake", "until KEDA mode's child has gone", member("ours"), childFrom("ours")],
    [
      "scale",
      "if that child's deletion hangs",
      member("ours"),
      childFrom("ours", { deletionTimestamp: "t" }),
    ],
    ["wake", "in KEDA mode without a child", member("ours"), { mode: "keda" }],
    [
      "wake",
      "while the child points at the last shard",
      member("ours"),
      { mode: "keda", ...childFrom("theirs") },
    ],
    [
      "wake",
      "while the object drains to a KEDA shard",
      member("theirs"),
      { mode: "keda", ...childFrom("theirs") },
    ],
    [undefined, "once KEDA listens to it", member("ours"), { mode: "keda", ...childFrom("ours") }],
    [undefined, "beside the user's ScaledObject", member("ours"), { scaledObjects: [scaledObject()] }],
    [undefined, "for an object that has opted out", served("shop", { annotations: SKIPPED }), {}],
    [undefined, "without a workload", served("shop", { workload: "" }), {}],
  ])("is %s %s", (role, _when, route, cluster) => {
    expect(observed({ routes: [route], ...cluster }).role).toBe(role);
  });
});

describe("an observation of an App", () => {
  test.each([
    [undefined, undefined],
    ["none", "none"],
    ["terminating", "none"],
    ["unready", "unready"],
    ["ready", "ready"],
  ])("takes the endpoints %s for the pods %s", (endpoints, pods) => {
    expect(observed({ pods: endpoints }).pods).toBe(pods);
  });

  test("keeps when the App was first seen, and when its handover began and ended", () => {
    const timeline = [
      [1, false],
      [2, true],
      [3, true],
      [4, false],
      [5, false],
    ];
    const last = timeline.reduce(
      (before: any, [now, handingOver]) => observed({ before, now, handingOver }),
      undefined,
    );
    expect(last).toMatchObject({ watchedSince: 1, handoverBeganAt: 2, handoverEndedAt: 4 });
  });

  test("counts the initial cooldown from the object's creation, but never from the future", () => {
    const routes = [served("shop", { year: 2020, spec: { initialCooldownPeriod: 60 } })];
    const endsAt = (ageMs: number) =>
      observed({ routes, now: 500_000, wallNow: Date.UTC(2020, 0) + ageMs }).initialCooldownEndsAt;
    expect(endsAt(20_000)).toBe(540_000);
    expect(endsAt(-3_600_000)).toBe(560_000);
  });
});

test("an App without any Service may be reached through one that the scaler cannot tie to it", () => {
  expect([observed({ backends: [] }), observed()].map(({ mayBeBypassed }) => mayBeBypassed)).toEqual([
    true,
    false,
  ]);
});
