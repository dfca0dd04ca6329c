import { describe, expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { parseCounts, samplesBetween } from "../../../services/scaler/collector/add-on.ts";
import { LoadStreamError } from "../../../shared/protocol/load-stream.ts";

const counts = (Concurrency: number, RequestCount: number) => ({
  "store/shop": { Concurrency, RequestCount },
});
const find = (namespace: string, name: string) => (namespace === "store" ? `route/${name}` : undefined);
const between = (before: object, now: object) => [...samplesBetween(before as any, now as any, 250, find)];

describe("the add-on's counts", () => {
  test("a request that began and ended between two polls is an arrival", () => {
    expect(between(counts(0, 7), counts(0, 8))).toMatchObject([{ key: "route/shop", arrivals: 1, open: 0 }]);
  });

  test("open requests are weighted by time, and their end is reported once", () => {
    expect(between(counts(2, 7), counts(2, 7))).toMatchObject([{ arrivals: 0, busyMs: 500, open: 2 }]);
    expect(between(counts(2, 7), {})).toMatchObject([{ arrivals: 0, open: 0 }]);
    expect(between(counts(0, 7), counts(0, 7))).toEqual([]);
  });

  test("a counter that starts again counts from zero", () => {
    expect(between(counts(0, 7), counts(0, 2))).toMatchObject([{ arrivals: 2 }]);
  });

  test("routes of other shards are skipped", () => {
    expect(between({}, { "other/shop": { Concurrency: 1, RequestCount: 1 } })).toEqual([]);
  });

  test("unknown fields are skipped, and the format of an older add-on is refused with the remedy", () => {
    expect(parseCounts('{"store/shop":{"Concurrency":1,"RequestCount":2,"New":3}}')).toEqual(counts(1, 2));
    expect(() => parseCounts('{"store/shop":{"Concurrency":1,"RPS":0.5}}')).toThrow("0.14 or later");
  });

  test("any body gives usable counts or a LoadStreamError", async () => {
    const count = fc.record({ Concurrency: fc.integer(), RequestCount: fc.integer() });
    const plausible = fc.dictionary(fc.constantFrom("store/a", "store", "__proto__", "constructor"), count);
    const body = fc.oneof(
      fc.string(),
      fc.json(),
      plausible.map((value) => JSON.stringify(value)),
    );
    await fc.assert(
      fc.property(body, body, (before, now) => {
        try {
          const samples: any[] = between(parseCounts(before), parseCounts(now));
          return samples.every(({ arrivals, busyMs, open }) => Math.min(arrivals, busyMs, open) >= 0);
        } catch (error) {
          return error instanceof LoadStreamError;
        }
      }),
      { seed: 1, numRuns: 2000 },
    );
  });
});
