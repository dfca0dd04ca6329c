import type { Problem } from "../../../shared/api/meta.ts";
import { ownerOf } from "../../../shared/api/names.ts";
import { formatSelector } from "../../../shared/ownership/selector.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { listVisibleObjects, place, refOf, type ObjectRef, type Placed } from "../cluster/objects.ts";
import { readQueue, type QueueFacts } from "../cluster/queue.ts";
import { readScalerLeader, readShards, type InstalledShard, type Leader } from "../cluster/shards.ts";
import type { CommonOptions } from "../invocation.ts";
import { assignmentOf, standingOf, type Standing } from "../standing.ts";

export interface StatusReport {
  readonly shards: readonly ShardSummary[];
  readonly objects: readonly ObjectSummary[];
}

export interface ShardSummary {
  readonly name: string;
  readonly namespace: string;
  readonly health: string;
  readonly problems: readonly Problem[];
  readonly priority: number;
  readonly pool: string;
  readonly selector: string;
  readonly draining: boolean;
  readonly leaders: { readonly controller: Leader; readonly scaler: Leader };
  readonly owned: number;
  readonly departing: number;
  readonly queue: QueueFacts | undefined;
}

export interface ObjectSummary extends ObjectRef, Standing {
  readonly owner: string | null;
  readonly selectedBy: readonly string[] | undefined;
}

export async function readStatus(cluster: Cluster, options: CommonOptions): Promise<StatusReport> {
  const [shards, objects] = await Promise.all([
    cluster.ifAllowed(readShards(cluster), "list shards", "only what the route objects say is shown"),
    listVisibleObjects(cluster, options).then((listed) => place(cluster, listed)),
  ]);
  if (shards?.length === 0)
    cluster.warn('no shard is installed; "shardgate doctor" says what else is missing');
  return {
    shards: await Promise.all((shards ?? []).map((shard) => summarizeShard(cluster, shard))),
    objects: objects.map((placed) => summarizeObject(placed, shards)),
  };
}

export function summarizeObject(
  placed: Placed,
  shards: readonly InstalledShard[] | undefined,
): ObjectSummary {
  const assignment = shards && assignmentOf(placed, shards);
  return {
    ...refOf(placed.object),
    owner: ownerOf(placed.object) ?? null,
    selectedBy: assignment?.selecting,
    ...standingOf(placed, assignment),
  };
}

/** What is wrong with a shard. Without a leader its status is out of date, so that comes instead. */
function shardProblems({ alive, leader, namespace, object }: InstalledShard): Problem[] {
  const remedy = `check the controller's pods with "kubectl get pods -n ${namespace}"`;
  if (!alive) return [{ reason: "Dead", message: `other shards take its objects where they can; ${remedy}` }];
  if (leader === null)
    return [{ reason: "NoLeader", message: `no controller leads, so changes wait; ${remedy}` }];
  return (object.status?.conditions ?? [])
    .filter(({ type, status }) => type !== "Drained" && (type === "Ready") !== (status === "True"))
    .map(({ reason, message }) => ({ reason, message }));
}

async function summarizeShard(cluster: Cluster, shard: InstalledShard): Promise<ShardSummary> {
  const [queue, scaler] = await Promise.all([readQueue(cluster, shard), readScalerLeader(cluster, shard)]);
  const { name, namespace, priority, pool, selector, draining, alive, leader } = shard;
  const { health = "Starting", owned = 0, departing = 0 } = shard.object.status ?? {};
  const problems = shardProblems(shard);
  if (scaler === null)
    problems.push({ reason: "NoScalerLeader", message: "no scaler leads; check the scaler's pods" });
  const stale = !alive || leader === null;
  return {
    name,
    namespace,
    health: stale || health === "Healthy" ? (problems[0]?.reason ?? health) : health,
    problems,
    priority,
    pool,
    selector: selector ? formatSelector(selector) : "unreadable",
    draining,
    leaders: { controller: leader, scaler },
    owned,
    departing,
    queue,
  };
}
