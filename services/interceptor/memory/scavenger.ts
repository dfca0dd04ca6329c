import { repeat } from "../../../shared/runtime/clock.ts";
import type { Logger } from "../../../shared/runtime/log.ts";
import { releaseMemory } from "../../../shared/runtime/memory.ts";
import type { MemoryBudget } from "./budget.ts";

const INTERVAL_MS = 1000;
/** Freeing less than this is not worth the pause of a full garbage collection. */
const MIN_BYTES = 32 * 1024 * 1024;
/** Beyond this share of the container's limit, freed memory is returned even while a flood goes on. */
const CROWDED = 0.625;

/**
 * Returns freed memory to the operating system. It does so after a flood, because an idle process would keep that
 * memory, and near the container's limit, because memory freed by one kind of request may not suit the next.
 */
export async function runScavenger(budget: MemoryBudget, log: Logger, signal: AbortSignal): Promise<void> {
  let again = false;
  let residentAfterRelease = 0;
  await repeat(INTERVAL_MS, signal, async () => {
    budget.forgetUnusedNamespaces();
    const { used, peak, containerLimit } = budget;
    const subsided = peak - used >= Math.max(MIN_BYTES, peak / 2);
    const crowded =
      process.memoryUsage.rss() > Math.max(containerLimit * CROWDED, residentAfterRelease + MIN_BYTES);
    if (!subsided && !crowded && !again) return;
    // Node frees closed connections a little later than the budget counts them out, so run once more.
    again = subsided;
    if (subsided) budget.peak = used;
    await releaseMemory().catch((err: unknown) =>
      log.warn({ err }, "freed memory was not returned to the system"),
    );
    residentAfterRelease = process.memoryUsage.rss();
  });
}
