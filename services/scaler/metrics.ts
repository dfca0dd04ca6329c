import { splitKey } from "../../shared/api/meta.ts";
import { DEPLOYMENTS, STATEFUL_SETS } from "../../shared/api/resources.ts";
import type { Counter, Gauge, Histogram, Metrics } from "../../shared/runtime/metrics.ts";
import type { AppScaler } from "./policy/app-scaler.ts";
import { type AppSummary, whyAwake } from "./policy/report.ts";

const ROUTE = ["route_namespace", "route_name"] as const;
type RouteLabel = (typeof ROUTE)[number];
const APP = ["route_namespace", "app_kind", "app_name"] as const;
type AppLabel = (typeof APP)[number];

export interface ScalerMetrics {
  readonly leader: Gauge;
  readonly interceptors: Gauge<"state">;
  readonly activityUp: Gauge<"query">;
  readonly kedaStreams: Gauge;
  readonly load: Gauge<RouteLabel | "metric" | "window">;
  readonly desiredReplicas: Gauge<RouteLabel>;
  readonly neverReady: Gauge<RouteLabel>;
  readonly contested: Gauge<RouteLabel>;
  readonly scaleInWaiting: Gauge<RouteLabel | "reason">;
  readonly scaleInTimeouts: Counter;
  readonly appState: Gauge<AppLabel | "state">;
  readonly keptAwake: Gauge<AppLabel | "reason">;
  readonly savedReplicas: Gauge<AppLabel | "workload_api_version" | "workload_kind" | "workload_name">;
  readonly changes: Counter<"reason">;
  readonly errors: Counter<"operation">;
  readonly wakeDuration: Histogram;
}

export function scalerMetrics(metrics: Metrics): ScalerMetrics {
  return {
    leader: metrics.gauge({
      name: "shardgate_scaler_leader",
      help: "1 in the scaler replica that holds the Lease.",
    }),
    interceptors: metrics.gauge({
      name: "shardgate_scaler_interceptors",
      help: "Interceptors that are `reporting` their load, and ready ones that are `silent`. While any is silent, nothing scales down.",
      labelNames: ["state"],
    }),
    activityUp: metrics.gauge({
      name: "shardgate_scaler_activity_up",
      help: "1 for each activity query in use that has data, and 0 for one that has none. Its apps then do not sleep.",
      labelNames: ["query"],
    }),
    kedaStreams: metrics.gauge({
      name: "shardgate_scaler_keda_streams",
      help: "Streams that KEDA has open.",
    }),
    load: metrics.gauge({
      name: "shardgate_scaler_load",
      help: "An app's `concurrency` or `rate` over the `stable` and the `panic` window. From the leader; absent while zero.",
      labelNames: [...ROUTE, "metric", "window"],
    }),
    desiredReplicas: metrics.gauge({
      name: "shardgate_scaler_desired_replicas",
      help: "The count that the leader wants, for each app that it scales.",
      labelNames: ROUTE,
    }),
    neverReady: metrics.gauge({
      name: "shardgate_scaler_never_ready",
      help: "1 for an app or Environment that has had replicas but no ready pod for `scaling.neverReadyAfter`; else absent.",
      labelNames: ROUTE,
    }),
    contested: metrics.gauge({
      name: "shardgate_scaler_contested",
      help: "1 for an app whose replicas someone else keeps resetting; else absent.",
      labelNames: ROUTE,
    }),
    scaleInWaiting: metrics.gauge({
      name: "shardgate_scaler_scale_in_waiting",
      help: "1 for an app whose scale-in waits, with the reason of its `ScalingIn` condition; else absent.",
      labelNames: [...ROUTE, "reason"],
    }),
    scaleInTimeouts: metrics.counter({
      name: "shardgate_scaler_scale_in_timeouts_total",
      help: "Scale-ins that may have cut requests, because `scaling.scaleInTimeout` passed.",
    }),
    appState: metrics.gauge({
      name: "shardgate_scaler_app_state",
      help: "1 for the present state of each app or Environment. From the leader.",
      labelNames: [...APP, "state"],
    }),
    keptAwake: metrics.gauge({
      name: "shardgate_scaler_kept_awake",
      help: "1 for the reason why an app or Environment is not asleep; else absent.",
      labelNames: [...APP, "reason"],
    }),
    savedReplicas: metrics.gauge({
      name: "shardgate_scaler_saved_replicas",
      help: "The count that a sleeping workload would idle at, and 0 while it runs.",
      labelNames: [...APP, "workload_api_version", "workload_kind", "workload_name"],
    }),
    changes: metrics.counter({
      name: "shardgate_scaler_changes_total",
      help: "Changes of replicas, by the reason of their Event.",
      labelNames: ["reason"],
    }),
    errors: metrics.counter({
      name: "shardgate_scaler_errors_total",
      help: "Failed attempts to `read` or `write` replicas, to `report` a condition, or to `mark` a pod.",
      labelNames: ["operation"],
    }),
    wakeDuration: metrics.histogram({
      name: "shardgate_scaler_wake_duration_seconds",
      help: "Time that the API server took to accept a wake-up.",
      buckets: [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10],
    }),
  };
}

