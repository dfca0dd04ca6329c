import { type HrTime, ValueType } from "@opentelemetry/api";
import { millisToHrTime } from "@opentelemetry/core";
import { emptyResource } from "@opentelemetry/resources";
import {
  AggregationTemporality,
  type CollectionResult,
  type DataPoint,
  DataPointType,
  type MetricData,
  type MetricProducer,
} from "@opentelemetry/sdk-metrics";
import type { Observations } from "../../../../shared/runtime/metrics.ts";
import {
  type Distribution,
  DURATION_BUCKETS,
  REQUEST_METRIC_HELP,
  type StatsSource,
} from "../../stats/route-stats.ts";

/** What a series counts from: nothing if it is cumulative, and its last export if it is a delta. */
interface Baseline {
  readonly time: HrTime;
  readonly observations?: Observations;
}

/**
 * Gives the add-on's three metrics, read from the tallies at each export. The SDK's own instruments would cost time in
 * every request, and would keep the series of deleted routes for ever.
 */
export class StatsProducer implements MetricProducer {
  readonly #tallies: StatsSource;
  readonly #temporality: AggregationTemporality;
  readonly #baselines = new WeakMap<Distribution, Baseline>();
  readonly #startTime = millisToHrTime(Date.now());
  #lastCollection = this.#startTime;

  constructor(tallies: StatsSource, temporality: AggregationTemporality) {
    this.#tallies = tallies;
    this.#temporality = temporality;
  }

  async collect(): Promise<CollectionResult> {
    const now = millisToHrTime(Date.now());
    const requests = this.#requestPoints(now);
    this.#lastCollection = now;
    const metrics = [this.#count(requests), this.#duration(requests), this.#concurrency(now)].filter(
      ({ dataPoints }) => dataPoints.length > 0,
    );
    const scopeMetrics = metrics.length > 0 ? [{ scope: { name: "shardgate" }, metrics }] : [];
    // The reader puts the provider's resource in the place of this one.
    return { resourceMetrics: { resource: emptyResource(), scopeMetrics }, errors: [] };
  }

  #requestPoints(endTime: HrTime): DataPoint<Observations>[] {
    const delta = this.#temporality === AggregationTemporality.DELTA;
    const points: DataPoint<Observations>[] = [];
    for (const { labels, requests } of this.#tallies.all()) {
      for (const { code, method, durations } of requests?.values() ?? []) {
        // A new series began after the last collection. This tells a backend that a recreated route counts from zero.
        const baseline = this.#baselines.get(durations) ?? { time: this.#lastCollection };
        const total = { count: durations.count, sum: durations.sum, counts: [...durations.counts] };
        this.#baselines.set(durations, delta ? { time: endTime, observations: total } : baseline);
        const value = baseline.observations ? subtract(total, baseline.observations) : total;
        if (value.count > 0)
          points.push({ startTime: baseline.time, endTime, attributes: { code, method, ...labels }, value });
      }
    }
    return points;
  }

  #count(requests: DataPoint<Observations>[]): MetricData {
    return {
      descriptor: {
        name: "interceptor.request.count",
        description: REQUEST_METRIC_HELP.count,
        unit: "",
        valueType: ValueType.INT,
      },
      aggregationTemporality: this.#temporality,
      dataPointType: DataPointType.SUM,
      isMonotonic: true,
      dataPoints: requests.map((point) => ({ ...point, value: point.value.count })),
    };
  }

  #duration(requests: DataPoint<Observations>[]): MetricData {
    return {
      descriptor: {
        name: "interceptor.request.duration",
        description: REQUEST_METRIC_HELP.duration,
        unit: "s",
        valueType: ValueType.DOUBLE,
      },
      aggregationTemporality: this.#temporality,
      dataPointType: DataPointType.HISTOGRAM,
      dataPoints: requests.map(({ value: { count, sum, counts }, ...point }) => ({
        ...point,
        value: { count, sum, buckets: { boundaries: DURATION_BUCKETS, counts: [...counts] } },
      })),
    };
  }

  /** An up-down counter, which is cumulative under every temporality preference. */
  #concurrency(endTime: HrTime): MetricData {
    return {
      descriptor: {
        name: "interceptor.request.concurrency",
        description: REQUEST_METRIC_HELP.concurrency,
        unit: "",
        valueType: ValueType.INT,
      },
      aggregationTemporality: AggregationTemporality.CUMULATIVE,
      dataPointType: DataPointType.SUM,
      isMonotonic: false,
      dataPoints: this.#tallies.routed().map(({ labels, open }) => ({
        startTime: this.#startTime,
        endTime,
        attributes: labels,
        value: open,
      })),
    };
  }
}

function subtract(total: Observations, earlier: Observations): Observations {
  return {
    count: total.count - earlier.count,
    sum: total.sum - earlier.sum,
    counts: total.counts.map((count, bucket) => count - earlier.counts[bucket]!),
  };
}
