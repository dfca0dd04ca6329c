const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** A timer, or none if `ms` is 0, which turns any timeout off. */
export function startDeadline(ms: number, onExpiry: () => void): NodeJS.Timeout | undefined {
  return ms > 0 ? setTimeout(onExpiry, Math.min(ms, LONGEST_TIMER_MS)) : undefined;
}
