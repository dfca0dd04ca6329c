import { quantile, rate, type Board } from "./builders.ts";

const SHARD = 'shard=~"$shard"';

/** Shows zero for a shard whose apps have no series yet, because a graph with no line looks broken. */
function orZero(query: string): string {
  return `${query} or 0 * max by (shard) (shardgate_served_routes{${SHARD}})`;
}

export const shards: Board = {
  uid: "shardgate-shards",
  title: "Shardgate / Shards",
  description: "Each shard's queue, controller, objects and traffic.",
  variables: { shard: "label_values(shardgate_controller_leader, shard)" },
  rows: {
    Queue: [
      {
        title: "Queue depth",
        description:
          "Jobs that wait for a worker. Every replica reports the whole queue, leader or not, so this is their maximum. A gap means that no replica reaches Redis.",
        queries: { "{{shard}}": `max by (shard) (shardgate_queue_depth{${SHARD}, state="waiting"})` },
      },
      {
        title: "Age of the oldest job",
        description: "How long the oldest of the next 20 jobs has waited: how far behind the shard is.",
        unit: "s",
        queries: { "{{shard}}": `max by (shard) (shardgate_queue_oldest_job_age_seconds{${SHARD}})` },
      },
    ],
    Controller: [
      {
        title: "Reconcile rate",
        description: "Reconciles per second, over all replicas.",
        unit: "ops",
        queries: { "{{shard}}": rate("shard", `shardgate_reconciles_total{${SHARD}}`) },
      },
      {
        title: "Reconcile errors",
        description:
          "error: see the controller's log. retry: the object's status reports a problem. conflict: overtaken by a change, which is harmless.",
        unit: "ops",
        queries: {
          "{{shard}} {{result}}": rate(
            "shard, result",
            `shardgate_reconciles_total{${SHARD}, result!="success"}`,
          ),
        },
      },
      {
        title: "Reconcile duration",
        description: "Mostly the API server's time. There is no line while nothing is reconciled.",
        unit: "s",
        queries: {
          "{{shard}} p50": quantile(0.5, "shard", `shardgate_reconcile_duration_seconds_bucket{${SHARD}}`),
          "{{shard}} p99": quantile(0.99, "shard", `shardgate_reconcile_duration_seconds_bucket{${SHARD}}`),
        },
      },
      {
        title: "Lock waits",
        description:
          "Jobs per second that found their object locked by another worker, of any shard. Handovers cause some.",
        unit: "ops",
        queries: { "{{shard}}": rate("shard", `shardgate_lock_wait_seconds_count{${SHARD}}`) },
      },
      {
        title: "Leaders",
        description: "Should be 1 for each shard's controller and scaler.",
        queries: {
          "{{shard}} controller": `sum by (shard) (shardgate_controller_leader{${SHARD}})`,
          "{{shard}} scaler": `sum by (shard) (shardgate_scaler_leader{${SHARD}})`,
        },
      },
      {
        title: "Running and delayed jobs",
        description: "Delayed jobs are retries and the timers of handovers.",
        queries: {
          "{{shard}} {{state}}": `max by (shard, state) (shardgate_queue_depth{${SHARD}, state!="waiting"})`,
        },
      },
      {
        title: "Replicas that reach Redis",
        description: "Without Redis changes wait, while traffic and scaling go on.",
        unit: "percentunit",
        queries: { "{{shard}}": `avg by (shard) (shardgate_redis_up{${SHARD}})` },
      },
    ],
    "Route objects": [
      {
        title: "Objects owned",
        description: "HTTPScaledObjects and InterceptorRoutes.",
        queries: { "{{shard}}": `max by (shard) (shardgate_objects{${SHARD}, state="owned"})` },
      },
      {
        title: "Objects that need attention",
        description: "`shardgate status` names them.",
        queries: {
          "{{state}}": `sum by (state) (max by (shard, state) (shardgate_objects{${SHARD}, state!="owned"}))`,
        },
      },
      {
        title: "Handovers",
        description:
          "Objects claimed from another shard, drained after another's claim, or released to nobody.",
        unit: "ops",
        queries: { "{{shard}} {{stage}}": rate("shard, stage", `shardgate_handovers_total{${SHARD}}`) },
      },
    ],
    Scaling: [
      {
        title: "Held requests",
        description: "Requests that wait for a pod.",
        queries: { "{{shard}}": orZero(`sum by (shard) (shardgate_held_requests{${SHARD}})`) },
      },
      {
        title: "Cold starts",
        description:
          "Apps that the shard's scaler woke from zero, per second. KEDA's wake-ups are not counted.",
        unit: "ops",
        queries: { "{{shard}}": rate("shard", `shardgate_scaler_wake_duration_seconds_count{${SHARD}}`) },
      },
      {
        title: "Cold start duration",
        description: "How long held requests waited for a pod.",
        unit: "s",
        queries: {
          "{{shard}} p50": quantile(0.5, "shard", `shardgate_cold_start_duration_seconds_bucket{${SHARD}}`),
          "{{shard}} p95": quantile(0.95, "shard", `shardgate_cold_start_duration_seconds_bucket{${SHARD}}`),
        },
      },
      {
        title: "Replicas",
        description: "What the scaler wants for all the apps that it scales itself.",
        queries: {
          "{{shard}}": orZero(
            `sum by (shard) (max by (shard, route_namespace, route_name) (shardgate_scaler_desired_replicas{${SHARD}}))`,
          ),
        },
      },
    ],
    Traffic: [
      {
        title: "Requests",
        description: "Finished requests per second.",
        unit: "reqps",
        queries: { "{{shard}}": orZero(rate("shard", `interceptor_request_count_total{${SHARD}}`)) },
      },
      {
        title: "Refusals",
        description: "Requests that the interceptor answered with an error in the app's place.",
        unit: "reqps",
        queries: {
          "{{shard}} {{reason}}": orZero(rate("shard, reason", `shardgate_refusals_total{${SHARD}}`)),
        },
      },
      {
        title: "CPU of the busiest pod",
        description: "An interceptor uses at most one core. Add replicas well before that.",
        unit: "percentunit",
        queries: {
          "{{shard}} {{container}}": `max by (shard, container) (rate(process_cpu_seconds_total{job="shardgate", ${SHARD}}[$__rate_interval]))`,
        },
      },
      {
        title: "Memory of the largest pod",
        description: "Resident memory.",
        unit: "bytes",
        queries: {
          "{{shard}} {{container}}": `max by (shard, container) (process_resident_memory_bytes{job="shardgate", ${SHARD}})`,
        },
      },
    ],
  },
};
