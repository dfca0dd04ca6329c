import { describe, expect, test } from "@jest/globals";
import { planConditions } from "../../../services/scaler/policy/condition.ts";
import { hpa, observed, PAUSED, READY, scaledObject, served, SKIPPED } from "./fixtures.ts";

const HEALTHY = { problem: undefined, contested: false };
const problem = { reason: "ScaleRefused", message: "change freeze" };
const shop = (options: object) => ({ routes: [served("shop", options)] });
const plan = (cluster: object, health = {}) =>
  planConditions(observed(cluster), { ...HEALTHY, ...health }, new Date(0));

describe("the Scaling condition", () => {
  test.each<[string, string, string, object, object?]>([
    ["ScaleRefused", "False", "change freeze", {}, { problem, contested: true }],
    [
      "ReplicasContested",
      "False",
      "replicas of Deployment shop",
      {},
      { contested: true, start: "NeverReady" },
    ],
    ["NeverReady", "False", "no ready pod", shop({ annotations: PAUSED }), { start: "NeverReady" }],
    ["ScaledByScaledObject", "True", "ScaledObject shop-own", { scaledObjects: [scaledObject()] }, undefined],
    ["NoWorkload", "False", "spec.scaleTargetRef.name", shop({ workload: "" }), undefined],
    [
      "SharedWorkload",
      "True",
      "HTTPScaledObject a is older",
      { routes: [served("a"), served("b")] },
      undefined,
    ],
    [
      "Paused",
      "False",
      "autoscaling.keda.sh/paused to",
      { ...shop({ annotations: PAUSED }), hpas: [hpa()] },
      undefined,
    ],
    ["ScaledByHPA", "True", "HorizontalPodAutoscaler shop-cpu", { hpas: [hpa()] }, undefined],
  ])(
    "gives the reason %s, with an Event only if the workload is at fault",
    (reason, status, text, cluster, health) => {
      const updates = plan(cluster, health);
      expect(updates.map(({ conditions }) => conditions.slice(0, 2))).toMatchObject([
        [READY, { type: "Scaling", status, reason, message: expect.stringContaining(text) }],
      ]);
      expect(updates[0]!.warning?.reason).toBe(health && reason);
    },
  );

  test.each<[string, object, object]>([
    ["a healthy App", {}, {}],
    ["an object that has opted out", { ...shop({ annotations: SKIPPED }), hpas: [hpa()] }, {}],
    ["invalid settings", shop({ annotations: PAUSED, spec: { replicas: { max: 0 } } }), {}],
    [
      "an object that counts for another's workload",
      { routes: [served("a", { workload: "" }), served("b")] },
      {},
    ],
    ["a problem that Ready gives", shop({ conditions: [{ ...READY, status: "False" }] }), { problem }],
    ["another shard's object", shop({ owner: "theirs" }), { contested: true }],
    ["an object without its first status", shop({ conditions: [] }), { contested: true }],
    ["a released object", shop({ conditions: [{ ...READY, reason: "Unclaimed" }] }), { contested: true }],
  ])("is not written for %s", (_what, cluster, health) => {
    expect(plan(cluster, health)).toEqual([]);
  });

  test("is written once, warns once, and goes when the workload has recovered", () => {
    const reported = shop({ conditions: plan({}, { problem })[0]!.conditions });
    expect(plan(reported, { problem })).toEqual([]);
    expect(plan(reported, { problem: { ...problem, message: "quota" } })).toMatchObject([
      { warning: undefined },
    ]);
    expect(plan(reported)).toMatchObject([{ conditions: [READY], warning: undefined }]);
  });
});
