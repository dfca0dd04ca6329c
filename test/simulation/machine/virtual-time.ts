/** Puts this Node process's clocks, timers and chance in the hands of a Scheduler. */
import { syncBuiltinESMExports } from "node:module";
import timers from "node:timers/promises";
import type { Scheduler, Task } from "./scheduler.ts";

const EPOCH = Date.UTC(2030, 0, 1);
/** Keeps monotonic clocks positive, whatever the skew. */
const UPTIME_MS = 10_000_000;

let scheduler: Scheduler;

class Timer {
  task: Task;
  readonly #start: () => Task;

  constructor(run: () => void, ms: number, repeats: boolean) {
    const { current } = scheduler;
    const fire = (): void => {
      if (repeats) this.task = this.#start();
      run();
    };
    this.#start = () => scheduler.after(Math.max(1, ms), fire, current, true);
    this.task = this.#start();
  }

  unref(): this {
    return this;
  }
}

function cancel(timer: Timer | undefined): void {
  if (timer) timer.task.run = undefined;
}

function sleep(ms: number, value?: unknown, { signal }: { signal?: AbortSignal } = {}): Promise<unknown> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const abort = (): void => (cancel(timer), reject(signal?.reason));
    const timer = new Timer(() => (signal?.removeEventListener("abort", abort), resolve(value)), ms, false);
    signal?.addEventListener("abort", abort);
  });
}

/** Node never collects a combined signal that has a listener, and with it would keep every abandoned process. */
function firstOf(signals: AbortSignal[]): AbortSignal {
  const first = new AbortController();
  for (const signal of signals) {
    if (signal.aborted) return AbortSignal.abort(signal.reason);
    signal.addEventListener("abort", () => first.abort(signal.reason), { once: true });
  }
  return first.signal;
}

/** What `Date.now()` gives in a process with this skew. */
export function wallClock(skewMs: number): number {
  return Math.floor(EPOCH + scheduler.now + skewMs);
}

class VirtualDate extends Date {
  constructor(value: number | string = VirtualDate.now()) {
    super(value);
  }

  static override now(): number {
    return wallClock(scheduler.current.skewMs);
  }
}

export function takeOverTime(next: Scheduler): void {
  scheduler = next;
  Object.assign(globalThis, {
    Date: VirtualDate,
    setTimeout: (run: () => void, ms: number) => new Timer(run, ms, false),
    setInterval: (run: () => void, ms: number) => new Timer(run, ms, true),
    setImmediate: (run: () => void) => scheduler.after(0, run, scheduler.current),
    clearTimeout: cancel,
    clearInterval: cancel,
  });
  Object.assign(timers, {
    setTimeout: sleep,
    setImmediate: () => new Promise<void>((resolve) => scheduler.after(0, resolve, scheduler.current)),
  });
  performance.now = () => UPTIME_MS + scheduler.now + scheduler.current.skewMs;
  Math.random = () => scheduler.random.next();
  AbortSignal.timeout = (ms) => {
    const controller = new AbortController();
    scheduler.after(ms, () => controller.abort("timed out"), scheduler.current, true);
    return controller.signal;
  };
  AbortSignal.any = firstOf;
  syncBuiltinESMExports();
}
