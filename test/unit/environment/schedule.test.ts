import { describe, expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { parseCommands } from "../../../shared/api/command.ts";
import { parseSchedule } from "../../../shared/api/schedule.ts";
import { nextBoundary, overrideAt, overrideEnd } from "../../../shared/model/override.ts";
import { seeded } from "../../support/seeded.ts";

const at = Date.parse;
const timetable = (schedule: any, commands: any[] = []) => ({
  commands,
  schedule: parseSchedule({ timeZone: "Europe/Berlin", ...schedule }),
});

/** Each change of the goal between two times, in UTC. */
function changes(schedule: any, from: string, to: string): string[] {
  const table = timetable(schedule);
  const found = [];
  for (let time = overrideEnd(table, at(from)); time < at(to); time = overrideEnd(table, time))
    found.push(`${new Date(time).toISOString().slice(5, 16)} ${overrideAt(table, time)?.goal ?? "free"}`);
  return found;
}

describe("a window", () => {
  test("is in its zone's time, on its days only", () => {
    const awake = [{ days: "Thu-Fri", from: "08:00", to: "18:00" }];
    expect(changes({ awake }, "2027-01-06T00:00Z", "2027-01-13T00:00Z")).toEqual([
      "01-07T07:00 awake",
      "01-07T17:00 free",
      "01-08T07:00 awake",
      "01-08T17:00 free",
    ]);
  });

  test("that crosses midnight belongs to the day on which it begins", () => {
    const asleep = [{ days: "Sun", from: "22:00", to: "06:00" }];
    expect(changes({ asleep }, "2027-01-09T00:00Z", "2027-01-16T00:00Z")).toEqual([
      "01-10T21:00 asleep",
      "01-11T05:00 free",
    ]);
  });

  test("applies to a process that starts in the middle of it", () => {
    const table = timetable({ asleep: [{ days: "Sun", from: "22:00", to: "06:00" }] });
    expect(overrideAt(table, at("2027-01-11T03:00Z"))).toEqual({ goal: "asleep", by: "Schedule" });
  });

  test("joins those that follow it, so the next waking time is after all of them", () => {
    const asleep = [
      { days: "Sat-Sun", from: "00:00", to: "24:00" },
      { from: "20:00", to: "07:00" },
    ];
    expect(overrideEnd(timetable({ asleep }), at("2027-01-08T21:00Z"))).toBe(at("2027-01-11T06:00Z"));
    expect(overrideEnd(timetable({ asleep: [{ from: "00:00", to: "24:00" }] }), 0)).toBe(Infinity);
  });

  test("to be awake wins over one to be asleep", () => {
    const schedule = { asleep: [{ from: "00:00", to: "24:00" }], awake: [{ from: "12:00", to: "13:00" }] };
    expect(changes(schedule, "2027-01-09T00:00Z", "2027-01-10T00:00Z")).toEqual([
      "01-09T11:00 awake",
      "01-09T12:00 asleep",
    ]);
  });
});

describe("daylight saving", () => {
  const night = { asleep: [{ from: "22:00", to: "08:00" }] };
  const small = { awake: [{ from: "02:30", to: "04:00" }] };

  test("makes a night an hour shorter in spring, and an hour longer in autumn", () => {
    expect(changes(night, "2027-03-27T12:00Z", "2027-03-28T12:00Z")).toEqual([
      "03-27T21:00 asleep",
      "03-28T06:00 free",
    ]);
    expect(changes(night, "2027-10-30T12:00Z", "2027-10-31T12:00Z")).toEqual([
      "10-30T20:00 asleep",
      "10-31T07:00 free",
    ]);
  });

  test("moves a time that it skips forward by the gap", () => {
    expect(changes(small, "2027-03-27T12:00Z", "2027-03-28T12:00Z")).toEqual([
      "03-28T01:30 awake",
      "03-28T02:00 free",
    ]);
  });

  test("begins a window once, at the first of a time that it repeats", () => {
    expect(changes(small, "2027-10-30T12:00Z", "2027-10-31T12:00Z")).toEqual([
      "10-31T00:30 awake",
      "10-31T03:00 free",
    ]);
  });

  test("leaves no gap between whole days where it skips midnight", () => {
    const weekend = {
      timeZone: "America/Santiago",
      asleep: [{ days: "Sat,Sun", from: "00:00", to: "24:00" }],
    };
    expect(changes(weekend, "2025-09-05T00:00Z", "2025-09-09T00:00Z")).toEqual([
      "09-06T04:00 asleep",
      "09-08T03:00 free",
    ]);
  });
});

test("in any zone, a window holds just when the wall clock is in it, and nothing changes before the next boundary", async () => {
  const minute = fc.integer({ min: 0, max: 1439 });
  const zone = fc.constantFrom("Pacific/Kiritimati", "Pacific/Pago_Pago", "Asia/Kathmandu", "UTC");
  const time = fc.integer({ min: 28e6, max: 31e6 }).map((minutes) => minutes * 60_000);
  const spell = (minutes: number) => `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}`;
  const property = fc.property(zone, minute, minute, time, (timeZone, from, to, now) => {
    fc.pre(from !== to);
    const table = timetable({ timeZone, awake: [{ days: "Mon-Thu", from: spell(from), to: spell(to) }] });
    const options = {
      timeZone,
      weekday: "short",
      hour: "2-digit",
      minute: "2-digit",
      hourCycle: "h23",
    } as const;
    const [day, hours, minutes] = new Date(now).toLocaleString("en-US", options).split(/[ :]/);
    const clock = Number(hours) * 60 + Number(minutes);
    const beganToday = "Mon Tue Wed Thu".includes(day!) && clock >= from && (clock < to || to < from);
    const beganYesterday = "Tue Wed Thu Fri".includes(day!) && to < from && clock < to;
    expect(overrideAt(table, now) !== undefined).toBe(beganToday || beganYesterday);
    expect(overrideAt(table, nextBoundary(table, now) - 1)).toEqual(overrideAt(table, now));
  });
  await fc.assert(property, seeded(16, 300));
});

describe("a command", () => {
  const commands = (annotations: object) => parseCommands({ metadata: { name: "a", annotations } } as any);

  test("wins over the schedule until it ends", () => {
    const asleep = commands({ "shardgate.dev/asleep-until": " 2027-01-07t13:00:00+01:00 " });
    const table = timetable({ awake: [{ from: "08:00", to: "18:00" }] }, asleep);
    expect(overrideAt(table, at("2027-01-07T11:59Z"))).toEqual({ goal: "asleep", by: "Command" });
    expect(overrideAt(table, at("2027-01-07T12:00Z"))).toEqual({ goal: "awake", by: "Schedule" });
  });

  test("that ends in a window of the same goal ends with that, however far off", () => {
    const table = timetable(
      { asleep: [{ from: "22:00", to: "06:00" }] },
      commands({ "shardgate.dev/asleep-until": "2999-01-01T00:00:00Z" }),
    );
    expect(overrideEnd(table, at("2027-01-07T12:00Z"))).toBe(at("2999-01-01T05:00Z"));
  });

  test.each(["tomorrow", "2027-01-07T13:00:00", "2027-02-30T00:00:00Z"])("%j is refused by field", (text) => {
    expect(() => commands({ "shardgate.dev/awake-until": text })).toThrow(
      /^metadata\.annotations\[shardgate\.dev\/awake-until\]: /,
    );
  });
});

describe("a schedule's spelling", () => {
  const daysOf = (days?: string) =>
    timetable({ awake: [{ days, from: " 8:00", to: "09:00\r\n" }] }).schedule.windows[0]!.days;

  test.each([
    [" mon - WED ", [1, 2, 3]],
    ["Saturday, sun", [6, 7]],
    ["Fri-Mon", [1, 5, 6, 7]],
    ["Tues–Thurs", [2, 3, 4]],
    [undefined, [1, 2, 3, 4, 5, 6, 7]],
  ])("of days may be %j", (text, days) => expect(daysOf(text)).toEqual(days));

  test("of a zone may be in any case", () => {
    expect(timetable({ timeZone: " europe/BERLIN " }).schedule.timeZone).toBe("Europe/Berlin");
  });

  test.each([
    [{ timeZone: "Mars/Olympus" }, "timeZone"],
    [{ timeZone: "" }, "timeZone"],
    [{ awake: [{ days: "1-5", from: "08:00", to: "09:00" }] }, "awake[0].days"],
    [{ awake: [{ days: "Mon-Tue-Wed", from: "08:00", to: "09:00" }] }, "awake[0].days"],
    [{ asleep: [{ from: "8am", to: "09:00" }] }, "asleep[0].from"],
    [{ asleep: [{ from: "24:00", to: "09:00" }] }, "asleep[0].from"],
    [{ asleep: [{ from: "08:00", to: "24:01" }] }, "asleep[0].to"],
    [{ asleep: [{ from: "08:00", to: "8:00" }] }, "asleep[0].to"],
  ])("%j is refused by field", (schedule, field) =>
    expect(() => timetable(schedule)).toThrow(`spec.schedule.${field}: `),
  );
});
