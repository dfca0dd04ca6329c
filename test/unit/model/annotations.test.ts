import { expect, test } from "@jest/globals";
import { findIgnoredAnnotation } from "../../../shared/api/annotations.ts";

const check = (name: string, value = "true", kind = "InterceptorRoute") =>
  findIgnoredAnnotation({ kind, metadata: { name: "shop", annotations: { [name]: value } } } as any, [
    "shardgate.dev/track",
  ])?.message;

test.each([
  ["shardgate.dev/min-replica", "shardgate.dev/min-replicas"],
  ["shardgate.dev/scaleTarget", "shardgate.dev/scale-target"],
  ["shardgate.dev/paused", "autoscaling.keda.sh/paused"],
  ["shardgate.io/max-replicas", "shardgate.dev/max-replicas"],
  ["autoscaling.keda.sh/pause", "autoscaling.keda.sh/paused"],
])("%s is taken for %s", (name, nearest) => {
  expect(check(name)?.split("The nearest valid annotation is ")[1]).toBe(nearest);
});

test("a setting without effect says what to write instead", () => {
  expect(check("shardgate.dev/min-replicas", "1", "HTTPScaledObject")).toContain("set spec.replicas.min");
  expect(check("shardgate.dev/skip-httproute", "yes")).toContain('write "true" or "false"');
});

test.each([
  "shardgate.dev/skip-httproute",
  "shardgate.dev/split-ready",
  "shardgate.dev/track",
  "internal.shardgate.dev/later",
  "example.com/paused",
])("%s is no mistake", (name) => expect(check(name, " True ")).toBeUndefined());

test("a limit per pod is reported where requests go straight to the pods", () => {
  const withFront = (front: string) => {
    const annotations = {
      "shardgate.dev/max-concurrency-per-pod": "1",
      "shardgate.dev/front-service": front,
    };
    const resource = {
      kind: "InterceptorRoute",
      metadata: { annotations },
      spec: { target: { service: "shop" } },
    };
    return findIgnoredAnnotation(resource as any, [])?.message;
  };
  expect(withFront("shop")).toContain("name a Service without a selector");
  expect(withFront("shop-front")).toBeUndefined();
});
