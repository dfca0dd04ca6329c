import { nextBoundary, overrideAt, overrideEnd, type Timetable } from "../../../shared/model/override.ts";

/** Timers do not follow a change of the system's clock, so a distant boundary is looked at again this often. */
const MAX_TIMER_MS = 60_000;

/** Tells whether a command or a schedule keeps an app asleep. The answer is cached until it can next change. */
export class ForcedSleep {
  readonly timetable: Timetable;
  readonly #onBoundary: () => void;
  #until: number | undefined;
  #validFrom = Infinity;
  #validUntil = -Infinity;
  #timer: NodeJS.Timeout | undefined;

  /** `onBoundary` is called once after each reading of `until`, at the latest when that may have changed. */
  constructor(timetable: Timetable, onBoundary: () => void) {
    this.timetable = timetable;
    this.#onBoundary = onBoundary;
  }

  /** The Unix time in milliseconds at which the sleep ends, which may be Infinity. Undefined if none is in force. */
  get until(): number | undefined {
    // A command stays on its object after it has run out, and must not cost each request a look at the clock.
    if (this.#validUntil === Infinity) return this.#until;
    const now = Date.now();
    if (now < this.#validFrom || now >= this.#validUntil) this.#evaluate(now);
    return this.#until;
  }

  close(): void {
    clearTimeout(this.#timer);
  }

  #evaluate(now: number): void {
    const { timetable } = this;
    this.#until = overrideAt(timetable, now)?.goal === "asleep" ? overrideEnd(timetable, now) : undefined;
    this.#validFrom = now;
    this.#validUntil = nextBoundary(timetable, now);
    clearTimeout(this.#timer);
    if (this.#validUntil === Infinity) return;
    const expire = (): void => {
      this.#validUntil = -Infinity;
      this.#onBoundary();
    };
    this.#timer = setTimeout(expire, Math.min(this.#validUntil - now, MAX_TIMER_MS)).unref();
  }
}
