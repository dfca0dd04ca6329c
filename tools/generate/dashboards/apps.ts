import { quantile, rate, type Board } from "./builders.ts";

const APPS = 'shard=~"$shard", route_namespace=~"$namespace", route_name=~"$app"';
const APP = "route_namespace, route_name";
const LEGEND = "{{route_namespace}}/{{route_name}}";

/** Keeps the 20 highest series, because a shard may have thousands of apps. */
function top(query: string): string {
  return `topk(20, ${query})`;
}

function p95(histogram: string): string {
  return top(`${quantile(0.95, APP, `${histogram}_bucket{${APPS}}`)} >= 0`);
}

/** Counts an app once, even while two scalers report it. */
function countApps(by: string, gauge: string): string {
  const series = `${gauge}{shard=~"$shard", route_namespace=~"$namespace", app_name=~"$app"}`;
  return `count by (${by}) (group by (route_namespace, app_kind, app_name, ${by}) (${series}))`;
}

const requests = rate(APP, `interceptor_request_count_total{${APPS}}`);
const failures = rate(APP, `interceptor_request_count_total{${APPS}, code=~"5.."}`);

export const apps: Board = {
  uid: "shardgate-apps",
  title: "Shardgate / Apps",
  description: "Traffic and scaling of each route object. A graph shows the 20 highest at each moment.",
  variables: {
    shard: "label_values(shardgate_controller_leader, shard)",
    namespace: 'label_values(interceptor_request_concurrency{shard=~"$shard"}, route_namespace)',
    app: 'label_values(interceptor_request_concurrency{shard=~"$shard", route_namespace=~"$namespace"}, route_name)',
  },
  rows: {
    State: [
      {
        title: "Apps by state",
        description:
          "An Environment counts as one app. To see the state of one of its route objects, pick the namespace and all apps.",
        queries: { "{{state}}": countApps("state", "shardgate_scaler_app_state") },
      },
      {
        title: "What keeps apps awake",
        description:
          "The apps that are not asleep, by reason. The Savings dashboard names those that never sleep.",
        queries: { "{{reason}}": countApps("reason", "shardgate_scaler_kept_awake") },
      },
    ],
    Traffic: [
      {
        title: "Requests",
        description: "Finished requests per second.",
        unit: "reqps",
        queries: { [LEGEND]: top(requests) },
      },
      {
        title: "Share of 5xx answers",
        description: "The app's own and the interceptor's.",
        unit: "percentunit",
        queries: { [LEGEND]: top(`(${failures} or 0 * ${requests}) / (${requests} > 0)`) },
      },
      {
        title: "Duration, p95",
        description: "From a request's arrival to the end of its response, a cold start included.",
        unit: "s",
        queries: { [LEGEND]: p95("interceptor_request_duration_seconds") },
      },
    ],
    Scaling: [
      {
        title: "Replicas",
        description: "What the scaler wants. Apps that KEDA or an HPA scales may be missing.",
        queries: { [LEGEND]: top(`max by (${APP}) (shardgate_scaler_desired_replicas{${APPS}})`) },
      },
      {
        title: "Load",
        description:
          "Concurrency or request rate over the stable window, as the scaler sees it. Idle apps have no line.",
        unit: "short",
        queries: {
          [`${LEGEND} {{metric}}`]: top(
            `max by (${APP}, metric) (shardgate_scaler_load{${APPS}, window="stable"})`,
          ),
        },
      },
      {
        title: "Open requests",
        description: "Held ones included.",
        queries: { [LEGEND]: top(`sum by (${APP}) (interceptor_request_concurrency{${APPS}})`) },
      },
      {
        title: "Held requests",
        description: "Requests that wait for a pod.",
        queries: { [LEGEND]: top(`sum by (${APP}) (shardgate_held_requests{${APPS}})`) },
      },
      {
        title: "Cold start duration, p95",
        description:
          "How long held requests waited for a pod. An app's first cold start in each interceptor only starts its series.",
        unit: "s",
        queries: { [LEGEND]: p95("shardgate_cold_start_duration_seconds") },
      },
    ],
  },
};
