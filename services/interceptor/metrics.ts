import type { Metrics, Sample } from "../../shared/runtime/metrics.ts";
import type { ProxyServer } from "./server.ts";
import {
  COLD_START_BUCKETS,
  DURATION_BUCKETS,
  REQUEST_METRIC_HELP,
  requestSeries,
  type StatsSnapshot,
} from "./stats/route-stats.ts";

const ROUTE = ["route_name", "route_namespace"];
const REQUEST = ["code", "method", ...ROUTE];

/**
 * Declares the metrics, which are read from the server at each scrape. The names that begin with `interceptor_` are those
 * of the KEDA HTTP add-on. The generator of the reference page passes no server.
 */
export function interceptorMetrics(metrics: Metrics, server?: ProxyServer): void {
  const snapshot = (): StatsSnapshot => server?.stats() ?? { stats: [], gauges: [] };
  const declare =
    (type: "counter" | "gauge") =>
    (name: string, help: string, labelNames: string[], collect: () => Sample[]): void =>
      metrics.collected(type, { name, help, labelNames }, collect);
  const [counter, gauge] = [declare("counter"), declare("gauge")];
  const single = (value = 0): Sample[] => [{ labels: {}, value }];

  counter("interceptor_request_count_total", REQUEST_METRIC_HELP.count, REQUEST, () =>
    requestSeries(snapshot()).map(({ labels, value }) => ({ labels, value: value.count })),
  );
  metrics.collectedHistogram(
    {
      name: "interceptor_request_duration_seconds",
      help: REQUEST_METRIC_HELP.duration,
      labelNames: REQUEST,
      buckets: DURATION_BUCKETS,
    },
    () => requestSeries(snapshot()),
  );
  gauge("interceptor_request_concurrency", REQUEST_METRIC_HELP.concurrency, ROUTE, () =>
    snapshot().gauges.map(({ labels, open }) => ({ labels, value: open })),
  );
  gauge("shardgate_held_requests", "Requests that wait for a pod, or for room in one.", ROUTE, () =>
    snapshot().gauges.map(({ labels, held }) => ({ labels, value: held })),
  );
  metrics.collectedHistogram(
    {
      name: "shardgate_cold_start_duration_seconds",
      help: "Time that a request was held until a pod took it.",
      labelNames: ROUTE,
      buckets: COLD_START_BUCKETS,
    },
    () => snapshot().stats.flatMap(({ labels, coldStarts: value }) => (value ? [{ labels, value }] : [])),
  );
  counter(
    "shardgate_refusals_total",
    "Requests that the interceptor answered with an error or cut off.",
    ["reason", ...ROUTE],
    () =>
      snapshot().stats.flatMap(({ labels, refusals = [] }) =>
        Array.from(refusals, ([reason, value]) => ({ labels: { reason, ...labels }, value })),
      ),
  );
  counter(
    "shardgate_mirror_copies_total",
    "Copies for mirrors: delivered, failed (no answer, or 5xx) or dropped at a bound.",
    ["outcome"],
    () =>
      Object.entries(server?.mirroring.copies ?? {}).map(([outcome, value]) => ({
        labels: { outcome },
        value,
      })),
  );
  counter(
    "shardgate_relayed_requests_total",
    "Requests for an app that has left this shard, which its new shard answered.",
    [],
    () => single(server?.telemetry.relayed),
  );
  gauge(
    "shardgate_overdue_interceptors",
    "Other interceptors that do not confirm claims for slots. While there is one, apps with a limit per pod get no request.",
    [],
    () => single(server?.slots.overdue),
  );
  gauge("shardgate_client_connections", "Open client connections.", ["port"], () =>
    Object.entries(server?.connections() ?? {}).map(([port, value]) => ({ labels: { port }, value })),
  );
  gauge("shardgate_memory_budget_bytes", "The most memory that connections and requests may take.", [], () =>
    single(server?.memory.limit),
  );
  gauge("shardgate_memory_used_bytes", "What connections and requests take of that budget.", [], () =>
    single(server?.memory.used),
  );
  counter(
    "shardgate_memory_evictions_total",
    "Connections and streams broken off to stay within that budget.",
    [],
    () => single(server?.memory.evictions),
  );
  gauge("shardgate_served_routes", "Route objects that this interceptor serves.", [], () =>
    single(server?.router.routes.size),
  );
}
