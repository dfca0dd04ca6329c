import { findCondition } from "../../../shared/kube/conditions.ts";
import { findDiagnosis } from "../../controller/queue/diagnosis.ts";
import type { QueueFacts } from "../cluster/queue.ts";
import type { InstalledShard } from "../cluster/shards.ts";
import { count } from "../terminal/text.ts";
import { failed, ok, skipped, warning, type Outcome } from "./check.ts";

/** As in the alert on a backlog. */
const BACKLOG_SECONDS = 60;

export function checkRedis({ object }: InstalledShard, queue: QueueFacts | undefined): Outcome[] {
  const known = findDiagnosis(findCondition(object.status?.conditions, "Degraded")?.message ?? "");
  if (known && !queue?.redisUp)
    return [failed(`the controller cannot use Redis: ${known.cause}`, known.remedy)];
  if (queue?.redisUp === false) return [failed("a controller cannot use Redis", "its log gives the cause")];
  if (!queue?.redisUp) return [skipped("no controller could be asked")];
  const message = `connected, ${count(queue.waiting, "job")} waiting`;
  if (queue.oldestSeconds < BACKLOG_SECONDS) return [ok(message)];
  const remedy =
    "raise controller.concurrency or controller.replicas, and look for errors in the controller's log";
  return [warning(`${message}, the oldest for ${Math.round(queue.oldestSeconds)}s`, remedy)];
}

export function checkEviction(queue: QueueFacts | undefined): Outcome[] {
  if (!queue?.redisUp) return [skipped("it takes a controller that reaches Redis")];
  const policy = queue.evictionPolicy;
  if (policy === "noeviction") return [ok("maxmemory-policy is noeviction")];
  if (policy === undefined)
    return [
      warning(
        "Redis does not tell its maxmemory-policy",
        "allow +info in the ACL, or check by hand that it is noeviction",
      ),
    ];
  return [
    failed(
      `maxmemory-policy is ${policy}, so a full Redis drops jobs and locks without a word`,
      "set maxmemory-policy to noeviction in Redis's configuration or parameter group",
    ),
  ];
}
