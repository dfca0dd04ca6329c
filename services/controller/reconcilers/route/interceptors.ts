import { Agent } from "node:http";
import type { Key } from "../../../../shared/api/meta.ts";
import { getFromAdmin } from "../../../../shared/protocol/admin-client.ts";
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

async function ask(pod: InterceptorPod, key: Key): Promise<InterceptorAnswer["report"]> {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const { status, body } = await getFromAdmin(pod, { path: `/routes/${key}`, agent, signal });
  if (status === 200) return body as RouteReport;
  return status === 404 ? "unknown" : "silent";
}
