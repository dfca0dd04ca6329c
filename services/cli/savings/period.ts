/** The time that a report covers, and the moments at which it looks at each App. */

export interface Period {
  /** In Unix seconds. It lies halfway between two whole seconds, and so never on a step. */
  readonly end: number;
  readonly seconds: number;
  readonly stepSeconds: number;
  /** How many steps lie in the period. Prometheus puts them on the multiples of `stepSeconds`. */
  readonly steps: number;
}

const UNIT_SECONDS: Readonly<Record<string, number>> = { w: 604_800, d: 86_400, h: 3600, m: 60, s: 1 };
const TERM = /(\d+(?:\.\d+)?)([wdhms])/g;
const MAX_SECONDS = 366 * 86_400;
const DEFAULT_STEPS = 1000;
/** Prometheus has the same limit for the points of a graph. */
const MAX_STEPS = 11_000;

export const SPAN_HINT = "Write a duration from 1s to 366d, such as 90m, 36h, 7d or 2w.";

/** Parses a duration that may have days and weeks, to whole seconds. Gives undefined if it is malformed or out of range. */
export function parseSpan(text: string): number | undefined {
  const spelled = text.toLowerCase().replaceAll(/(?<![\d.])\s+|\s+(?![\d.])/g, "");
  if (spelled.length > 64 || spelled.replaceAll(TERM, "") !== "") return undefined;
  let seconds = 0;
  for (const [, amount, unit = ""] of spelled.matchAll(TERM))
    seconds += Number(amount) * (UNIT_SECONDS[unit] ?? 0);
  return seconds >= 1 && seconds <= MAX_SECONDS ? Math.round(seconds) : undefined;
}

/**
 * The period that ends at `nowMs`. The default step is a prime number of seconds. With a round one, such as 600, every
 * step would find an app that a check wakes every ten minutes in the same state.
 */
export function periodOf(
  nowMs: number,
  seconds: number,
  stepSeconds = nextPrime(Math.ceil(seconds / DEFAULT_STEPS)),
): Period {
  const shortest = Math.ceil(seconds / MAX_STEPS);
  if (stepSeconds < shortest || stepSeconds > seconds)
    throw new Error(`--step: for this period, write a duration from ${shortest}s to ${seconds}s`);
  // Prometheus 2 counts a step that falls on the very start of a range, and Prometheus 3 does not.
  const end = Math.floor(nowMs / 1000) + 0.5;
  const steps = Math.floor(end / stepSeconds) - Math.floor((end - seconds) / stepSeconds);
  return { end, seconds, stepSeconds, steps };
}

/**
 * The end of a period whose data begins late, with finer steps, or else the period itself. Without this, a week's steps
 * would miss all of an installation that is five minutes old. `firstTime` is the first step with data, if any has.
 */
export function zoomIn(period: Period, firstTime = period.end): Period {
  const seconds = Math.ceil(period.end - firstTime + period.stepSeconds);
  return seconds * 2 > period.seconds ? period : periodOf(period.end * 1000, seconds);
}

/** The hours that a number of steps stand for. All the steps of a period make exactly its length. */
export function hoursOf(steps: number, period: Period): number {
  return (steps / period.steps) * (period.seconds / 3600);
}

/** Leaves 1 as it is. */
function nextPrime(from: number): number {
  for (let divisor = 2; divisor * divisor <= from; divisor++)
    if (from % divisor === 0) return nextPrime(from + 1);
  return from;
}
