import { text } from "node:stream/consumers";
import { componentName } from "../../../shared/api/names.ts";
import { SERVICES } from "../../../shared/api/resources.ts";
import { pathOf } from "../../../shared/kube/client.ts";
import { hasStatus } from "../../../shared/kube/error.ts";
import { messageOf } from "../../../shared/runtime/log.ts";
import type { Cluster } from "./cluster.ts";
import { hostOf, type InstalledShard } from "./shards.ts";

export type QueueStats =
  | { readonly redisUp: false; readonly cause?: string | undefined }
  | {
      readonly redisUp: true;
      readonly waiting: number;
      readonly active: number;
      readonly delayed: number;
      readonly oldestSeconds: number;
      /** Undefined if Redis does not tell. */
      readonly evictionPolicy: string | undefined;
    };

/** A controller asks Redis before it answers, so this is longer than its own timeout for Redis. */
const SILENCE_MS = 6000;

/**
 * Asks one of the shard's controllers, through the API server, so that the user needs no way to Redis and no
 * password. Any replica will do, leader or not. If none can be asked, warns and gives undefined.
 */
export async function readQueue(cluster: Cluster, shard: InstalledShard): Promise<QueueStats | undefined> {
  const port = `${componentName(shard.name, hostOf(shard, "controller"))}:metrics`;
  const path = pathOf(SERVICES, shard.namespace, port, "proxy", "metrics");
  const ask = async (): Promise<string> =>
    text(await cluster.kube.send({ method: "GET", path, silenceMs: SILENCE_MS }));
  // The server picks a replica at random, and may pick one that has just ended.
  const askTwice = ask().catch((error: unknown) =>
    hasStatus(error, 502, 503) ? ask() : Promise.reject(error),
  );
  const consequence = "queue depth and the state of Redis are unknown";
  try {
    const metrics = await cluster.ifAllowed(
      askTwice,
      "get services/proxy in the shards' namespaces",
      consequence,
    );
    return metrics === undefined ? undefined : parseQueueStats(metrics);
  } catch (error) {
    cluster.warn(
      `the API server reaches no controller of shard ${shard.name} (${messageOf(error)}), so its ${consequence}; check its pods, and networkPolicy.metricsFrom`,
    );
    return undefined;
  }
}

function parseQueueStats(metrics: string): QueueStats {
  const lines = metrics.split("\n");
  const series = (name: string, label = ""): string | undefined =>
    lines.find((line) => line.startsWith(`${name}{`) && line.includes(label));
  const value = (name: string, label?: string): number => Number(series(name, label)?.split(" ").at(-1));
  const labelOf = (name: string, label: string): string | undefined =>
    series(name)?.match(new RegExp(`[{,]${label}="([^"]*)"`))?.[1];

  if (!series("shardgate_redis_up")) throw new Error("its answer has no queue metrics");
  if (value("shardgate_redis_up") !== 1)
    return { redisUp: false, cause: labelOf("shardgate_redis_error", "cause") };
  const depth = (state: string): number => value("shardgate_queue_depth", `state="${state}"`);
  return {
    redisUp: true,
    waiting: depth("waiting"),
    active: depth("active"),
    delayed: depth("delayed"),
    oldestSeconds: value("shardgate_queue_oldest_job_age_seconds"),
    evictionPolicy: labelOf("shardgate_redis_eviction_policy", "policy"),
  };
}
