import { once } from "node:events";
import { get, type IncomingMessage, type RequestOptions } from "node:http";
import { json } from "node:stream/consumers";
import type { InterceptorPod } from "./interceptor-pods.ts";

/** Reads JSON from an interceptor's admin port. Only an answer with status 200 has a body. */
export async function getFromAdmin(
  { address, adminPort }: InterceptorPod,
  options: Pick<RequestOptions, "path" | "agent" | "signal">,
): Promise<{ status: number | undefined; body?: unknown }> {
  const request = get({ host: address, port: adminPort, ...options });
  const [response] = (await once(request, "response")) as [IncomingMessage];
  request.on("error", () => undefined);
  if (response.statusCode === 200) return { status: 200, body: await json(response) };
  response.resume();
  return { status: response.statusCode };
}
