import { once } from "node:events";
import { status } from "@grpc/grpc-js";
import { afterEach, beforeEach, describe, expect, test } from "@jest/globals";
import type { TriggerSnapshot } from "../../../services/scaler/keda/answers.ts";
import { externalScalerDefinition } from "../../../services/scaler/keda/grpc.ts";
import { serveKeda } from "../../../services/scaler/keda/server.ts";
import { KedaService } from "../../../services/scaler/keda/service.ts";
import { parseRoute } from "../../../shared/api/parse-route.ts";
import type { RouteObject } from "../../../shared/api/route-object.ts";
import { kedaClient } from "../../support/keda-client.ts";
import { metadata, NOW, scaled, snapshot } from "../../support/keda-snapshots.ts";

const routed = parseRoute({
  kind: "InterceptorRoute",
  metadata,
  spec: {
    target: { service: "shop", port: 80 },
    scalingMetric: { concurrency: { targetValue: 5 }, requestRate: { targetValue: 20 } },
  },
}).route!;

describe("the external-scaler service", () => {
  const trigger = (fields: Record<string, string>) => ({ ...metadata, metadata: fields });
  let routes: RouteObject[];
  let load: Partial<TriggerSnapshot>;
  let service: KedaService;
  let stop: AbortController;
  let keda: ReturnType<typeof kedaClient>;

  beforeEach(async () => {
    [routes, load, stop] = [[scaled(10), routed], {}, new AbortController()];
    const find = (key: string) => {
      const route = routes.find((candidate) => candidate.key === key);
      const loads = () => route!.scaling.targets.map((target) => ({ target, stable: 7.25, panic: 2.5 }));
      return route && { ...snapshot({ route, ...load }), loads };
    };
    service = new KedaService(
      { snapshot: find, totalOpen: () => 42 },
      { stableWindow: 60_000, panicWindow: 6000 },
    );
    keda = kedaClient(`127.0.0.1:${await serveKeda(service, { host: "127.0.0.1", port: 0 }, stop.signal)}`);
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
