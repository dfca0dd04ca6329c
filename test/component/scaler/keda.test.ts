import { once } from "node:events";
import { status } from "@grpc/grpc-js";
import { afterEach, beforeEach, describe, expect, jest, test } from "@jest/globals";
import { isActive, metricValue, type Subject } from "../../../services/scaler/keda/answers.ts";
import { externalScalerDefinition, serveKeda } from "../../../services/scaler/keda/server.ts";
import { KedaService } from "../../../services/scaler/keda/service.ts";
import { WakeStream } from "../../../services/scaler/keda/wake-stream.ts";
import { parseRoute } from "../../../shared/api/parse-route.ts";
import type { RouteObject } from "../../../shared/api/route-object.ts";
import { kedaClient } from "../../support/keda-client.ts";

const metadata = { namespace: "store", name: "shop" };
const scaled = (targetPendingRequests: number) =>
  parseRoute({
    kind: "HTTPScaledObject",
    metadata,
    spec: { scaleTargetRef: { name: "shop", service: "shop", port: 80 }, targetPendingRequests },
  }).route!;
const routed = parseRoute({
  kind: "InterceptorRoute",
  metadata,
  spec: {
    target: { service: "shop", port: 80 },
    scalingMetric: { concurrency: { targetValue: 5 }, requestRate: { targetValue: 20 } },
  },
}).route!;

const NOW = 1_000_000;
const subject = (fields: Partial<Subject> = {}): Subject => ({
  now: NOW,
  route: scaled(10),
  open: 0,
  held: 0,
  lastActiveAt: -Infinity,
  completeSince: 0,
  hasPods: true,
  replicas: 4,
  scaledObject: {
    metadata,
    spec: { pollingInterval: 15, cooldownPeriod: 120 },
    status: { lastActiveTime: "set" },
  },
  ...fields,
});

describe("answers to KEDA", () => {
  test("a short request counts until the next poll has seen it, and not for a second cooldown", () => {
    expect(isActive(subject({ lastActiveAt: NOW - 16_000 }))).toBe(true);
    expect(isActive(subject({ lastActiveAt: NOW - 21_000 }))).toBe(false);
  });

  test("missing data keeps a running app running, and wakes no sleeping one", () => {
    expect(isActive(subject({ completeSince: Infinity }))).toBe(true);
    expect(isActive(subject({ completeSince: Infinity, hasPods: false }))).toBe(false);
  });

  test("a ScaledObject that takes over an app does not cut its cooldown short", () => {
    const scaledObject = { metadata, spec: { pollingInterval: 15, cooldownPeriod: 120 } };
    expect(isActive(subject({ scaledObject, lastActiveAt: NOW - 100_000 }))).toBe(true);
    expect(isActive(subject({ scaledObject, lastActiveAt: NOW - 121_000 }))).toBe(false);
  });

  test.each([
    [6.02, 6, 6],
    [6.02, 7, 7],
    [6.5, 0, 6.5],
    [0.05, 0, 0.05],
  ])("an average of %d with %d open, at a target of 2, is reported as %d", (load, open, reported) => {
    const demand = { target: { metric: "concurrency", value: 2 } as const, stable: load, panic: load };
    expect(metricValue(subject({ open }), demand, 60_000)).toBe(reported);
  });

  test("until a window is complete, the metric holds the HPA at its count", () => {
    const demand = { target: { metric: "concurrency", value: 10 } as const, stable: 3, panic: 3 };
    expect(metricValue(subject({ completeSince: NOW - 59_000 }), demand, 60_000)).toBe(40);
    expect(metricValue(subject({ completeSince: NOW - 60_000 }), demand, 60_000)).toBe(3);
  });
});

describe("pushing to KEDA", () => {
  beforeEach(() => void jest.useFakeTimers({ now: NOW }));
  afterEach(() => void jest.useRealTimers());

  function pushTimes(seconds: number, loadAt: (second: number) => { held: number } | undefined) {
    const times: number[] = [];
    let state = {};
    const stream = new WakeStream(
      () => subject({ ...state, now: Date.now() }),
      () => times.push((Date.now() - NOW) / 1000),
    );
    for (let second = 0; second < seconds; second++) {
      const load = loadAt(second);
      if (load) state = { ...load, lastActiveAt: Date.now() };
      stream.update();
      jest.advanceTimersByTime(1000);
    }
    return times;
  }

  test("happens when an app turns active, and never because it stays so", () => {
    expect(pushTimes(400, (s) => (s < 200 || s === 300 ? { held: 0 } : undefined))).toEqual([0, 300]);
  });

  test("is repeated, with back-off, only while requests are held", () => {
    expect(pushTimes(100, (s) => ({ held: s < 30 ? 1 : 0 }))).toEqual([
      0, 0.25, 0.75, 1.75, 3.75, 7.75, 15.75, 23.75,
    ]);
  });
});

