/** Times and durations as people read them. */
import { timestamp } from "../../../shared/kube/conditions.ts";

const UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
] as const;

/** RFC 3339, in UTC and in whole seconds, as Kubernetes writes times. */
export function formatTime(ms: number): string {
  return timestamp(new Date(ms));
}

/** The largest unit and the one below it, such as `1h30m` or `45s`. */
export function formatDuration(ms: number): string {
  const seconds = Math.round(ms / 1000);
  const largest = UNITS.findIndex(([, size]) => seconds >= size);
  if (largest < 0) return "0s";
  const shown = UNITS.slice(largest, largest + 2);
  const step = shown.at(-1)![1];
  const rounded = Math.round(seconds / step) * step;
  if (rounded !== seconds) return formatDuration(rounded * 1000);
  return shown
    .map(([unit, size], i) => [Math.floor((i > 0 ? seconds % shown[0]![1] : seconds) / size), unit] as const)
    .flatMap(([amount, unit]) => (amount > 0 ? `${amount}${unit}` : []))
    .join("");
}

/** Such as `2030-01-31T18:00:00Z (in 2h)`. Text that is no time stays as it is, since tenants can write a status. */
export function describeTime(time: string | number, now: number): string {
  const ms = new Date(time).getTime();
  if (Number.isNaN(ms)) return String(time);
  return `${formatTime(ms)} (${ms > now ? `in ${formatDuration(ms - now)}` : `${formatDuration(now - ms)} ago`})`;
}
