/** Tells a one-off `kubectl scale` from someone who keeps resetting a workload's replicas. */

/** After this many resets in a row the replicas are contested, and the scaler only wakes the App. */
export const CONTESTED_AFTER = 3;
/** How long the other writer may take to reset the count again. GitOps tools sync about every three minutes. */
const SYNC_INTERVAL_MS = 200_000;

/** The latest series of external changes that each undid a write of ours. */
export interface Resets {
  readonly count: number;
  readonly lastAt: number;
}

export const NO_RESETS: Resets = { count: 0, lastAt: -Infinity };

/** `settleMs` is the longest that the scaler waits before it undoes a reset, and so provokes the next. */
export function addReset(
  { count, lastAt }: Resets,
  now: number,
  settleMs: number,
  backoffMs: number,
): Resets {
  const maxGapMs = 2 * settleMs + SYNC_INTERVAL_MS + (count >= CONTESTED_AFTER ? backoffMs : 0);
  return { count: now - lastAt < maxGapMs ? count + 1 : 1, lastAt: now };
}

export function isContested({ count, lastAt }: Resets, now: number, backoffMs: number): boolean {
  return count >= CONTESTED_AFTER && now - lastAt < backoffMs;
}
