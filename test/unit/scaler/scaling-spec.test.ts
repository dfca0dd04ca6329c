import { describe, expect, test } from "@jest/globals";
import { parseScaling } from "../../../shared/api/scaling.ts";

const scaledObject = (spec: object, annotations = {}) =>
  parseScaling({
    kind: "HTTPScaledObject",
    metadata: { name: "shop", annotations },
    spec: { scaleTargetRef: { name: "shop", service: "shop", port: 80 }, ...spec },
  });
const route = (
  annotations: Record<string, string>,
  scalingMetric: object = { concurrency: { targetValue: 5 } },
) =>
  parseScaling({
    kind: "InterceptorRoute",
    metadata: { name: "shop", annotations },
    spec: { target: { service: "shop", port: 80 }, scalingMetric },
  });
const rate = (requestRate: object) => scaledObject({ scalingMetric: { requestRate } });
const deployment = { apiVersion: "apps/v1", kind: "Deployment", name: "shop" };

describe("scaling settings", () => {
  test("default to the add-on's", () => {
    expect(scaledObject({})).toEqual({
      workload: deployment,
      min: 0,
      commands: [],
      max: 100,
      scaledownMs: 300_000,
      initialCooldownMs: 0,
      targets: [{ metric: "concurrency", value: 100 }],
      pausedScaleIn: false,
      pausedScaleOut: false,
      forceActivation: false,
      allowDirectRoutes: false,
    });
    expect(rate({}).targets).toEqual([{ metric: "rate", value: 100, windowMs: 60_000, granularityMs: 1000 }]);
  });

  test("targetPendingRequests counts unless there is a metric", () => {
    const concurrency = { targetValue: 3 };
    expect(scaledObject({ targetPendingRequests: 7 }).targets[0]!.value).toBe(7);
    expect(scaledObject({ targetPendingRequests: 7, scalingMetric: { concurrency } }).targets[0]!.value).toBe(
      3,
    );
  });

  test("an InterceptorRoute takes its workload and bounds from annotations", () => {
    expect(route({}).workload).toBeUndefined();
    expect(
      route({
        "shardgate.dev/scale-target": " shop\n",
        "shardgate.dev/min-replicas": "1",
        "shardgate.dev/max-replicas": " 4 ",
        "shardgate.dev/scaledown-period": "90",
        "shardgate.dev/initial-cooldown-period": "1m30s",
      }),
    ).toMatchObject({ workload: deployment, min: 1, max: 4, scaledownMs: 90_000, initialCooldownMs: 90_000 });
    expect(route({ "shardgate.dev/scale-target": "StatefulSet/db" }).workload).toEqual({
      apiVersion: "apps/v1",
      kind: "StatefulSet",
      name: "db",
    });
    expect(route({ "shardgate.dev/scale-target": "fn.example.com/v1/Function/f" }).workload).toEqual({
      apiVersion: "fn.example.com/v1",
      kind: "Function",
      name: "f",
    });
  });

  test("a given count pauses, whatever the other annotation says", () => {
    expect(route({ "autoscaling.keda.sh/paused": " True" }).pause).toEqual({});
    expect(route({ "autoscaling.keda.sh/paused": "false" }).pause).toBeUndefined();
    expect(
      route({ "autoscaling.keda.sh/paused": "false", "autoscaling.keda.sh/paused-replicas": "0" }).pause,
    ).toEqual({ replicas: 0 });
  });

  test.each([
    ["spec.replicas.min", scaledObject({ replicas: { min: 3, max: 2 } })],
    ["spec.replicas.min", scaledObject({ replicas: { min: -1 } })],
    ["spec.replicas.max", scaledObject({ replicas: { max: 0 } })],
    ["spec.scaledownPeriod", scaledObject({ scaledownPeriod: -1 })],
    ["spec.targetPendingRequests", scaledObject({ targetPendingRequests: 0 })],
    ["spec.scalingMetric:", scaledObject({ scalingMetric: { concurrency: {}, requestRate: {} } })],
    ["requestRate.targetValue", rate({ targetValue: -5 })],
    ["requestRate.window", rate({ window: "0s" })],
    ["requestRate.window", rate({ window: "2h" })],
    ["requestRate.window", rate({ window: "soon" })],
    ["requestRate.granularity", rate({ granularity: "0s" })],
    ["requestRate.granularity", rate({ window: "10s", granularity: "1m" })],
    ["paused]", scaledObject({}, { "autoscaling.keda.sh/paused": "yes" })],
    ["paused-replicas]", scaledObject({}, { "autoscaling.keda.sh/paused-replicas": "-1" })],
  ])("a bad %s is named, and leaves a workload to wake", (field, scaling) => {
    expect(scaling.problem?.message).toContain(field);
    expect(scaling.workload).toEqual(deployment);
  });

  test.each([{ name: "../other" }, { name: "shop?x=1" }, { kind: "a/b" }, { apiVersion: "../v1" }])(
    "the workload %j cannot reach a request's path",
    (fields) => {
      const scaling = scaledObject({ scaleTargetRef: { name: "shop", service: "shop", ...fields } });
      expect(scaling.workload).toBeUndefined();
      expect(scaling.problem?.message).toContain("spec.scaleTargetRef");
    },
  );
});
