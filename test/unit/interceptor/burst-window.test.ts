import { expect, test } from "@jest/globals";
import { windowOf } from "../../../services/interceptor/control/burst-window.ts";
import { parseScaling } from "../../../shared/api/scaling.ts";

function window(facts: object = {}, spec: object = {}, annotations: object = {}) {
  const scaling = parseScaling({
    kind: "HTTPScaledObject",
    metadata: { name: "app", annotations },
    spec: { scaleTargetRef: { name: "app" }, replicas: { max: 5 }, ...spec },
  } as any);
  const burst = { peak: 900, ready: 1, starting: 4, interceptors: 1, elapsedMs: 0, periodMs: 30_000 };
  return windowOf({ scaling, ...burst, ...facts });
}

test("a pod gets its share of the burst, which grows to all of it over the period", () => {
  const at = (elapsedMs: number) => window({ elapsedMs });
  expect([at(0), at(15_000), at(29_999), at(30_000)]).toEqual([180, 403, 900, Infinity]);
});

test("a pod always gets its concurrency target, divided among the interceptors", () => {
  expect(window({ peak: 1 })).toBe(100);
  expect(window({ peak: 60, interceptors: 3 })).toBe(34);
  expect(window({ peak: 1, interceptors: 3 }, { targetPendingRequests: 1 })).toBe(1);
});

test("pods that the load calls for are expected for five seconds, even before they are listed", () => {
  expect(window({ starting: 0 })).toBe(180);
  expect(window({ starting: 0, elapsedMs: 5000 })).toBe(Infinity);
});

test.each([
  ["all pods are ready", { ready: 5, starting: 0 }, {}, {}],
  ["the app has one replica at most", { starting: 0 }, { replicas: { max: 1 } }, {}],
  ["one pod is meant to take the load", { starting: 0, peak: 100 }, {}, {}],
  ["the app may not scale out", { starting: 0 }, {}, { "autoscaling.keda.sh/paused-scale-out": "true" }],
])("nothing is kept back if %s", (_why, facts, spec, annotations) => {
  expect(window(facts, spec, annotations)).toBe(Infinity);
});
