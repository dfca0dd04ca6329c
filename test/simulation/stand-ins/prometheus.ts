/** A Prometheus that scrapes a gateway's request counters, and knows the queries `requests` and `age`. */
import type { Scheduler } from "../machine/scheduler.ts";
import { current } from "./current.ts";

const SCRAPE_MS = 1000;

export class Prometheus {
  state: "up" | "down" | "not scraping" = "up";
  /** The gateway's counters, by `namespace/service`. */
  readonly counters = new Map<string, number>();
  readonly #scheduler: Scheduler;
  #scraped = { at: 0, counters: new Map<string, number>() };

  constructor(scheduler: Scheduler) {
    this.#scheduler = scheduler;
  }

  start(): void {
    if (this.state === "up") this.#scraped = { at: this.#scheduler.now, counters: new Map(this.counters) };
    this.#scheduler.after(SCRAPE_MS, () => this.start());
  }

  answer(query: string): Map<string, number> {
    if (this.state === "down") throw new Error("ECONNREFUSED");
    const { at, counters } = this.#scraped;
    return query === "age" ? new Map([["", (this.#scheduler.now - at) / 1000]]) : counters;
  }
}

export function queryPrometheus(_settings: unknown, query: string, signal: AbortSignal) {
  const { scheduler, prometheus } = current.world;
  return scheduler.call(scheduler.random.between(1, 30), () => prometheus.answer(query), signal);
}
