import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { monotonic, pause } from "./clock.ts";
import type { Logger } from "./log.ts";
import { ReleasePolicy } from "./release-policy.ts";

const REST_CHECK_MS = 10_000;

/**
 * Trades a little processor time for memory, since a cluster runs many shards and most are idle. The size of the young
 * generation cannot be changed in a running process, so the chart sets that.
 */
export function favourSmallMemory(components: readonly string[]): void {
  // By default the heap may grow to four times what is live before it is collected, and an idle process keeps all that.
  setFlagsFromString("--heap-growing-percent=20");
  if (components.includes("interceptor")) {
    // After many requests were held, V8 would take every request to be long-lived, and allocate it where only a full collection frees it.
    setFlagsFromString("--no-allocation-site-pretenuring");
    // The young generation is so small that waiting for helper threads takes longer than collecting it.
    return setFlagsFromString("--no-parallel-scavenge");
  }
  // The controller and the scaler mostly wait for the API server, so the optimizing compiler costs more than it saves.
  setFlagsFromString("--optimize-for-size");
  setFlagsFromString("--no-opt");
}

/**
 * Returns unused memory to the system, which stops the process for a full collection. V8 collects garbage only when
 * it allocates, and glibc by itself returns only the top of its heap. Rejects with another C library.
 */
export async function releaseMemory(): Promise<void> {
  setFlagsFromString("--expose-gc");
  runInNewContext('gc({ type: "major", execution: "sync", flavor: "last-resort" })');
  const { default: koffi } = await import("koffi");
  koffi.load("libc.so.6").func("int malloc_trim(size_t pad)")(0);
}

/** Releases memory whenever the process has grown and then come to rest, as after its start or a burst of work. */
export async function releaseMemoryAtRest(log: Logger, signal: AbortSignal): Promise<void> {
  const policy = new ReleasePolicy();
  while (!signal.aborted) {
    const before = process.cpuUsage();
    await pause(REST_CHECK_MS, signal);
    const { user, system } = process.cpuUsage(before);
    const cpuShare = (user + system) / 1000 / REST_CHECK_MS;
    if (signal.aborted || !policy.isDue(cpuShare, process.memoryUsage.rss(), monotonic())) continue;
    await releaseMemory().catch((err: unknown) =>
      log.debug({ err }, "freed memory was not returned to the system"),
    );
    policy.released(process.memoryUsage.rss(), monotonic());
  }
}
