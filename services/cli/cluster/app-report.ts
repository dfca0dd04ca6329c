import type { Key } from "../../../shared/api/meta.ts";
import { pathOf } from "../../../shared/kube/client.ts";
import { hasStatus } from "../../../shared/kube/error.ts";
import { PODS } from "../../../shared/kube/pods.ts";
import { APP_REPORT_PATH, type AppReport, SCALER_PROBE_PORT } from "../../../shared/protocol/app-report.ts";
import { messageOf } from "../../../shared/runtime/log.ts";
import type { Cluster } from "./cluster.ts";
import { type InstalledShard, readScalerLeader } from "./shards.ts";

const SILENCE_MS = 4000;
const CONSEQUENCE = "the last request and what keeps an app awake are unknown";

/**
 * Asks the leading scaler of the shard that owns a route object or an Environment, through the API server. Gives undefined
 * if that scaler does not scale the App. If it cannot be asked, warns and gives undefined too.
 */
export async function readAppReport(
  cluster: Cluster,
  shard: InstalledShard,
  key: Key,
): Promise<AppReport | undefined> {
  const unknown = (cause: string, remedy: string): undefined => {
    cluster.warn(`${cause}, so ${CONSEQUENCE}; ${remedy}`);
    return undefined;
  };
  if (!shard.knowsEnvironments) return unknown(`shard ${shard.name} runs an older release`, "upgrade it");
  const leader = await readScalerLeader(cluster, shard);
  if (leader === undefined) return undefined;
  if (leader === null) return unknown(`no scaler of shard ${shard.name} leads`, "check its pods");

  try {
    const proxy = pathOf(PODS, shard.namespace, `${leader}:${SCALER_PROBE_PORT}`, "proxy");
    const path = proxy + APP_REPORT_PATH + key.split("/").map(encodeURIComponent).join("/");
    const read = cluster.kube.call<AppReport>({ method: "GET", path, silenceMs: SILENCE_MS });
    return await cluster.ifAllowed(read, `get pods/proxy in ${shard.namespace}`, CONSEQUENCE);
  } catch (error) {
    // The API server's own 404, for a pod that has gone, names that pod.
    if (hasStatus(error, 404) && !error.details.name) return undefined;
    return unknown(
      `the leading scaler of shard ${shard.name} gave no report (${messageOf(error)})`,
      `check its pods, and that a NetworkPolicy admits the API server to their port ${SCALER_PROBE_PORT}`,
    );
  }
}
