/** The one module that knows the Prometheus client. */
import { setImmediate as nextIteration } from "node:timers/promises";
import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from "prom-client";
import {
  expose,
  histogramFormat,
  type Observations,
  type Sample,
  scalarFormat,
  type SeriesFormat,
} from "./exposition.ts";

export type { Counter, Gauge, Histogram, Observations, Sample };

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

/** Most scrapes are one chunk, so that they do not wait for many iterations of an overloaded event loop. */
const CHUNK_LENGTH = 128 * 1024;

/** One process's metrics. Every series gets the label `shard`. */
export class Metrics {
  readonly #registry = new Registry();
  readonly #descriptions: MetricDescription[] = [];
  readonly #collectors: (() => void | Promise<void>)[] = [];
  readonly #collected: (() => Iterable<string>)[] = [];
  readonly #commonLabels: Sample["labels"];

  constructor(shard: string) {
    this.#commonLabels = { shard };
    this.#registry.setDefaultLabels(this.#commonLabels);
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
    this.#registerCollected(type, spec, collect, scalarFormat(spec.name));
  }

  collectedHistogram(
    spec: MetricSpec<string> & { buckets: number[] },
    collect: () => Sample<Observations>[],
  ): void {
    this.#registerCollected("histogram", spec, collect, histogramFormat(spec.name, spec.buckets));
  }

  /** Registers a function that runs before each scrape, to set gauges. */
  beforeScrape(collect: () => void | Promise<void>): void {
    this.#collectors.push(collect);
  }

  addProcessMetrics(): void {
    // The default 10 ms event-loop probe would be most of an idle process's CPU time.
    collectDefaultMetrics({ register: this.#registry, eventLoopMonitoringPrecision: 500 });
  }

  /** Gives the text of a scrape in chunks, and lets other work run between them. */
  async *scrape(): AsyncGenerator<string> {
    for (const collect of this.#collectors) await collect();
    let chunk = await this.#registry.metrics();
    for (const linesOf of this.#collected) {
      for (const lines of linesOf()) {
        if ((chunk += lines).length < CHUNK_LENGTH) continue;
        yield chunk;
        chunk = "";
        await nextIteration();
      }
    }
    yield chunk;
  }

  async render(): Promise<string> {
    return (await Array.fromAsync(this.scrape())).join("");
  }

  #registerCollected<Value>(
    type: MetricDescription["type"],
    spec: MetricSpec<string>,
    collect: () => Sample<Value>[],
    format: SeriesFormat<Value>,
  ): void {
    const { name, help } = this.#declare(type, spec);
    this.#collected.push(() => expose({ name, type, help }, collect(), format, this.#commonLabels));
  }

  #declare<Spec extends MetricSpec<string>>(
    type: MetricDescription["type"],
    spec: Spec,
  ): Spec & { registers: Registry[] } {
    this.#descriptions.push({ name: spec.name, type, help: spec.help, labelNames: spec.labelNames ?? [] });
    return { ...spec, registers: [this.#registry] };
  }
}
