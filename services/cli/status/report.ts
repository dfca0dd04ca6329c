import type { Problem } from "../../../shared/api/meta.ts";
import { DRAINED } from "../../../shared/ownership/shard-drain.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { summarizeObject, type ObjectSummary } from "../cluster/object-summary.ts";
import { readVisibleInventory } from "../cluster/inventory.ts";
import { readQueue, type QueueStats } from "../cluster/queue.ts";
import {
  describeSelector,
  readScalerLeader,
  readShards,
  type InstalledShard,
  type Leader,
} from "../cluster/shards.ts";
import type { CommonOptions } from "../context.ts";
import { type AppCounts, countApps, type CountedApp, listApps } from "./apps.ts";

export interface StatusReport {
  readonly shards: readonly ShardSummary[];
  readonly objects: readonly ObjectSummary[];
  readonly environments: readonly ObjectSummary[];
  readonly apps: AppCounts;
  /** Set if the objects and the apps are those of one namespace. */
  readonly namespace?: string | undefined;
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
  /** Of the namespaces that were looked at. */
  readonly apps: AppCounts;
  readonly queue: QueueStats | undefined;
}

export async function readStatus(cluster: Cluster, options: CommonOptions): Promise<StatusReport> {
  const [shards, inventory] = await Promise.all([
    cluster.ifAllowed(readShards(cluster), "list shards", "only what the route objects say is shown"),
    readVisibleInventory(cluster, options),
  ]);
  if (shards?.length === 0)
    cluster.warn('no shard is installed; "shardgate doctor" says what else is missing');
  const apps = listApps(inventory, shards);
  return {
    shards: await Promise.all((shards ?? []).map((shard) => summarizeShard(cluster, shard, apps))),
    objects: inventory.objects.map((subject) => summarizeObject(subject, shards)),
    environments: inventory.environments.map((subject) => summarizeObject(subject, shards)),
    apps: countApps(apps),
    namespace: inventory.namespace,
  };
}

/** Lists what is wrong with a shard. If it has no leader its conditions are out of date, so they are left out. */
function shardProblems({ alive, leader, namespace, object }: InstalledShard): Problem[] {
  const remedy = `check the controller's pods with "kubectl get pods -n ${namespace}"`;
  if (!alive) return [{ reason: "Dead", message: `other shards take its objects where they can; ${remedy}` }];
  if (leader === null)
    return [{ reason: "NoLeader", message: `no controller leads, so changes wait; ${remedy}` }];
  return (object.status?.conditions ?? [])
    .filter(({ type, status }) => type !== DRAINED && (type === "Ready") !== (status === "True"))
    .map(({ reason, message }) => ({ reason, message }));
}

async function summarizeShard(
  cluster: Cluster,
  shard: InstalledShard,
  apps: readonly CountedApp[],
): Promise<ShardSummary> {
  const [queue, scaler] = await Promise.all([readQueue(cluster, shard), readScalerLeader(cluster, shard)]);
  const { name, namespace, priority, pool, draining, alive, leader } = shard;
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
    selector: describeSelector(shard),
    draining,
    leaders: { controller: leader, scaler },
    owned,
    departing,
    apps: countApps(apps.filter(({ owner }) => owner === name)),
    queue,
  };
}
