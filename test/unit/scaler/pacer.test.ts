import { expect, test } from "@jest/globals";
import { Pacer } from "../../../services/scaler/policy/pacer.ts";

test("a flood gets a burst and then a steady rate, and delays no other namespace", () => {
  const pacer = new Pacer(10);
  const turns = Array.from({ length: 100 }, () => pacer.reserve("flood", 0));
  expect(turns.filter((turn) => turn <= 0)).toHaveLength(30);
  expect(turns.at(-1)).toBe(7000);
  expect(pacer.reserve("other", 0)).toBeLessThan(0);
  expect(pacer.reserve("flood", 60_000)).toBeLessThan(60_000);
});
