import { afterEach, describe, expect, test } from "@jest/globals";
import { httpApp, recordingApp, tcpApp } from "./support/apps.ts";
import { raw, send } from "./support/clients.ts";
import { startExportingRig } from "./support/exporting-rig.ts";
import { cleanUp, until } from "./support/lifetime.ts";
import { httpReceiver, SPAN_KIND } from "./support/otlp-receiver.ts";
import { startRig } from "./support/rig.ts";

afterEach(cleanUp);

const [traceId, parentId] = ["0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"];
const headers = {
  traceparent: `00-${traceId}-${parentId}-01`,
  tracestate: "vendor=1",
  baggage: "a=b c;x, d=e",
};

async function startTracedRig(environment = {}, values = {}) {
  const receiver = await httpReceiver();
  const rig = await startExportingRig(
    { OTEL_TRACES_EXPORTER: "otlp", OTEL_EXPORTER_OTLP_ENDPOINT: receiver.url, ...environment },
    values,
  );
  const exportedSpans = () => rig.shutdown().then(() => receiver.spans);
  return { ...rig, receiver, exportedSpans };
}

test("a trace joins the client's, has a span for the hold, and is the app's parent", async () => {
  const receiver = await httpReceiver();
  const tracing = { enabled: true, endpoint: `${receiver.url}/v1/traces`, samplePercent: 0 };
  const rig = await startExportingRig({}, { tracing });
  const { load } = rig.app("app", []);
  const answer = send(rig.port, "app.test", { headers });
  await until(() => load.held === 1);
  const app = await recordingApp();
  rig.pods("app", [app]);
  await answer;
  await send(rig.port, "app.test");
  await rig.shutdown();

  const [, forward, server] = receiver.spans;
  expect(receiver.spans).toMatchObject([
    { name: "hold", kind: SPAN_KIND.internal, traceId, parentSpanId: server.spanId },
    { name: "forward", kind: SPAN_KIND.client, traceId, parentSpanId: server.spanId },
    { name: "GET", kind: SPAN_KIND.server, traceId, parentSpanId: parentId },
  ]);
  expect(server.resource["service.name"]).toBe("shardgate-interceptor");
  expect(app.seen[0]?.headers).toMatchObject({
    ...headers,
    traceparent: `00-${traceId}-${forward.spanId}-01`,
  });
  expect(app.seen[1]?.headers.traceparent).toMatch(/-00$/);
});

test("with tracing off, the client's context passes untouched", async () => {
  const rig = await startRig();
  const app = await recordingApp();
  rig.app("app", [app]);
  await send(rig.port, "app.test", { headers });
  expect(app.seen[0]?.headers).toMatchObject(headers);
});

describe("span attributes", () => {
  test("follow the HTTP conventions, and hold neither query nor credentials", async () => {
    const rig = await startTracedRig();
    const app = await recordingApp();
    rig.app("app", [app]);
    await send(rig.port, "app.test:8080", {
      path: "/cart?token=secret",
      headers: { authorization: "secret", cookie: "secret", "user-agent": "shopper/1" },
    });

    const [client, server] = await rig.exportedSpans();
    expect(client.attributes).toEqual({
      "http.request.method": "GET",
      "http.response.status_code": 200,
      "server.address": "127.0.0.1",
      "server.port": app.port,
      "url.full": `http://127.0.0.1:${app.port}/cart`,
    });
    expect(server.attributes).toEqual({
      "http.request.method": "GET",
      "http.response.status_code": 200,
      "network.peer.address": "127.0.0.1",
      "network.protocol.version": "1.1",
      "server.address": "app.test",
      "server.port": 8080,
      "shardgate.route": "InterceptorRoute/shop/app",
      "url.path": "/cart",
      "url.scheme": "http",
      "user_agent.original": "shopper/1",
    });
  });

  test.each([
    { status: 302, client: undefined, server: undefined },
    { status: 404, client: "404", server: undefined },
    { status: 503, client: "503", server: "503" },
  ])("mark an answer of $status as the conventions say", async ({ status, client, server }) => {
    const rig = await startTracedRig();
    rig.app("app", [await httpApp((_, response) => response.writeHead(status).end())]);
    await send(rig.port, "app.test");
    const spans = await rig.exportedSpans();
    expect(spans.map(({ failed, attributes }) => [failed, attributes["error.type"]])).toEqual(
      [client, server].map((type) => [type !== undefined, type]),
    );
  });

  test("say why an attempt failed, and number the next", async () => {
    const rig = await startTracedRig();
    let attempts = 0;
    const app = await tcpApp((socket) =>
      attempts++ === 0 ? socket.destroy() : socket.end("HTTP/1.1 204 No Content\r\n\r\n"),
    );
    rig.app("app", [app]);
    await send(rig.port, "app.test");
    const [first, second] = (await rig.exportedSpans()).filter(({ kind }) => kind === SPAN_KIND.client);
    expect([first, second]).toMatchObject([
      { failed: true, attributes: { "error.type": "reset" } },
      { failed: false, attributes: { "http.request.resend_count": 1, "http.response.status_code": 204 } },
    ]);
  });

  test("give an attempt that timed out an error, and not the status of the interceptor's own answer", async () => {
    const rig = await startTracedRig({}, { timeouts: { responseHeader: "1ms" } });
    rig.app("app", [await tcpApp(() => {})]);
    await send(rig.port, "app.test");
    const [client, server] = await rig.exportedSpans();
    expect(client).toMatchObject({ failed: true, attributes: { "error.type": "response_header_timeout" } });
    expect(client.attributes["http.response.status_code"]).toBeUndefined();
    expect(server).toMatchObject({ failed: true, attributes: { "http.response.status_code": 504 } });
  });

  test("stay small and keep to known methods, whatever the client sends", async () => {
    const rig = await startTracedRig();
    const long = "x".repeat(50_000);
    await raw(rig.port, `PURGE /${long} HTTP/1.0\r\nHost: [::1]\r\nUser-Agent: ${long}\r\n\r\n`).closed;
    const [server] = await rig.exportedSpans();
    expect(server.name).toBe("HTTP");
    expect(server.attributes).toMatchObject({
      "http.request.method": "_OTHER",
      "http.request.method_original": "PURGE",
      "server.address": "::1",
      "server.port": 80,
      "url.path": `/${long.slice(0, 1023)}`,
      "user_agent.original": long.slice(0, 1024),
    });
  });

  test("obey the limit on their length", async () => {
    const rig = await startTracedRig({ OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT: "4" });
    await send(rig.port, "app.test", { path: "/catalogue" });
    expect((await rig.exportedSpans())[0].attributes["url.path"]).toBe("/cat");
  });
});

