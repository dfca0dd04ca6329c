import { once } from "node:events";
import { get } from "node:http";
import type { LoadReporter } from "../../../../services/interceptor/stats/load-reporter.ts";
import { LoadDecoder, type LoadMessage } from "../../../../shared/protocol/load-stream.ts";
import { httpApp } from "./apps.ts";
import { until } from "./lifetime.ts";

/** Reads a rig's load stream as a scaler does, and resolves once the snapshot has come. */
export async function readLoad({ loadReporter }: { loadReporter: LoadReporter }) {
  const { host, port } = await httpApp((_request, response) => loadReporter.serve(response));
  const [response] = await once(get({ host, port, agent: false }), "response");
  const decoder = new LoadDecoder();
  const stream = { text: "", messages: [] as (LoadMessage & Record<string, any>)[] };
  response.setEncoding("utf8").on("error", () => {});
  response.on("data", (chunk: string) => {
    stream.text += chunk;
    stream.messages.push(...decoder.decode(chunk));
  });
  await until(() => stream.messages.some(({ type }) => type === "tick"));
  return stream;
}
