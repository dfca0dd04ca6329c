import { once } from "node:events";
import { Agent, get, type IncomingMessage } from "node:http";
import { json } from "node:stream/consumers";
import type { Key } from "../../../../shared/api/meta.ts";
import type { InterceptorPod } from "../../../../shared/protocol/interceptor-pods.ts";
import type { RouteReport } from "../../../../shared/protocol/route-report.ts";
import type { InterceptorAnswer } from "../reconciler.ts";

const TIMEOUT_MS = 2000;
const agent = new Agent({ keepAlive: true, timeout: 2 * TIMEOUT_MS });

/** Asks each interceptor's admin port what it knows of a route object. */
export function askInterceptors(pods: readonly InterceptorPod[], key: Key): Promise<InterceptorAnswer[]> {
  return Promise.all(
    pods.map(async (pod) => ({
      ready: pod.ready,
      report: await ask(pod, key).catch(() => "silent" as const),
    })),
  );
}

async function ask({ address, adminPort }: InterceptorPod, key: Key): Promise<InterceptorAnswer["report"]> {
  const request = get({
    host: address,
    port: adminPort,
    path: `/routes/${key}`,
    agent,
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  const [response] = (await once(request, "response")) as [IncomingMessage];
  request.on("error", () => undefined);
  if (response.statusCode === 200) return (await json(response)) as RouteReport;
  response.resume();
  return response.statusCode === 404 ? "unknown" : "silent";
}
