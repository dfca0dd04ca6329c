import type { Logger } from "../../../shared/runtime/log.ts";
import { releaseMemory } from "../../../shared/runtime/memory.ts";
import { repeat } from "../../../shared/runtime/clock.ts";
import type { MemoryBudget } from "./budget.ts";

const INTERVAL_MS = 1000;
/** Less than this is not worth the pause of a full collection. */
const MIN_BYTES = 32 * 1024 * 1024;
/** Beyond this share of the container's limit, freed memory is returned even while a flood goes on. */
const CROWDED = 0.625;

/**
 * Returns freed memory to the system: after a flood, since an idle process would keep it, and near the container's
 * limit, since what one kind of request has freed may be of no use to the next.
 */
export async function runScavenger(budget: MemoryBudget, log: Logger, signal: AbortSignal): Promise<void> {
  let again = false;
  let residentAfterRelease = 0;
  await repeat(INTERVAL_MS, signal, async () => {
    const { used, peak, containerLimit } = budget;
    const ebbed = peak - used >= Math.max(MIN_BYTES, peak / 2);
    const crowded =
      process.memoryUsage.rss() > Math.max(containerLimit * CROWDED, residentAfterRelease + MIN_BYTES);
    if (!ebbed && !crowded && !again) return;
    // Node lets go of closed connections a little later than the budget does.
    again = ebbed;
    if (ebbed) budget.peak = used;
    await releaseMemory().catch((err: unknown) =>
      log.warn({ err }, "freed memory was not returned to the system"),
    );
    residentAfterRelease = process.memoryUsage.rss();
  });
}
