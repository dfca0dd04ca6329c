/** The request path counts in plain fields, because prom-client would hash a set of labels twice per request. */
import type { Sample } from "../../../shared/runtime/metrics.ts";
import type { Refusal } from "../http/refusals.ts";
import type { RouteLoad } from "./route-load.ts";

/** The buckets of the KEDA HTTP add-on, in seconds. */
export const DURATION_BUCKETS = [0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10];
export const COLD_START_BUCKETS = [0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 30, 60, 120, 300];

/** The help texts of the add-on's metrics, for both Prometheus and OTLP. */
export const REQUEST_METRIC_HELP = {
  count: "Finished requests. Code 499: the client left before any answer.",
  duration: "Time from a request's arrival to the end of its response.",
  concurrency: "Open requests, held ones included.",
};

/** The methods that get a label of their own. */
export const METHODS = ["GET", "POST", "PUT", "DELETE", "HEAD", "PATCH", "OPTIONS", "CONNECT", "TRACE"];

export class Distribution {
  readonly bounds: readonly number[];
  /** The count of each bucket, not cumulative. The last one counts values above all bounds. */
  readonly counts: number[];
  count = 0;
  sum = 0;

  constructor(bounds: readonly number[]) {
    this.bounds = bounds;
    this.counts = Array.from({ length: bounds.length + 1 }, () => 0);
  }

  observe(value: number): void {
    let bucket = 0;
    while (bucket < this.bounds.length && value > this.bounds[bucket]!) bucket++;
    this.counts[bucket]!++;
    this.count++;
    this.sum += value;
  }
}

/** The counters and histograms of one route object. Its series exist from its first request until it is removed. */
export class RouteStats {
  readonly labels: { readonly route_name: string; readonly route_namespace: string };
  requests: Map<number, { code: number; method: string; durations: Distribution }> | undefined;
  refusals: Map<Refusal, number> | undefined;
  coldStarts: Distribution | undefined;
  /** When a refusal was last logged, so that the log does not repeat a route's problem for each request. */
  warnedAt = -Infinity;

  constructor(namespace: string, name: string) {
    this.labels = { route_name: name, route_namespace: namespace };
  }

  countRequest(method: string, code: number, seconds: number): void {
    const index = METHODS.indexOf(method);
    const id = code * (METHODS.length + 1) + index + 1;
    let series = this.requests?.get(id);
    if (series === undefined) {
      series = { code, method: METHODS[index] ?? "_OTHER", durations: new Distribution(DURATION_BUCKETS) };
      (this.requests ??= new Map()).set(id, series);
    }
    series.durations.observe(seconds);
  }

  countRefusal(reason: Refusal): void {
    (this.refusals ??= new Map()).set(reason, (this.refusals.get(reason) ?? 0) + 1);
  }

  countColdStart(seconds: number): void {
    (this.coldStarts ??= new Distribution(COLD_START_BUCKETS)).observe(seconds);
  }
}

/** The state of the request metrics at one moment. */
export interface StatsSnapshot {
  /** The stats of each route that has had a request, and those of the requests that matched no route. */
  readonly stats: readonly RouteStats[];
  readonly gauges: readonly { labels: RouteStats["labels"]; open: number; held: number }[];
}

/** Adds up the load of route objects that share their stats. */
export function snapshotStats(
  routes: Iterable<{ stats: RouteStats; load: RouteLoad }>,
  unrouted: RouteStats,
): StatsSnapshot {
  const gauges = new Map<RouteStats, StatsSnapshot["gauges"][number]>();
  for (const { stats, load } of routes) {
    if (stats.requests === undefined && load.allOpen === 0) continue;
    const { open = 0, held = 0 } = gauges.get(stats) ?? {};
    gauges.set(stats, { labels: stats.labels, open: open + load.allOpen, held: held + load.allHeld });
  }
  return { stats: [...gauges.keys(), unrouted], gauges: [...gauges.values()] };
}

/** Lists the durations of finished requests, for each route, status code and method. */
export function requestSeries({ stats }: StatsSnapshot): Sample<Distribution>[] {
  return stats.flatMap(({ labels, requests }) =>
    Array.from(requests?.values() ?? [], ({ code, method, durations }) => ({
      labels: { code, method, ...labels },
      value: durations,
    })),
  );
}