test.each([
  { sampler: "", argument: "", sampled: ["/new", "/sampled"] },
  { sampler: " Always_On ", argument: "", sampled: ["/new", "/sampled", "/unsampled"] },
  { sampler: "always_off", argument: "", sampled: [] },
  { sampler: "parentbased_always_off", argument: "", sampled: ["/sampled"] },
  { sampler: "traceidratio", argument: "0", sampled: [] },
  { sampler: "traceidratio", argument: "", sampled: ["/new", "/sampled", "/unsampled"] },
  { sampler: "parentbased_traceidratio", argument: " 0.0", sampled: ["/sampled"] },
])("the sampler '$sampler' with '$argument' keeps $sampled", async ({ sampler, argument, sampled }) => {
  const rig = await startTracedRig({ OTEL_TRACES_SAMPLER: sampler, OTEL_TRACES_SAMPLER_ARG: argument });
  await send(rig.port, "none.test", { path: "/new" });
  await send(rig.port, "none.test", { path: "/sampled", headers });
  await send(rig.port, "none.test", {
    path: "/unsampled",
    headers: { traceparent: `00-${traceId}-${parentId}-00` },
  });
  expect((await rig.exportedSpans()).map(({ attributes }) => attributes["url.path"])).toEqual(sampled);
});

describe("OTEL_PROPAGATORS", () => {
  async function forwardWith(propagators: string, sent: Record<string, string>) {
    const rig = await startTracedRig({ OTEL_PROPAGATORS: propagators });
    const app = await recordingApp();
    rig.app("app", [app]);
    await send(rig.port, "app.test", { headers: sent });
    const [client, server] = await rig.exportedSpans();
    return { received: app.seen[0]?.headers, client, server };
  }

  test("b3 is read, and written in each format that is listed", async () => {
    const { received, client, server } = await forwardWith("B3, tracecontext", {
      b3: `${traceId}-${parentId}-1`,
    });
    expect(server).toMatchObject({ traceId, parentSpanId: parentId });
    expect(received).toMatchObject({
      b3: `${traceId}-${client.spanId}-1`,
      traceparent: `00-${traceId}-${client.spanId}-01`,
    });
  });

  test("b3multi replaces the client's fields", async () => {
    const sent = { "X-B3-TraceId": traceId, "X-B3-SpanId": parentId, "X-B3-Sampled": "1" };
    const { received, client } = await forwardWith("b3multi", sent);
    expect(received).toMatchObject({ "x-b3-traceid": traceId, "x-b3-spanid": client.spanId });
    expect(received).not.toHaveProperty("traceparent");
  });

  test("none starts a new trace, and leaves the client's fields alone", async () => {
    const { received, server } = await forwardWith("none", headers);
    expect(server.traceId).not.toBe(traceId);
    expect(received).toMatchObject(headers);
  });
});

test("a full batch is exported without waiting for the delay", async () => {
  const rig = await startTracedRig({
    OTEL_BSP_MAX_EXPORT_BATCH_SIZE: "2",
    OTEL_BSP_SCHEDULE_DELAY: "3600000",
  });
  for (let i = 0; i < 3; i++) await send(rig.port, "none.test");
  await until(() => rig.receiver.requests.length > 0);
  expect(rig.receiver.spans).toHaveLength(2);
});
