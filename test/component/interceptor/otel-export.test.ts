import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { afterEach, describe, expect, jest, test } from "@jest/globals";
import { pino } from "pino";
import { logDiagnostics } from "../../../services/interceptor/telemetry/otel/diagnostics.ts";
import { issueCertificate } from "../../support/certificates.ts";
import { closedPort, httpApp, recordingApp } from "./support/apps.ts";
import { scratchDirectory } from "./support/certificates.ts";
import { send } from "./support/clients.ts";
import { stopClock } from "./support/clock.ts";
import { startExportingRig } from "./support/exporting-rig.ts";
import { cleanUp, onCleanup, until } from "./support/lifetime.ts";
import { grpcReceiver, httpReceiver, SPAN_KIND } from "./support/otlp-receiver.ts";

afterEach(cleanUp);

const PROTOCOLS = ["http/protobuf", "http/json", "grpc"];
const BOTH = { OTEL_TRACES_EXPORTER: "otlp", OTEL_METRICS_EXPORTER: "otlp" };

/** Serves one request and shuts down, long before any interval has passed. */
async function exportOneRequest(environment: Record<string, string>, values = {}) {
  const rig = await startExportingRig(environment, values);
  rig.app("app", [await recordingApp()]);
  await send(rig.port, "app.test");
  await rig.shutdown();
  return rig;
}

test("the variables of the add-on's e2e suite give the service, span and metrics that it looks for", async () => {
  const receiver = await httpReceiver();
  await exportOneRequest({
    OTEL_EXPORTER_OTLP_ENDPOINT: receiver.url,
    OTEL_EXPORTER_OTLP_METRICS_ENABLED: "true",
    OTEL_EXPORTER_OTLP_TRACES_ENABLED: "true",
    OTEL_EXPORTER_OTLP_TRACES_PROTOCOL: "http/protobuf",
    OTEL_METRIC_EXPORT_INTERVAL: "5000",
  });
  expect(new Set(receiver.requests.map(({ protocol, path }) => `${protocol} ${path}`))).toEqual(
    new Set(["http/protobuf /v1/traces", "http/protobuf /v1/metrics"]),
  );
  expect(receiver.spans.find(({ kind }) => kind === SPAN_KIND.client)).toMatchObject({
    resource: { "service.name": "keda-http-interceptor" },
    attributes: { "http.response.status_code": 200 },
  });
  expect(new Set(receiver.pushes.flat().map(({ name }) => name))).toEqual(
    new Set(["count", "duration", "concurrency"].map((name) => `interceptor.request.${name}`)),
  );
});

test.each(PROTOCOLS)("%s carries both signals, whatever the variables' case and spaces", async (protocol) => {
  const receiver = await (protocol === "grpc" ? grpcReceiver() : httpReceiver());
  const { exportLogs } = await exportOneRequest({
    OTEL_TRACES_EXPORTER: " OTLP ",
    OTEL_METRICS_EXPORTER: "prometheus, Otlp",
    OTEL_EXPORTER_OTLP_PROTOCOL: ` ${protocol.toUpperCase()}\n`,
    OTEL_EXPORTER_OTLP_ENDPOINT: ` ${receiver.url.toUpperCase()} `,
    OTEL_EXPORTER_OTLP_METRICS_ENDPOINT: " ",
    OTEL_EXPORTER_OTLP_COMPRESSION: "GZIP ",
    OTEL_EXPORTER_OTLP_HEADERS: "Authorization = Bearer%20s3cret== , x-signal=any",
    OTEL_EXPORTER_OTLP_TRACES_HEADERS: "x-signal=traces",
    OTEL_SERVICE_NAME: " edge ",
    OTEL_RESOURCE_ATTRIBUTES: "service.name=loses, team = a%2Cb",
  });

  const encoding = protocol === "grpc" ? {} : { "content-encoding": "gzip" };
  expect(receiver.requests.toSorted((a, b) => a.path.localeCompare(b.path))).toMatchObject(
    ["any", "traces"].map((signal) => ({
      protocol,
      headers: { authorization: "Bearer s3cret==", "x-signal": signal, ...encoding },
    })),
  );
  const resource = {
    "service.name": "edge",
    "service.instance.id": "proxies.interceptor-0",
    "k8s.namespace.name": "proxies",
    "k8s.pod.name": "interceptor-0",
    "shardgate.shard": "blue",
    team: "a,b",
  };
  expect(receiver.spans).toMatchObject([
    { name: "forward", resource, attributes: { "http.response.status_code": 200 } },
    { name: "GET", resource },
  ]);
  expect(receiver.pushes).toMatchObject([[1, 1, 0].map((value) => ({ value, resource }))]);
  expect(exportLogs).toMatchObject([{ traces: [protocol], metrics: [protocol] }]);
  expect(JSON.stringify(exportLogs)).not.toContain("s3cret");
});