/** Sets the gauges of Apps from scratch, so that no series outlives its route object. */
export function setAppGauges(gauges: ScalerMetrics, scalers: Iterable<AppScaler>, now: number): void {
  for (const gauge of [
    gauges.load,
    gauges.desiredReplicas,
    gauges.neverReady,
    gauges.contested,
    gauges.scaleInWaiting,
  ])
    gauge.reset();
  for (const scaler of scalers) {
    const { app } = scaler.tracked;
    const route = app.settings?.from ?? app.routes[0];
    if (!route) continue;
    const labels = { route_namespace: route.namespace, route_name: route.name };
    const { start, contested, scaleIn } = scaler.health(now);
    if (scaler.desired !== undefined) gauges.desiredReplicas.set(labels, scaler.desired);
    if (start === "NeverReady") gauges.neverReady.set(labels, 1);
    if (contested) gauges.contested.set(labels, 1);
    if (scaleIn) gauges.scaleInWaiting.set({ ...labels, reason: scaleIn.type }, 1);
    for (const load of scaler.activity(route.scaling.targets, now).loads) {
      for (const window of ["stable", "panic"] as const) {
        if (load[window] > 0)
          gauges.load.set({ ...labels, metric: load.target.metric, window }, load[window]);
      }
    }
  }
}

/** Call this after `setAppGauges`, which resets `neverReady`. */
export function setStateGauges(
  gauges: ScalerMetrics,
  summaries: readonly AppSummary[],
  wallNow: number,
): void {
  for (const gauge of [gauges.appState, gauges.keptAwake, gauges.savedReplicas]) gauge.reset();
  for (const summary of summaries) {
    const { kind, namespace, name } = splitKey(summary.key);
    const labels = { route_namespace: namespace, app_kind: kind, app_name: name };
    const reason = whyAwake(summary, wallNow)?.reason;
    gauges.appState.set({ ...labels, state: summary.state }, 1);
    if (reason) gauges.keptAwake.set({ ...labels, reason }, 1);
    if (summary.neverReady) gauges.neverReady.set({ route_namespace: namespace, route_name: name }, 1);
    for (const { workload, replicas } of summary.savings) {
      const of = {
        workload_api_version: workload.apiVersion,
        workload_kind: properKind(workload.kind),
        workload_name: workload.name,
      };
      gauges.savedReplicas.set({ ...labels, ...of }, replicas);
    }
  }
}

/** Users may spell a kind in any letter case, and the dashboards join these two with kube-state-metrics by name. */
function properKind(spelled: string): string {
  return (
    [DEPLOYMENTS, STATEFUL_SETS].find(({ kind }) => kind.toLowerCase() === spelled.toLowerCase())?.kind ??
    spelled
  );
}
