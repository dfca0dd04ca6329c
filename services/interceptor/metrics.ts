import type { Metrics, Sample } from "../../shared/runtime/metrics.ts";
import type { ProxyServer } from "./server.ts";
import {
  COLD_START_BUCKETS,
  type Distribution,
  DURATION_BUCKETS,
  REQUEST_METRIC_HELP,
  type RouteStats,
  type StatsSource,
} from "./stats/route-stats.ts";

const ROUTE = ["route_name", "route_namespace"];

/** Reads the server at each call, so a deleted route's series go with it. */
export function statsOf(server: ProxyServer | undefined): StatsSource {
  const used = ({ requests, open }: RouteStats): boolean => requests !== undefined || open > 0;
  // An HTTPScaledObject and an InterceptorRoute of one name share a stats.
  const routed = (): RouteStats[] =>
    [...new Set(server?.router.routes.values().map(({ stats }) => stats))].filter(used);
  return { routed, all: () => (server ? [...routed(), server.telemetry.unrouted].filter(used) : []) };
}

/** The names that begin with `interceptor_` are the add-on's. All are read from the server at each scrape. */
export function interceptorMetrics(metrics: Metrics, server?: ProxyServer): void {
  const { all: tallies, routed } = statsOf(server);
  const requests = (): Sample<Distribution>[] =>
    tallies().flatMap(({ labels, requests }) =>
      Array.from(requests?.values() ?? [], ({ code, method, durations }) => ({
        labels: { code, method, ...labels },
        value: durations,
      })),
    );

  metrics.collected(
    "counter",
    {
      name: "interceptor_request_count_total",
      help: REQUEST_METRIC_HELP.count,
      labelNames: ["code", "method", ...ROUTE],
    },
    () => requests().map(({ labels, value }) => ({ labels, value: value.count })),
  );
  metrics.collectedHistogram(
    {
      name: "interceptor_request_duration_seconds",
      help: REQUEST_METRIC_HELP.duration,
      labelNames: ["code", "method", ...ROUTE],
      buckets: DURATION_BUCKETS,
    },
    requests,
  );
  metrics.collected(
    "gauge",
    {
      name: "interceptor_request_concurrency",
      help: REQUEST_METRIC_HELP.concurrency,
      labelNames: ROUTE,
    },
    () => routed().map(({ labels, open }) => ({ labels, value: open })),
  );
  metrics.collected(
    "gauge",
    { name: "shardgate_held_requests", help: "Requests that wait for a pod.", labelNames: ROUTE },
    () => routed().map(({ labels, held }) => ({ labels, value: held })),
  );
  metrics.collectedHistogram(
    {
      name: "shardgate_cold_start_duration_seconds",
      help: "Time that a request was held until a pod took it.",
      labelNames: ROUTE,
      buckets: COLD_START_BUCKETS,
    },
    () => tallies().flatMap(({ labels, coldStarts }) => (coldStarts ? [{ labels, value: coldStarts }] : [])),
  );
  metrics.collected(
    "counter",
    {
      name: "shardgate_refusals_total",
      help: "Requests that the interceptor answered with an error or cut off.",
      labelNames: ["reason", ...ROUTE],
    },
    () =>
      tallies().flatMap(({ labels, refusals = [] }) =>
        Array.from(refusals, ([reason, value]) => ({ labels: { reason, ...labels }, value })),
      ),
  );
  metrics.collected(
    "counter",
    {
      name: "shardgate_mirror_copies_total",
      help: "Copies for mirrors: delivered, failed (no answer, or 5xx) or dropped at a bound.",
      labelNames: ["outcome"],
    },
    () =>
      Object.entries(server?.mirroring.copies ?? {}).map(([outcome, value]) => ({
        labels: { outcome },
        value,
      })),
  );
  metrics.collected(
    "gauge",
    { name: "shardgate_client_connections", help: "Open client connections.", labelNames: ["port"] },
    () =>
      Object.entries(server?.listeners ?? {}).map(([port, { connections }]) => ({
        labels: { port },
        value: connections,
      })),
  );
  metrics.collected(
    "gauge",
    {
      name: "shardgate_memory_budget_bytes",
      help: "The most memory that connections and requests may take.",
    },
    () => [{ labels: {}, value: server?.memory.limit ?? 0 }],
  );
  metrics.collected(
    "gauge",
    { name: "shardgate_memory_used_bytes", help: "What connections and requests take of that budget." },
    () => [{ labels: {}, value: server?.memory.used ?? 0 }],
  );
  metrics.collected(
    "counter",
    {
      name: "shardgate_memory_evictions_total",
      help: "Connections and streams broken off to stay within that budget.",
    },
    () => [{ labels: {}, value: server?.memory.evictions ?? 0 }],
  );
  metrics.collected(
    "gauge",
    { name: "shardgate_served_routes", help: "Route objects that this interceptor serves." },
    () => [{ labels: {}, value: server?.router.routes.size ?? 0 }],
  );
}
