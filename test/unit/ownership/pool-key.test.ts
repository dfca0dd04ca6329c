import { expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { poolServiceOf } from "../../../shared/model/app.ts";
import { served } from "../scaler/fixtures.ts";

const object = fc.record({
  workload: fc.constantFrom("a", "b", "c"),
  service: fc.constantFrom("x", "y", "z"),
  year: fc.integer({ min: 2020, max: 2022 }),
});

test("a workload's objects share one Service to hash, which is their own if they have only one", async () => {
  await fc.assert(
    fc.property(fc.array(object, { minLength: 1 }), (options) => {
      const routes = options.map((one, i) => served(`object-${i}`, one).route);
      for (const app of Map.groupBy(routes, ({ scaling }) => scaling.workload!.name).values()) {
        const hashed = new Set(
          app.flatMap((route) => [routes, routes.toReversed()].map((all) => poolServiceOf(route, all))),
        );
        expect(hashed.size).toBe(1);
        expect(app.map(({ target }) => target.service)).toContain([...hashed][0]);
      }
    }),
    { seed: 1 },
  );
});