describe("the external-scaler service", () => {
  const trigger = (fields: Record<string, string>) => ({ ...metadata, metadata: fields });
  let routes: RouteObject[];
  let load: Partial<Subject>;
  let service: KedaService;
  let stop: AbortController;
  let keda: ReturnType<typeof kedaClient>;

  beforeEach(async () => {
    [routes, load, stop] = [[scaled(10), routed], {}, new AbortController()];
    const find = (key: string) => {
      const route = routes.find((candidate) => candidate.key === key);
      const demands = () => route!.scaling.targets.map((target) => ({ target, stable: 7.25, panic: 2.5 }));
      return route && { ...subject({ route, ...load }), demands };
    };
    service = new KedaService(
      { subject: find, totalOpen: () => 42 },
      { stableWindow: 60_000, panicWindow: 6000 },
    );
    keda = kedaClient(`127.0.0.1:${await serveKeda(service, "127.0.0.1:0", stop.signal)}`);
  });

  afterEach(() => {
    keda.close();
    stop.abort();
  });

  test("keeps KEDA's field numbers on the wire", () => {
    const { GetMetrics } = externalScalerDefinition();
    const query = GetMetrics!.requestSerialize({
      trigger: { name: "a", namespace: "b", metadata: { k: "v" } },
      metric: "m",
    });
    const answer = GetMetrics!.responseSerialize({ quantities: [{ metric: "m", whole: 2, exact: 1.5 }] });
    expect(GetMetrics!.path).toBe("/externalscaler.ExternalScaler/GetMetrics");
    expect(query.toString("hex")).toBe("0a0e0a01611201621a060a016b12017612016d");
    expect(answer.toString("hex")).toBe("0a0e0a016d100219000000000000f83f");
  });

  test("uses the add-on's metric names, and fills both number fields", async () => {
    const route = trigger({ interceptorRoute: "shop" });
    expect(await keda.targets(trigger({ httpScaledObject: "shop" }))).toEqual([
      { metric: "http-store_002Fshop", whole: 10, exact: 10 },
    ]);
    expect(await keda.targets(route)).toMatchObject([
      { metric: "http_shop_concurrency", whole: 5 },
      { metric: "http_shop_rate", whole: 20 },
    ]);
    expect(await keda.metrics(route, "http_shop_rate")).toEqual([
      { metric: "http_shop_rate", whole: 8, exact: 7.25 },
    ]);
  });

  test("scales the interceptors on the shard's pending requests, never to zero", async () => {
    const interceptors = trigger({ interceptorTargetPendingRequests: "200" });
    expect(await keda.targets(interceptors)).toMatchObject([{ whole: 200 }]);
    expect(await keda.metrics(interceptors)).toMatchObject([{ whole: 42 }]);
    expect(await keda.isActive(interceptors)).toBe(true);
  });

  test.each([
    [{}, status.INVALID_ARGUMENT, /set one of/],
    [{ interceptorTargetPendingRequests: "many" }, status.INVALID_ARGUMENT, /whole number/],
    [{ httpScaledObject: "cart" }, status.NOT_FOUND, /does not serve HTTPScaledObject\/store\/cart/],
  ])("refuses the trigger %j", async (fields, code, details) => {
    await expect(keda.targets(trigger(fields))).rejects.toMatchObject({
      code,
      details: expect.stringMatching(details),
    });
  });

  test("streams targets as they change", async () => {
    const { stream, messages } = keda.streamTargets(trigger({ httpScaledObject: "shop" }));
    await once(stream, "data");
    service.notify(routes[0]!.key);
    routes = [scaled(3)];
    service.notify(routes[0]!.key);
    await once(stream, "data");
    expect(messages.map(({ quantities }) => quantities[0].whole)).toEqual([10, 3]);
  });

  test("wakes an app that arrives after its stream, and ends the stream cleanly", async () => {
    routes = [];
    const heard = keda.streamIsActive(trigger({ interceptorRoute: "shop" }));
    await keda.isActive(trigger({ interceptorTargetPendingRequests: "1" }));
    [routes, load] = [[routed], { lastActiveAt: NOW }];
    service.notify(routed.key);
    await once(heard.stream, "data");
    stop.abort();
    await once(heard.stream, "status");
    expect(heard).toMatchObject({ messages: [{ active: true }], code: status.OK });
  });

  test("frees a stream that KEDA cancels", async () => {
    const { stream } = keda.streamTargets(trigger({ httpScaledObject: "shop" }));
    await once(stream, "data");
    expect(service.openStreams).toBe(1);
    stream.cancel();
    while (service.openStreams > 0) await keda.targets(trigger({ httpScaledObject: "shop" }));
  });
});
