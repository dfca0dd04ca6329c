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
  requestSeries,
  type StatsSnapshot,
} from "../../stats/route-stats.ts";

/** What a series counts from: nothing if it is cumulative, and its last export if it is a delta. */
interface Baseline {
  readonly time: HrTime;
  readonly observations?: Observations;
}

/**
 * Gives the add-on's three metrics, read from the stats at each export. The SDK's own instruments would cost time in
 * every request, and would keep the series of deleted routes for ever.
 */
export class StatsProducer implements MetricProducer {
  readonly #snapshot: () => StatsSnapshot;
  readonly #temporality: AggregationTemporality;
  readonly #baselines = new WeakMap<Distribution, Baseline>();
  readonly #startTime = millisToHrTime(Date.now());
  #lastCollection = this.#startTime;

  constructor(snapshot: () => StatsSnapshot, temporality: AggregationTemporality) {
    this.#snapshot = snapshot;
    this.#temporality = temporality;
  }

  async collect(): Promise<CollectionResult> {
    const endTime = millisToHrTime(Date.now());
    const snapshot = this.#snapshot();
    const requests = this.#requestPoints(snapshot, endTime);
    this.#lastCollection = endTime;
    const all: MetricData[] = [
      {
        descriptor: describe("count", "", ValueType.INT),
        aggregationTemporality: this.#temporality,
        dataPointType: DataPointType.SUM,
        isMonotonic: true,
        dataPoints: requests.map((point) => ({ ...point, value: point.value.count })),
      },
      {
        descriptor: describe("duration", "s", ValueType.DOUBLE),
        aggregationTemporality: this.#temporality,
        dataPointType: DataPointType.HISTOGRAM,
        dataPoints: requests.map(({ value: { count, sum, counts }, ...point }) => ({
          ...point,
          value: { count, sum, buckets: { boundaries: DURATION_BUCKETS, counts: [...counts] } },
        })),
      },
      {
        descriptor: describe("concurrency", "", ValueType.INT),
        // An up-down counter is cumulative under every temporality preference.
        aggregationTemporality: AggregationTemporality.CUMULATIVE,
        dataPointType: DataPointType.SUM,
        isMonotonic: false,
        dataPoints: snapshot.gauges.map(({ labels, open }) => ({
          startTime: this.#startTime,
          endTime,
          attributes: labels,
          value: open,
        })),
      },
    ];
    const metrics = all.filter(({ dataPoints }) => dataPoints.length > 0);
    const scopeMetrics = metrics.length > 0 ? [{ scope: { name: "shardgate" }, metrics }] : [];
    // The reader replaces this resource with the provider's.
    return { resourceMetrics: { resource: emptyResource(), scopeMetrics }, errors: [] };
  }

  #requestPoints(snapshot: StatsSnapshot, endTime: HrTime): DataPoint<Observations>[] {
    const delta = this.#temporality === AggregationTemporality.DELTA;
    return requestSeries(snapshot).flatMap(({ labels, value: durations }) => {
      // A new series starts at the last collection, which tells a backend that a recreated route counts from zero.
      const baseline = this.#baselines.get(durations) ?? { time: this.#lastCollection };
      const total = { count: durations.count, sum: durations.sum, counts: [...durations.counts] };
      this.#baselines.set(durations, delta ? { time: endTime, observations: total } : baseline);
      const value = baseline.observations ? subtract(total, baseline.observations) : total;
      return value.count > 0 ? [{ startTime: baseline.time, endTime, attributes: labels, value }] : [];
    });
  }
}

function describe(
  name: keyof typeof REQUEST_METRIC_HELP,
  unit: string,
  valueType: ValueType,
): MetricData["descriptor"] {
  return { name: `interceptor.request.${name}`, description: REQUEST_METRIC_HELP[name], unit, valueType };
}

function subtract(total: Observations, earlier: Observations): Observations {
  return {
    count: total.count - earlier.count,
    sum: total.sum - earlier.sum,
    counts: total.counts.map((count, bucket) => count - earlier.counts[bucket]!),
  };
}
