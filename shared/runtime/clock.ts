import { setTimeout } from "node:timers/promises";

/** Milliseconds on a clock that never jumps. Only differences between its readings mean anything. */
export type Clock = () => number;

export const monotonic: Clock = () => performance.now();

/** Waits, but returns early and without an error once the signal aborts. */
export async function pause(ms: number, signal?: AbortSignal): Promise<void> {
  await setTimeout(Math.max(ms, 0), undefined, { signal }).catch(() => undefined);
}

/** Runs `task` now and after each interval until the signal aborts. Runs never overlap. */
export async function repeat(
  intervalMs: number,
  signal: AbortSignal,
  task: () => void | Promise<void>,
): Promise<void> {
  while (!signal.aborted) {
    await task();
    await pause(intervalMs, signal);
  }
}

export function untilAborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal.aborted) resolve();
    else signal.addEventListener("abort", () => resolve(), { once: true });
  });
}

/** Gives the delay after the nth failure in a row, from 1. The limit doubles up to a cap, and the delay is 50 to 100% of it. */
export function backoff(failures: number, baseMs: number, capMs: number, random = Math.random()): number {
  const ceiling = Math.min(capMs, baseMs * 2 ** (failures - 1));
  return Math.round((ceiling * (1 + random)) / 2);
}