test("each signal can have a protocol and an endpoint of its own", async () => {
  const [http, grpc] = [await httpReceiver(), await grpcReceiver()];
  await exportOneRequest({
    ...BOTH,
    OTEL_EXPORTER_OTLP_PROTOCOL: "grpc",
    OTEL_EXPORTER_OTLP_ENDPOINT: new URL(grpc.url).host,
    OTEL_EXPORTER_OTLP_INSECURE: "True",
    OTEL_EXPORTER_OTLP_METRICS_PROTOCOL: "http/json",
    OTEL_EXPORTER_OTLP_METRICS_ENDPOINT: `${http.url}/Own/metrics`,
  });
  expect(grpc).toMatchObject({ spans: [{}, {}], pushes: [] });
  expect(http.requests).toMatchObject([{ protocol: "http/json", path: "/Own/metrics" }]);
});

test("an endpoint in the values wins over the variables", async () => {
  const [named, other] = [await httpReceiver(), await httpReceiver()];
  await exportOneRequest(
    { ...BOTH, OTEL_EXPORTER_OTLP_ENDPOINT: other.url, OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: other.url },
    { tracing: { endpoint: `${named.url}/v1/traces` } },
  );
  expect([named, other]).toMatchObject([
    { requests: [{ path: "/v1/traces" }] },
    { requests: [{ path: "/v1/metrics" }] },
  ]);
});

test("a collector with a private CA that asks for a client certificate gets both signals", async () => {
  const directory = scratchDirectory();
  const ca = issueCertificate(directory);
  const { cert, key } = issueCertificate(directory, { ca, names: "IP:127.0.0.1" });
  const client = issueCertificate(directory, { ca, names: "DNS:interceptor" });
  const receiver = await httpReceiver({ cert, key, ca: ca.cert, requestCert: true });
  await exportOneRequest({
    ...BOTH,
    OTEL_EXPORTER_OTLP_ENDPOINT: receiver.url,
    OTEL_EXPORTER_OTLP_CERTIFICATE: `${ca.certFile} `,
    OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE: client.certFile,
    OTEL_EXPORTER_OTLP_CLIENT_KEY: client.keyFile,
  });
  expect(receiver.requests).toHaveLength(2);
});

test("the console exporters print both signals", async () => {
  const printed = jest.spyOn(console, "dir").mockImplementation(() => {});
  onCleanup(() => printed.mockRestore());
  await exportOneRequest({ OTEL_TRACES_EXPORTER: "console", OTEL_METRICS_EXPORTER: "console" });
  expect(printed.mock.calls.map(([item]: any) => item.name ?? item.descriptor.name)).toEqual(
    expect.arrayContaining(["forward", "GET", "interceptor.request.count"]),
  );
});

