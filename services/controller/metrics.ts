import type { Counter, Gauge, Histogram, Metrics } from "../../shared/runtime/metrics.ts";

export interface ControllerMetrics {
  readonly queueDepth: Gauge<"state">;
  readonly oldestJob: Gauge;
  readonly redisUp: Gauge;
  readonly redisError: Gauge<"cause">;
  readonly evictionPolicy: Gauge<"policy">;
  readonly reconciles: Counter<"kind" | "result">;
  readonly reconcileDuration: Histogram;
  readonly lockWaits: Histogram;
  readonly leader: Gauge;
  readonly objects: Gauge<"state">;
  readonly handovers: Counter<"stage">;
  readonly deadPeers: Gauge<"peer">;
  readonly failingWatches: Gauge;
}

export function controllerMetrics(metrics: Metrics): ControllerMetrics {
  const declared = {
    queueDepth: metrics.gauge({
      name: "shardgate_queue_depth",
      help: "Jobs in the shard's queue: waiting, active or delayed. Every replica reports the whole queue, so take the max.",
      labelNames: ["state"],
    }),
    oldestJob: metrics.gauge({
      name: "shardgate_queue_oldest_job_age_seconds",
      help: "How long the oldest of the next 20 jobs has waited. Every replica reports the same.",
    }),
    redisUp: metrics.gauge({ name: "shardgate_redis_up", help: "1 while this replica can use Redis." }),
    redisError: metrics.gauge({
      name: "shardgate_redis_error",
      help: "1 for the cause of this replica's last failure to use Redis, such as WRONGPASS or TLS. Absent once it works again.",
      labelNames: ["cause"],
    }),
    evictionPolicy: metrics.gauge({
      name: "shardgate_redis_eviction_policy",
      help: "1 for Redis's maxmemory-policy, which must be noeviction. Absent while Redis does not tell.",
      labelNames: ["policy"],
    }),
    reconciles: metrics.counter({
      name: "shardgate_reconciles_total",
      help: "Reconciles by result: success, retry (a problem that the object's status reports), conflict (overtaken by a change) or error.",
      labelNames: ["kind", "result"],
    }),
    reconcileDuration: metrics.histogram({
      name: "shardgate_reconcile_duration_seconds",
      help: "Duration of a reconcile.",
      buckets: [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10],
    }),
    lockWaits: metrics.histogram({
      name: "shardgate_lock_wait_seconds",
      help: "Waits for a key that another worker, of any shard, had locked.",
      buckets: [0.025, 0.05, 0.1, 0.25, 0.5],
    }),
    leader: metrics.gauge({ name: "shardgate_controller_leader", help: "1 in the replica that leads." }),
    objects: metrics.gauge({
      name: "shardgate_objects",
      help: "Route objects by state: owned, not_ready, departing, overlap, unclaimed or stuck. Every replica reports the same.",
      labelNames: ["state"],
    }),
    handovers: metrics.counter({
      name: "shardgate_handovers_total",
      help: "Objects claimed from another shard, drained after another shard's claim, or released to nobody.",
      labelNames: ["stage"],
    }),
    deadPeers: metrics.gauge({
      name: "shardgate_dead_peers",
      help: "1 for each shard whose controller has stopped renewing its Lease; else absent.",
      labelNames: ["peer"],
    }),
    failingWatches: metrics.gauge({
      name: "shardgate_controller_failing_watches",
      help: "Watches that cannot be started: a missing CRD, a revoked Role, or no API server.",
    }),
  };
  // A series that starts at zero lets rate() see its first step.
  for (const stage of ["claimed", "drained", "released"]) declared.handovers.inc({ stage }, 0);
  declared.reconciles.inc({ kind: "HTTPScaledObject", result: "error" }, 0);
  return declared;
}
