import { isNamed } from "../http/fields.ts";

const LONGEST_TIMER_MS = 2 ** 31 - 1;
/** gRPC's units in milliseconds, from the finest. */
const UNITS: Readonly<Record<string, number>> = { n: 1e-6, u: 1e-3, m: 1, S: 1000, M: 60_000, H: 3_600_000 };
const MAX_AMOUNT = 99_999_999;

/** Starts a timer, unless `ms` is 0, which turns any timeout off. */
export function startTimeout(ms: number, onExpiry: () => void): NodeJS.Timeout | undefined {
  return ms > 0 ? setTimeout(onExpiry, Math.min(ms, LONGEST_TIMER_MS)) : undefined;
}

/**
 * Subtracts the time that a call has waited from its `grpc-timeout`, so that the app stops when the client does.
 * Returns false if no time is left. An invalid value is passed on for the app to refuse.
 */
export function spendGrpcTimeout(fields: string[], waitedMs: number): boolean {
  const leftMs = grpcTimeoutOf(fields) - waitedMs;
  if (leftMs === Infinity) return true;
  if (leftMs <= 0) return false;
  const [finest, ms] = Object.entries(UNITS).find(([, ms]) => leftMs / ms <= MAX_AMOUNT)!;
  fields[indexOfGrpcTimeout(fields) + 1] = `${Math.ceil(leftMs / ms)}${finest}`;
  return true;
}

/** In milliseconds. Infinity if the call has none, or an invalid one. */
export function grpcTimeoutOf(fields: readonly string[]): number {
  const index = indexOfGrpcTimeout(fields);
  const [, amount, unit] = (index >= 0 && /^(\d{1,8})([numSMH])$/.exec(fields[index + 1]!)) || [];
  return unit === undefined ? Infinity : Number(amount) * UNITS[unit]!;
}

function indexOfGrpcTimeout(fields: readonly string[]): number {
  return fields.findIndex((name, i) => i % 2 === 0 && isNamed(name, "grpc-timeout"));
}
