import { expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { hoursOf, parseSpan, periodOf } from "../../../../services/cli/savings/period.ts";
import { seeded } from "../../../support/seeded.ts";

const DAY = 86_400;

test.each([
  ["7d", 7 * DAY],
  [" 2W ", 14 * DAY],
  ["1d 12h", 1.5 * DAY],
  ["1.5 d", 1.5 * DAY],
  ["720h", 30 * DAY],
  ["1m30s", 90],
  ["366d", 366 * DAY],
])("%j is a duration", (text, seconds) => {
  expect(parseSpan(text)).toBe(seconds);
});

test.each(["", "7", "0d", "-1d", "367d", "1 2d", "500ms", "1mo", "7d]", "1e9d"])("%j is refused", (text) => {
  expect(parseSpan(text)).toBeUndefined();
});

test("the default step is prime, and gives at most a thousand steps that add up to the period", async () => {
  expect([60, DAY, 7 * DAY, 30 * DAY].map((span) => periodOf(0, span).stepSeconds)).toEqual([
    1, 89, 607, 2593,
  ]);
  await fc.assert(
    fc.property(
      fc.integer({ min: 1.7e12, max: 2e12 }),
      fc.integer({ min: 1, max: 366 * DAY }),
      (now, span) => {
        const period = periodOf(now, span);
        expect(period.steps).toBeGreaterThan(0);
        expect(period.steps).toBeLessThanOrEqual(1000);
        expect(hoursOf(period.steps, period)).toBe(span / 3600);
      },
    ),
    seeded(1, 500),
  );
});

test.each([54, 8 * DAY])("a step of %d s does not suit a week", (step) => {
  expect(() => periodOf(0, 7 * DAY, step)).toThrow(
    "--step: for this period, write a duration from 55s to 604800s",
  );
});
