// Imported, so that they stay real where a test fakes the global ones.
import { performance } from "node:perf_hooks";
import { setTimeout } from "node:timers/promises";

const cleanups: (() => unknown)[] = [];

export function onCleanup(cleanup: () => unknown) {
  cleanups.push(cleanup);
}

/** Stops everything that was started since the last call, newest first. */
export async function cleanUp() {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
}

/** The timeout only ends a test that has failed, so it is far beyond what a busy machine needs. */
export async function until(condition: () => unknown, timeoutMs = 60_000) {
  const deadline = performance.now() + timeoutMs;
  while (!(await condition())) {
    if (performance.now() > deadline) throw new Error(`still false: ${condition.toString()}`);
    await setTimeout(5);
  }
}
