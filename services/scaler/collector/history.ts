import { type LoadSample, REPORT_INTERVAL_MS } from "../../../shared/protocol/load-stream.ts";

export type Metric = "concurrency" | "rate";

/** A run of whole seconds on the scaler's clock, from `first` up to but not including `end`. */
export interface Seconds {
  readonly first: number;
  readonly end: number;
}

/** A stretch of the scaler's clock, in milliseconds. */
export interface Period {
  readonly from: number;
  readonly to: number;
}

/** The latest window for which every interceptor has reported, ending on a multiple of the granularity. */
export function latestWindow(now: number, windowMs: number, granularityMs = 1000): Seconds {
  const step = Math.ceil(granularityMs / 1000);
  const end = Math.floor((now - REPORT_INTERVAL_MS) / 1000 / step) * step;
  return { first: end - Math.ceil(windowMs / 1000), end };
}

/** One route's load by the second, summed over all interceptors. A second without an entry had none. */
export class LoadHistory {
  readonly #seconds = new Map<number, Record<Metric, number>>();

  /**
   * Spreads a sample over the time that it covers. Booking it all on arrival would now and then put two reports
   * in one second and none in the next, which is 17 % of noise in a window of six.
   */
  add(
    { spanMs, arrivals, busyMs }: Pick<LoadSample, "spanMs" | "arrivals" | "busyMs">,
    period: Period,
    keepMs: number,
  ): void {
    if (spanMs === 0) return;
    const { to } = period;
    const from = Math.max(period.from, to - keepMs);
    for (let second = Math.floor(from / 1000); second * 1000 < to; second++) {
      const share = (Math.min(to, (second + 1) * 1000) - Math.max(from, second * 1000)) / spanMs;
      const load = this.#seconds.get(second) ?? { concurrency: 0, rate: 0 };
      load.concurrency += (busyMs / 1000) * share;
      load.rate += arrivals * share;
      this.#seconds.set(second, load);
    }
  }

  average(metric: Metric, { first, end }: Seconds): number {
    let sum = 0;
    for (const [second, load] of this.#seconds) {
      if (second >= first && second < end) sum += load[metric];
    }
    return sum / (end - first);
  }

  forgetBefore(time: number): void {
    for (const second of this.#seconds.keys()) {
      if ((second + 1) * 1000 < time) this.#seconds.delete(second);
    }
  }
}
