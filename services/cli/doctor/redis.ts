import { REDIS_UNAVAILABLE } from "../../../shared/api/names.ts";
import { isRedisErrorCause, REDIS_REMEDIES } from "../../../shared/config/redis-remedies.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import type { QueueStats } from "../cluster/queue.ts";
import type { InstalledShard } from "../cluster/shards.ts";
import { count } from "../terminal/text.ts";
import { failed, ok, skipped, warning, type Outcome } from "./check.ts";

/** The alert on a queue's backlog has the same threshold. */
const BACKLOG_SECONDS = 60;

export function checkRedis({ object }: InstalledShard, queue: QueueStats | undefined): Outcome[] {
  if (!queue?.redisUp) {
    const fault = "the controller cannot use Redis";
    // A controller of an older release exports no cause, and one of a newer release may know more.
    const cause = queue?.cause ?? "";
    if (isRedisErrorCause(cause))
      return [failed(cause === "Other" ? fault : `${fault}: ${cause}`, REDIS_REMEDIES[cause])];
    const reported = findCondition(object.status?.conditions, "Degraded")?.reason === REDIS_UNAVAILABLE;
    if (queue || reported) return [failed(fault, "the Status check or the controller's log gives the cause")];
    return [skipped("no controller could be asked")];
  }
  const message = `connected, ${count(queue.waiting, "job")} waiting`;
  if (queue.oldestSeconds < BACKLOG_SECONDS) return [ok(message)];
  const remedy =
    "raise controller.concurrency or controller.replicas, and look for errors in the controller's log";
  return [warning(`${message}, the oldest for ${Math.round(queue.oldestSeconds)}s`, remedy)];
}

export function checkEviction(queue: QueueStats | undefined): Outcome[] {
  if (!queue?.redisUp) return [skipped("it takes a controller that reaches Redis")];
  const policy = queue.evictionPolicy;
  if (policy === "noeviction") return [ok("maxmemory-policy is noeviction")];
  if (policy === undefined) {
    const remedy = "allow +info in the ACL, or check by hand that it is noeviction";
    return [warning("Redis does not tell its maxmemory-policy", remedy)];
  }
  const fault = `maxmemory-policy is ${policy}, so a full Redis drops jobs and locks without a word`;
  return [failed(fault, "set maxmemory-policy to noeviction in Redis's configuration or parameter group")];
}
