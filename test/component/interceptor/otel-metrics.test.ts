import { afterEach, expect, test } from "@jest/globals";
import { recordingApp } from "./support/apps.ts";
import { raw, send } from "./support/clients.ts";
import { startExportingRig } from "./support/exporting-rig.ts";
import { cleanUp, until } from "./support/lifetime.ts";
import { httpReceiver, TEMPORALITY } from "./support/otlp-receiver.ts";

afterEach(cleanUp);

const COUNT = "interceptor.request.count";
const DURATION = "interceptor.request.duration";
const CONCURRENCY = "interceptor.request.concurrency";
const OFTEN = { OTEL_METRIC_EXPORT_INTERVAL: "20" };

async function startPushingRig(environment = {}) {
  const receiver = await httpReceiver();
  const otlpMetrics = { enabled: true, endpoint: `${receiver.url}/v1/metrics` };
  return { ...(await startExportingRig(environment, { otlpMetrics })), receiver };
}

test("the pushed metrics have the add-on's names, types, units, attributes and buckets", async () => {
  const { receiver, ...rig } = await startPushingRig();
  rig.app("app", [await recordingApp()]);
  const cold = rig.app("cold", []);
  rig.app("unused", []);
  for (const method of ["GET", "GET", "PURGE"]) await send(rig.port, "app.test", { method });
  await send(rig.port, "unknown.test");
  raw(rig.port, "GET / HTTP/1.1\r\nHost: cold.test\r\n\r\n");
  await until(() => cold.load.held === 1);
  await rig.shutdown();

  const route = { route_name: "app", route_namespace: "shop" };
  const requests = [
    { value: 2, attributes: { code: 200, method: "GET", ...route } },
    { value: 1, attributes: { code: 200, method: "_OTHER", ...route } },
    { value: 1, attributes: { code: 404, method: "GET", route_name: "", route_namespace: "" } },
  ];
  const temporality = TEMPORALITY.cumulative;
  const bounds = [0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10];
  expect(receiver.points(COUNT)).toMatchObject(
    requests.map((series) => ({ ...series, type: "counter", unit: "", temporality })),
  );
  expect(receiver.points(DURATION)).toMatchObject(
    requests.map((series) => ({ ...series, type: "histogram", unit: "s", temporality, bounds })),
  );
  expect(receiver.points(CONCURRENCY)).toMatchObject([
    { type: "up-down counter", temporality, value: 0, attributes: route },
    { type: "up-down counter", temporality, value: 1, attributes: { route_name: "cold" } },
  ]);
  expect(receiver.points(DURATION)[0].sum).toBe(
    await rig.metric("interceptor_request_duration_seconds_sum", { method: "GET", ...route }),
  );
  expect(receiver.spans).toEqual([]);
});

test("a deleted route's series are no longer pushed, and start anew if it comes back", async () => {
  const { receiver, ...rig } = await startPushingRig(OFTEN);
  // An export that overruns the short interval can arrive after the next one.
  const newest = () => receiver.pushes.toSorted((a, b) => Number(b[0].time - a[0].time))[0] ?? [];
  const latest = () => newest().filter(({ attributes }) => attributes.route_name === "app");
  const app = await recordingApp();
  const { object } = rig.app("app", [app]);
  for (const host of ["unknown.test", "app.test", "app.test"]) await send(rig.port, host);
  await until(() => latest()[0]?.name === COUNT && latest()[0].value === 2);
  const [before] = latest();

  rig.server.router.removeRoute(object.key);
  await until(() => latest().length === 0);

  rig.app("app", [app]);
  await send(rig.port, "app.test");
  await until(() => latest()[0]?.name === COUNT);
  expect(latest()[0].value).toBe(1);
  expect(latest()[0].start).toBeGreaterThanOrEqual(before.time);
  const unrouted = receiver.points(COUNT).filter(({ attributes }) => attributes.code === 404);
  expect(new Set(unrouted.map(({ start }) => start)).size).toBe(1);
});

test("with delta temporality, each request is pushed once", async () => {
  const { receiver, ...rig } = await startPushingRig({
    ...OFTEN,
    OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE: " Delta",
  });
  const { stats } = rig.app("app", []);
  stats.countRequest("GET", 200, 0.001);
  stats.countRequest("GET", 200, 0.5);
  await until(() => receiver.points(COUNT).length > 0 && receiver.pushes.length >= 2);
  stats.countRequest("GET", 200, 20);
  await rig.shutdown();

  const temporality = TEMPORALITY.delta;
  expect(receiver.points(COUNT)).toMatchObject([2, 1].map((value) => ({ value, temporality })));
  const [first, second] = receiver.points(DURATION);
  expect(first.buckets.join("")).toBe("100000010000000");
  expect(second.buckets.join("")).toBe("000000000000001");
  expect(second.sum).toBeCloseTo(20);
  expect(second.start).toBeGreaterThanOrEqual(first.time);
  expect(receiver.points(CONCURRENCY)[0].temporality).toBe(TEMPORALITY.cumulative);
});

test("thousands of series all arrive, in batches", async () => {
  const { receiver, ...rig } = await startPushingRig();
  for (let i = 0; i < 2100; i++) rig.route(`app${i}`).stats.countRequest("GET", 200, 0.1);
  await rig.shutdown();
  expect(new Set(receiver.points(DURATION).map(({ attributes }) => attributes.route_name)).size).toBe(2100);
  expect(Math.max(...receiver.pushes.map(({ length }) => length))).toBe(1000);
});
