/** OTLP receivers on loopback ports, which decode what arrives into one form for all three protocols. */
import type { IncomingMessage, ServerResponse } from "node:http";
import { createServer as createTlsServer, type ServerOptions } from "node:https";
import { buffer } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { gunzipSync } from "node:zlib";
import { Server, ServerCredentials } from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";
import { httpApp, listen } from "./apps.ts";
import { onCleanup } from "./lifetime.ts";

export const SPAN_KIND = { internal: 1, server: 2, client: 3 };
export const TEMPORALITY = { delta: 1, cumulative: 2 };

const proto: any = loadSync(fileURLToPath(new URL("otlp.proto", import.meta.url)), { longs: String });
const METHODS = { trace: proto.TraceService.Export, metrics: proto.MetricsService.Export };

export class Receiver {
  url = "";
  /** Answers wait for this. */
  gate: Promise<void> = Promise.resolve();
  readonly requests: { protocol: string; path: string; headers: any }[] = [];
  readonly spans: any[] = [];
  /** The data points of each request, with their metric's name, unit and type. */
  readonly pushes: any[][] = [];

  /** The data points of this name, from all requests. */
  points(name: string) {
    return this.pushes.flat().filter((point) => point.name === name);
  }

  record(request: Receiver["requests"][number], { resourceSpans = [], resourceMetrics = [] }: any) {
    this.requests.push(request);
    for (const { resource, scopeSpans } of resourceSpans) {
      for (const span of scopeSpans.flatMap((scope: any) => scope.spans)) {
        this.spans.push({
          ...span,
          traceId: hex(span.traceId),
          spanId: hex(span.spanId),
          parentSpanId: hex(span.parentSpanId),
          failed: span.status?.code === 2,
          attributes: attributesOf(span),
          resource: attributesOf(resource),
        });
      }
    }
    for (const { resource, scopeMetrics } of resourceMetrics) {
      const metrics = scopeMetrics.flatMap((scope: any) => scope.metrics);
      this.pushes.push(metrics.flatMap((metric: any) => pointsOf(metric, attributesOf(resource))));
    }
  }
}

/** Takes protobuf and JSON, as a collector's HTTP port does. */
export async function httpReceiver(tls?: ServerOptions) {
  const receiver = new Receiver();
  const handle = async (request: IncomingMessage, response: ServerResponse) => {
    const { url: path = "", headers } = request;
    const sent = await buffer(request).catch(() => undefined);
    if (sent === undefined) return;
    const body = headers["content-encoding"] === "gzip" ? gunzipSync(sent) : sent;
    if (headers["content-type"] === "application/json") {
      receiver.record({ protocol: "http/json", path, headers }, JSON.parse(body.toString()));
      await receiver.gate;
      response.end("{}");
    } else {
      const method = path.endsWith("metrics") ? METHODS.metrics : METHODS.trace;
      receiver.record({ protocol: "http/protobuf", path, headers }, method.requestDeserialize(body));
      await receiver.gate;
      response.end();
    }
  };
  const { port } = await (tls
    ? listen(createTlsServer(tls, (request, response) => void handle(request, response)))
    : httpApp(handle));
  receiver.url = `${tls ? "https" : "http"}://127.0.0.1:${port}`;
  return receiver;
}

export async function grpcReceiver() {
  const receiver = new Receiver();
  const server = new Server();
  for (const [signal, service] of [
    ["trace", "TraceService"],
    ["metrics", "MetricsService"],
  ] as const) {
    const path = `/opentelemetry.proto.collector.${signal}.v1.${service}/Export`;
    const handle = ({ request, metadata }: any, respond: any) => {
      receiver.record({ protocol: "grpc", path, headers: metadata.getMap() }, request);
      void receiver.gate.then(() => respond(null, {}));
    };
    server.addService({ Export: { ...METHODS[signal], path } }, { Export: handle });
  }
  const port = await promisify(server.bindAsync.bind(server))(
    "127.0.0.1:0",
    ServerCredentials.createInsecure(),
  );
  onCleanup(() => server.forceShutdown());
  receiver.url = `http://127.0.0.1:${port}`;
  return receiver;
}

function pointsOf({ name, unit = "", sum, histogram }: any, resource: object) {
  const { dataPoints, aggregationTemporality: temporality, isMonotonic } = sum ?? histogram;
  const type = histogram ? "histogram" : isMonotonic ? "counter" : "up-down counter";
  return dataPoints.map((point: any) => ({
    name,
    unit,
    type,
    temporality,
    resource,
    attributes: attributesOf(point),
    start: BigInt(point.startTimeUnixNano),
    time: BigInt(point.timeUnixNano),
    value: Number(point.asInt ?? point.count),
    sum: point.sum,
    bounds: point.explicitBounds,
    buckets: point.bucketCounts?.map(Number),
  }));
}

function attributesOf({ attributes = [] }: any) {
  return Object.fromEntries(
    attributes.map(({ key, value }: any) => [
      key,
      value.intValue === undefined ? Object.values(value)[0] : Number(value.intValue),
    ]),
  );
}

/** JSON has ids in hex already. */
function hex(id: string | Uint8Array = "") {
  return typeof id === "string" ? id : Buffer.from(id).toString("hex");
}
