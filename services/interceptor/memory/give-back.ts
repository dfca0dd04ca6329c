import { collectGarbage } from "../../../shared/process/memory.ts";
import { repeat } from "../../../shared/process/time.ts";
import type { MemoryBudget } from "./budget.ts";

const INTERVAL_MS = 2000;
/** Less than this is not worth the pause of a full collection. */
const MIN_BYTES = 32 * 1024 * 1024;

/** Returns a flood's memory to the system once it has ebbed. V8 collects only when it allocates, so an idle process would keep it. */
export async function giveMemoryBack(budget: MemoryBudget, signal: AbortSignal): Promise<void> {
  let again = false;
  await repeat(INTERVAL_MS, signal, () => {
    const { used, peak } = budget;
    const ebbed = peak - used >= Math.max(MIN_BYTES, peak / 2);
    if (ebbed) budget.peak = used;
    if (ebbed || again) collectGarbage();
    // Node lets go of closed connections a little later than the budget does.
    again = ebbed;
  });
}
