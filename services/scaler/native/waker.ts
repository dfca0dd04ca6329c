import { REPORT_INTERVAL_MS } from "../../../shared/protocol/load-stream.ts";
import { monotonic } from "../../../shared/runtime/clock.ts";
import type { App } from "../app.ts";
import type { LoadLedger } from "../load/ledger.ts";
import { hasPods } from "../situation.ts";
import type { Actuator } from "./actuator.ts";
import { wakeUp } from "./decide.ts";

/** Shorter than the least idle time, so that no replica wakes an app for the request after which the leader put it to sleep. */
const RECENT_MS = 2 * REPORT_INTERVAL_MS;
/** How often an app that has requests but no ready pod is looked at again. */
const RECHECK_MS = 1500;

/** Wakes apps. It runs in every replica, leader or not, and waits for no queue and no timer. */
export class Waker {
  readonly #ledger: LoadLedger;
  readonly #actuator: Actuator;
  readonly #busy = new WeakSet<App>();

  constructor(ledger: LoadLedger, actuator: Actuator) {
    this.#ledger = ledger;
    this.#actuator = actuator;
  }

  /** Call when an app's load is reported or its situation changes. */
  consider(app: App): void {
    const { replicas, situation } = app;
    if (this.#busy.has(app) || !this.#wanted(app)) return;
    const troubled = replicas.problem !== undefined || replicas.refusal !== undefined;
    const asleep = replicas.doubted ? !hasPods(situation) : replicas.scale?.replicas === 0;
    if (asleep && !troubled) void this.#wake(app, "at once");
    else if (situation.pods !== "ready" && monotonic() - replicas.askedAt >= RECHECK_MS) {
      void this.#wake(app, "after a read");
    }
  }

  #wanted({ situation: { duty, keys } }: App): boolean {
    if (!duty || duty.route.scaling.pause) return false;
    const now = monotonic();
    return now - this.#ledger.activity(keys, now).lastActiveAt < RECENT_MS;
  }

  async #wake(app: App, when: "at once" | "after a read"): Promise<void> {
    this.#busy.add(app);
    const asleep =
      when === "at once" || ((await this.#actuator.read(app)) && app.replicas.scale?.replicas === 0);
    const { duty } = app.situation;
    if (asleep && duty && this.#wanted(app)) {
      const change = wakeUp({ min: duty.route.scaling.min, hpaMin: duty.hpaMin });
      // Where another replica was first, learn its count, or each further report would cause another write.
      if ((await this.#actuator.apply(app, 0, change)) && app.replicas.doubted)
        await this.#actuator.read(app);
    }
    this.#busy.delete(app);
  }
}