describe("a failing collector", () => {
  test.each(PROTOCOLS)("that does not answer %s holds up neither requests nor shutdown", async (protocol) => {
    const receiver = await (protocol === "grpc" ? grpcReceiver() : httpReceiver());
    const gate = Promise.withResolvers<void>();
    receiver.gate = gate.promise;
    const rig = await startExportingRig({
      ...BOTH,
      OTEL_BSP_SCHEDULE_DELAY: "0",
      OTEL_EXPORTER_OTLP_PROTOCOL: protocol,
      OTEL_EXPORTER_OTLP_ENDPOINT: receiver.url,
      OTEL_EXPORTER_OTLP_TIMEOUT: "3600000",
    });
    rig.app("app", [await recordingApp()]);
    await send(rig.port, "app.test");
    await until(() => receiver.spans.length === 2);
    expect((await send(rig.port, "app.test")).status).toBe(200);

    const deadline = new AbortController();
    const stopped = rig.shutdown(deadline.signal);
    await until(() => receiver.spans.length === 4 && receiver.pushes.length === 1);
    deadline.abort();
    await stopped;
    expect(rig.exportLogs.at(-1).msg).toContain("were not exported");

    // The abandoned exports have to end here, or their failure would appear in a later test's log.
    gate.resolve();
    await rig.exportsEnded();
  });

  test("that is down is named in the log", async () => {
    const { host, port } = await closedPort();
    stopClock();
    const { exportLogs, ...rig } = await startExportingRig({
      OTEL_TRACES_EXPORTER: "otlp",
      OTEL_EXPORTER_OTLP_ENDPOINT: `http://user:s3cret@${host}:${port}`,
      OTEL_EXPORTER_OTLP_TIMEOUT: "3600000",
      OTEL_BSP_EXPORT_TIMEOUT: "3600000",
    });
    await send(rig.port, "none.test");
    let stopped = false;
    void rig.shutdown().then(() => (stopped = true));
    // The exporter tries several times before it gives up.
    await until(() => {
      jest.advanceTimersByTime(500);
      return stopped;
    });
    expect(exportLogs).toContainEqual(
      expect.objectContaining({ detail: `connect ECONNREFUSED ${host}:${port}` }),
    );
    expect(JSON.stringify(exportLogs)).not.toContain("s3cret");
  });

  test("that refuses every export does not flood the log, nor get the token into it", async () => {
    let refused = 0;
    const collector = await httpApp((request, response) => {
      refused++;
      const reason = `bad token ${request.headers.authorization?.split(" ")[1]}`;
      request.resume().on("end", () => response.writeHead(401, reason).end(reason));
    });
    const rig = await startExportingRig({
      ...BOTH,
      OTEL_BSP_SCHEDULE_DELAY: "0",
      OTEL_METRIC_EXPORT_INTERVAL: "10",
      OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${collector.port}`,
      OTEL_EXPORTER_OTLP_HEADERS: "authorization=Bearer%20s3cret",
    });
    await send(rig.port, "none.test");
    await until(() => refused >= 20);
    await rig.shutdown();
    const logged = JSON.stringify(rig.exportLogs);
    expect(rig.exportLogs.length).toBeLessThanOrEqual(6);
    expect(logged).toContain("bad token [redacted]");
    expect(logged).not.toContain("s3cret");
  });

  test("is reported again each minute, in at most five lines", () => {
    const details: string[] = [];
    let now = 0;
    const log = pino({}, { write: (line) => void details.push(JSON.parse(line).detail) });
    const report = logDiagnostics(log, [], () => now);
    for (const problem of ["dropped 1", "dropped 20", "a", "b", "c", "d", "e"]) report(new Error(problem));
    now = 59_999;
    report(new Error("f"));
    now = 60_000;
    report(new Error("dropped 300"));
    expect(details).toEqual(["dropped 1", "a", "b", "c", "d", "dropped 300"]);
  });
});

describe("the interceptor loads", () => {
  async function loadedPackages(env: Record<string, string>): Promise<string[]> {
    const script = fileURLToPath(new URL("support/list-otel-packages.ts", import.meta.url));
    return JSON.parse((await promisify(execFile)(process.execPath, [script], { env })).stdout);
  }

  test("nothing of OpenTelemetry while it is off", async () => {
    expect(await loadedPackages({})).toEqual([]);
    expect(await loadedPackages({ ...BOTH, OTEL_SDK_DISABLED: "TRUE" })).toEqual([]);
  });

  // The metrics exporters for protobuf and gRPC extend the one for JSON.
  test.each([
    ["TRACES", "http/protobuf", ["exporter-trace-otlp-proto"]],
    ["TRACES", "http/json", ["exporter-trace-otlp-http"]],
    ["TRACES", "grpc", ["exporter-trace-otlp-grpc"]],
    ["METRICS", "http/protobuf", ["exporter-metrics-otlp-http", "exporter-metrics-otlp-proto"]],
    ["METRICS", "http/json", ["exporter-metrics-otlp-http"]],
    ["METRICS", "grpc", ["exporter-metrics-otlp-grpc", "exporter-metrics-otlp-http"]],
  ])("for %s over %s only %j", async (signal, protocol, exporters) => {
    const packages = await loadedPackages({
      [`OTEL_${signal}_EXPORTER`]: "otlp",
      OTEL_EXPORTER_OTLP_PROTOCOL: protocol,
    });
    expect(packages.filter((name) => /^(exporter|propagator)-/.test(name))).toEqual(exporters);
  });
});
