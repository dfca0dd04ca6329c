import { monotonic } from "../../../shared/runtime/clock.ts";
import type { MetricCollector } from "../collector/metric-collector.ts";
import type { Write } from "../policy/decide.ts";
import type { TrackedApp } from "../policy/scale-cache.ts";
import { firstWakeCall, wakeAtZero } from "../policy/wake.ts";
import type { TargetClient } from "./client.ts";

/** Wakes Apps for requests, and those that must not sleep. It runs in every scaler replica, and waits for no limiter and no timer. */
export class Waker {
  readonly #collector: MetricCollector;
  readonly #client: TargetClient;
  readonly #waking = new WeakSet<TrackedApp>();

  constructor(collector: MetricCollector, client: TargetClient) {
    this.#collector = collector;
    this.#client = client;
  }

  /** Call this when an App changes, and when its load is reported. */
  async wakeIfNeeded(tracked: TrackedApp): Promise<void> {
    const wanted = this.#wantedWrite(tracked);
    if (this.#waking.has(tracked) || !wanted) return;
    const firstCall = firstWakeCall(tracked, monotonic());
    if (!firstCall) return;

    this.#waking.add(tracked);
    const { cache } = tracked;
    // Only a request is in such a hurry that a write is worth trying on a guess.
    const asleep =
      (firstCall === "write" && wanted.reason.type === "Request") ||
      ((await this.#client.readReplicas(tracked)) && cache.scale?.replicas === 0);
    const write = asleep && this.#wantedWrite(tracked);
    // If another replica woke the App first, read its count. Otherwise each further report would cause another write.
    if (write && (await this.#client.writeReplicas(tracked, write)) && cache.stale) {
      await this.#client.readReplicas(tracked);
    }
    this.#waking.delete(tracked);
  }

  #wantedWrite({ app }: TrackedApp): Write | undefined {
    const now = monotonic();
    return wakeAtZero(app, this.#collector.activity(app.trafficKeys, now), now);
  }
}
