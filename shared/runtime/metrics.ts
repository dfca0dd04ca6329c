/** The one module that knows the Prometheus client. */
import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from "prom-client";

export type { Counter, Gauge, Histogram };

export interface MetricSpec<Label extends string> {
  name: string;
  help: string;
  labelNames?: readonly Label[];
}

export interface MetricDescription {
  readonly name: string;
  readonly type: "counter" | "gauge" | "histogram";
  readonly help: string;
  readonly labelNames: readonly string[];
}

export interface Sample<Value = number> {
  readonly labels: Readonly<Record<string, string | number>>;
  readonly value: Value;
}

/** `counts` has one entry per bucket, not cumulative. */
export interface Observations {
  readonly counts: readonly number[];
  readonly count: number;
  readonly sum: number;
}

/** One process's metrics. Every series gets the label `shard`. */
export class Metrics {
  readonly #registry = new Registry();
  readonly #descriptions: MetricDescription[] = [];
  readonly #collectors: (() => void | Promise<void>)[] = [];

  constructor(shard: string) {
    this.#registry.setDefaultLabels({ shard });
  }

  get contentType(): string {
    return this.#registry.contentType;
  }

  /** The metrics declared so far, from which the reference page is generated. */
  get descriptions(): readonly MetricDescription[] {
    return this.#descriptions;
  }

  counter<Label extends string = never>(spec: MetricSpec<Label>): Counter<Label> {
    return new Counter(this.#declare("counter", spec));
  }

  gauge<Label extends string = never>(spec: MetricSpec<Label>): Gauge<Label> {
    return new Gauge(this.#declare("gauge", spec));
  }

  histogram<Label extends string = never>(spec: MetricSpec<Label> & { buckets: number[] }): Histogram<Label> {
    return new Histogram(this.#declare("histogram", spec));
  }

  /** Exports values that a hot path counts by itself. A series disappears when `collect` no longer gives it. */
  collected(type: "counter" | "gauge", spec: MetricSpec<string>, collect: () => Sample[]): void {
    this.#registerCollected(type, spec, collect);
  }

  collectedHistogram(
    spec: MetricSpec<string> & { buckets: number[] },
    collect: () => Sample<Observations>[],
  ): void {
    const { name, buckets } = spec;
    this.#registerCollected("histogram", spec, () =>
      collect().flatMap(({ labels, value: { counts, count, sum } }) => {
        let below = 0;
        return [
          ...buckets.map((le, i) => ({
            metricName: `${name}_bucket`,
            labels: { le, ...labels },
            value: (below += counts[i] ?? 0),
          })),
          { metricName: `${name}_bucket`, labels: { le: "+Inf", ...labels }, value: count },
          { metricName: `${name}_sum`, labels, value: sum },
          { metricName: `${name}_count`, labels, value: count },
        ];
      }),
    );
  }

  /** Registers a function that runs before each scrape, to set gauges. */
  beforeScrape(collect: () => void | Promise<void>): void {
    this.#collectors.push(collect);
  }

  addProcessMetrics(): void {
    // The default 10 ms event-loop probe would be most of an idle process's CPU time.
    collectDefaultMetrics({ register: this.#registry, eventLoopMonitoringPrecision: 500 });
  }

  async render(): Promise<string> {
    for (const collect of this.#collectors) await collect();
    return this.#registry.metrics();
  }

  #registerCollected(
    type: MetricDescription["type"],
    spec: MetricSpec<string>,
    collect: () => Sample[],
  ): void {
    const { name, help } = this.#declare(type, spec);
    // The registry uses only `name` and `get`, although its types ask for a whole Gauge.
    const metric = { name, get: () => ({ name, help, type, values: collect() }) };
    this.#registry.registerMetric(metric as unknown as Gauge);
  }

  #declare<Spec extends MetricSpec<string>>(
    type: MetricDescription["type"],
    spec: Spec,
  ): Spec & { registers: Registry[] } {
    this.#descriptions.push({ name: spec.name, type, help: spec.help, labelNames: spec.labelNames ?? [] });
    return { ...spec, registers: [this.#registry] };
  }
}
