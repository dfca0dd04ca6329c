import type { LoadMessage } from "../../../shared/protocol/load-stream.ts";
import type { Period } from "./history.ts";

/** Reports may seem to come this much more slowly than they do, so that their times catch up with a clock that has drifted. */
const CATCH_UP = 1.02;

/**
 * Places one interceptor's reports on the scaler's clock. They follow each other without a gap, however long each was on its
 * way. If they were placed by their arrival, a late one would overlap the next, and that load would count twice.
 */
export class ReportTimes {
  /** The end of the last finished round of samples. Undefined until the greeting is over. */
  #lastEnd: number | undefined;
  #round: Period | undefined;

  record({ type }: LoadMessage, now: number): void {
    if (type === "hello") this.#lastEnd = this.#round = undefined;
    if (type !== "tick") return;
    // The first round after the greeting reaches back before it.
    this.#lastEnd = this.#lastEnd === undefined ? -Infinity : (this.#round?.to ?? now);
    this.#round = undefined;
  }

  /** The time that a sample covers. It is shorter than the span if the round before has been placed too late. */
  place(spanMs: number, now: number): Period {
    const lastEnd = this.#lastEnd ?? -Infinity;
    const to = lastEnd === -Infinity ? now : Math.min(now, lastEnd + spanMs * CATCH_UP);
    return (this.#round = { from: Math.max(lastEnd, to - spanMs), to });
  }
}
