/** Parses an Environment's `spec.schedule`. */
import { Temporal } from "temporal-polyfill";
import type { EnvironmentSpec } from "./environment.ts";
import { quote, SpecError } from "./spec-error.ts";

export const MINUTES_PER_DAY = 24 * 60;
const DAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

export type Goal = "awake" | "asleep";

export interface Window {
  readonly goal: Goal;
  /** The days on which it begins, from 1 for Monday to 7 for Sunday. */
  readonly days: readonly number[];
  /** Minutes on the wall clock since that day began. `to` is above 1440 if the window crosses midnight. */
  readonly from: number;
  readonly to: number;
}

export interface WeeklySchedule {
  readonly timeZone: string;
  readonly windows: readonly Window[];
}

export function parseSchedule(spec: NonNullable<EnvironmentSpec["schedule"]>): WeeklySchedule {
  const windowsOf = (goal: Goal): Window[] =>
    (spec[goal] ?? []).map((window, i) => {
      const field = `spec.schedule.${goal}[${i}]`;
      const from = parseTime(`${field}.from`, window.from);
      const to = parseTime(`${field}.to`, window.to);
      if (from === MINUTES_PER_DAY)
        throw new SpecError(
          `${field}.from`,
          'a window cannot begin at "24:00"; write "00:00" and the next day',
        );
      if (from === to)
        throw new SpecError(`${field}.to`, 'it equals from; for a whole day, write from "00:00" to "24:00"');
      const days = parseDays(`${field}.days`, window.days);
      return { goal, days, from, to: to < from ? to + MINUTES_PER_DAY : to };
    });
  return { timeZone: parseTimeZone(spec.timeZone), windows: [...windowsOf("awake"), ...windowsOf("asleep")] };
}

function parseTimeZone(text: string): string {
  try {
    return new Temporal.ZonedDateTime(0n, text.trim()).timeZoneId;
  } catch {
    const remedy = `${quote(text)} is not a time zone; write an IANA name, such as Europe/Berlin or UTC`;
    throw new SpecError("spec.schedule.timeZone", remedy);
  }
}

function parseTime(field: string, text: string): number {
  const [, hours, minutes] = /^(\d{1,2}):([0-5]\d)$/.exec(text.trim()) ?? [];
  const total = Number(hours) * 60 + Number(minutes);
  if (total <= MINUTES_PER_DAY) return total;
  throw new SpecError(field, `${quote(text)} is not a time of day; write one from "00:00" to "24:00"`);
}

/** Reads days and ranges, such as `Mon-Wed, Sat`. A range may wrap round, as `Fri-Mon` does. */
function parseDays(field: string, text = ""): number[] {
  const days = (text.trim() || "mon-sun").split(",").flatMap((range) => {
    const ends = range.split(/[-–]/).map((day) => day.trim().toLowerCase());
    const [first = -1, last = first] = ends.map((day) =>
      DAYS.findIndex((name) => day.length >= 3 && name.startsWith(day)),
    );
    if (first < 0 || last < 0 || ends.length > 2)
      throw new SpecError(
        field,
        `${quote(range.trim())} names no days; write such as "Mon-Fri" or "Sat,Sun"`,
      );
    return Array.from({ length: ((last - first + 7) % 7) + 1 }, (_, i) => ((first + i) % 7) + 1);
  });
  return [...new Set(days)].sort((a, b) => a - b);
}
