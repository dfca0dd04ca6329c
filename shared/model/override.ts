/** What commands and a schedule ask of an App at a given time. All times are Unix times in milliseconds. */
import { Temporal } from "temporal-polyfill";
import type { Command } from "../api/command.ts";
import type { Goal, WeeklySchedule } from "../api/schedule.ts";
import type { ServedRoute } from "./served-route.ts";

const DAY_MS = 86_400_000;
/** A schedule that has not changed its goal for this long never will. */
const HORIZON_MS = 8 * DAY_MS;
const MAX_CACHED_DAYS = 64;

export interface Timetable {
  readonly commands: readonly Command[];
  readonly schedule?: WeeklySchedule | undefined;
}

/** A goal that holds whatever the traffic. */
export interface Override {
  readonly goal: Goal;
  readonly by: "Command" | "Schedule";
}

interface Period {
  readonly goal: Goal;
  readonly start: number;
  readonly end: number;
}

const NO_TIMETABLE: Timetable = { commands: [] };

/** The commands and the schedule that apply to a route object's requests. A pause wins over both. */
export function timetableOf({ route, environment }: Pick<ServedRoute, "route" | "environment">): Timetable {
  if (environment) return environment.pausedBy ? NO_TIMETABLE : environment;
  return route.scaling.pause ? NO_TIMETABLE : route.scaling;
}

/** A command wins over the schedule. Where two commands or two windows disagree, `awake` wins. */
export function overrideAt({ commands, schedule }: Timetable, now: number): Override | undefined {
  const commanded = winner(commands.filter(({ until }) => now < until));
  if (commanded) return { goal: commanded, by: "Command" };
  const scheduled = winner(periodsNear(schedule, now).filter(({ start, end }) => start <= now && now < end));
  return scheduled && { goal: scheduled, by: "Schedule" };
}

/** The next time at which `overrideAt` may give another answer. With a schedule it is at most a day away. */
export function nextBoundary({ commands, schedule }: Timetable, now: number): number {
  const times = [
    ...commands.map(({ until }) => until),
    ...periodsNear(schedule, now).flatMap(({ start, end }) => [start, end]),
    schedule ? now + DAY_MS : Infinity,
  ];
  return Math.min(...times.filter((time) => time > now));
}

/** The first time from `from` on at which the goal is or is not the given one. Infinity if there is none. */
export function firstTime(timetable: Timetable, from: number, test: (goal?: Goal) => boolean): number {
  // While a command is in force, the schedule's boundaries make no difference.
  const commands = { commands: timetable.commands };
  const horizon = Math.max(from, ...timetable.commands.map(({ until }) => until)) + HORIZON_MS;
  for (let time = from; time <= horizon;) {
    const override = overrideAt(timetable, time);
    if (test(override?.goal)) return time;
    time = nextBoundary(override?.by === "Command" ? commands : timetable, time);
  }
  return Infinity;
}

/** When the present goal ends, counting windows and commands that follow one another as one. */
export function overrideEnd(timetable: Timetable, now: number): number {
  const present = overrideAt(timetable, now)?.goal;
  return firstTime(timetable, now, (goal) => goal !== present);
}

function winner(inForce: readonly { goal: Goal }[]): Goal | undefined {
  return inForce.some(({ goal }) => goal === "awake") ? "awake" : inForce[0]?.goal;
}

const periodsByDay = new WeakMap<WeeklySchedule, Map<number, Period[]>>();

/** The periods that begin within two days of `now`. In any zone, those include all that touch the next 24 hours. */
function periodsNear(schedule: WeeklySchedule | undefined, now: number): Period[] {
  if (!schedule) return [];
  const cache = periodsByDay.get(schedule) ?? new Map<number, Period[]>();
  periodsByDay.set(schedule, cache);
  if (cache.size > MAX_CACHED_DAYS) cache.clear();
  return [-2, -1, 0, 1, 2].flatMap((offset) => {
    const day = Math.floor(now / DAY_MS) + offset;
    if (!cache.has(day)) cache.set(day, periodsOn(schedule, day));
    return cache.get(day)!;
  });
}

/**
 * `day` counts from 1970-01-01. A time that daylight saving skips moves forward by the length of the gap, and of one that
 * it repeats, the first counts.
 */
function periodsOn({ timeZone, windows }: WeeklySchedule, day: number): Period[] {
  const midnight = new Temporal.PlainDateTime(1970, 1, 1).add({ days: day });
  const at = (minutes: number): number =>
    midnight.add({ minutes }).toZonedDateTime(timeZone).epochMilliseconds;
  return windows
    .filter(({ days }) => days.includes(midnight.dayOfWeek))
    .map(({ goal, from, to }) => ({ goal, start: at(from), end: at(to) }));
}
