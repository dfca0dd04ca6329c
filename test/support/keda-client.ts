import { promisify } from "node:util";
import { type ClientReadableStream, credentials, makeGenericClientConstructor } from "@grpc/grpc-js";
import { externalScalerDefinition } from "../../services/scaler/keda/grpc.ts";
import type { Trigger } from "../../services/scaler/keda/service.ts";

/** A real gRPC client that calls a scaler as KEDA does. */
export function kedaClient(address: string) {
  const Client = makeGenericClientConstructor(externalScalerDefinition(), "ExternalScaler");
  const client = new Client(address, credentials.createInsecure(), { "grpc.enable_http_proxy": 0 });
  const call = (method: string, request: object): Promise<any> =>
    promisify(client[method]!.bind(client))(request);
  const streams: ClientReadableStream<unknown>[] = [];
  const listen = (method: string, trigger: Trigger) => {
    const stream: ClientReadableStream<unknown> = client[method]!(trigger);
    const heard = { stream, messages: [] as any[], code: undefined as number | undefined };
    stream.on("data", (message) => heard.messages.push(message));
    stream.on("status", ({ code }) => (heard.code = code));
    stream.on("error", () => {});
    streams.push(stream);
    return heard;
  };
  return {
    isActive: async (trigger: Trigger): Promise<boolean> => (await call("IsActive", trigger)).active,
    targets: async (trigger: Trigger) => (await call("GetMetricSpec", trigger)).quantities,
    metrics: async (trigger: Trigger, metric = "") =>
      (await call("GetMetrics", { trigger, metric })).quantities,
    streamIsActive: (trigger: Trigger) => listen("StreamIsActive", trigger),
    streamTargets: (trigger: Trigger) => listen("StreamMetricSpec", trigger),
    close() {
      for (const stream of streams) stream.cancel();
      client.close();
    },
  };
}
