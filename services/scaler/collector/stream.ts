import { once } from "node:events";
import { get, type IncomingMessage } from "node:http";
import {
  LOAD_PATH,
  LoadDecoder,
  type LoadMessage,
  LoadStreamError,
} from "../../../shared/protocol/load-stream.ts";
import type { InterceptorPod } from "../../../shared/protocol/interceptor-pods.ts";
import { SILENCE_MS } from "./metric-collector.ts";

/** The interceptor is connected but sends nothing, so its requests may still be open. */
export class SilenceError extends Error {
  constructor() {
    super(`silent for ${SILENCE_MS / 1000} s`);
  }
}

/** Reads one connection to a shard's interceptor. */
export async function* readLoadStream(pod: InterceptorPod, signal: AbortSignal): AsyncGenerator<LoadMessage> {
  const decoder = new LoadDecoder();
  for await (const chunk of getChunks(pod, LOAD_PATH, signal)) yield* decoder.decode(chunk);
}

/** Yields the body of a GET on an interceptor's admin port, as it arrives. */
export async function* getChunks(
  { address: host, adminPort: port }: InterceptorPod,
  path: string,
  signal: AbortSignal,
): AsyncGenerator<string> {
  let response: IncomingMessage | undefined;
  const request = get({ host, port, path, agent: false, timeout: SILENCE_MS, signal });
  // The timeout also fires if this process was the one that stalled, which keeps a backlog from being read as a burst.
  request.on("timeout", () => (response ?? request).destroy(new SilenceError()));
  // Once there is a response, the same error reaches the loop below.
  request.on("error", () => {});
  try {
    [response] = (await once(request, "response")) as [IncomingMessage];
    if (response.statusCode !== 200) throw new LoadStreamError(`GET ${path} gave ${response.statusCode}`);
    yield* response.setEncoding("utf8");
  } finally {
    request.destroy();
  }
}
