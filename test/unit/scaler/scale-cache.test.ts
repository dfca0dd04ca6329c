import { describe, expect, test } from "@jest/globals";
import { ScaleCache } from "../../../services/scaler/policy/scale-cache.ts";

describe("the scale cache", () => {
  const scale = (replicas: number) => ({ replicas, resourceVersion: "1" });

  test("tells a change that undoes ours from any other", () => {
    const cache = new ScaleCache();
    cache.beginRead(0)(scale(1));
    cache.beginRead(1)(scale(2));
    expect(cache.takeExternalChange()).toEqual({ from: 1, to: 2, undoesOurs: false });
    cache.beginWrite(2, 2)(scale(0));
    expect(cache.takeExternalChange()).toBeUndefined();
    cache.beginRead(3)(scale(2));
    expect(cache.takeExternalChange()).toEqual({ from: 0, to: 2, undoesOurs: true });
  });

  test("a wake-up that succeeds twice shows that someone put the app to sleep in between", () => {
    const cache = new ScaleCache();
    cache.beginWrite(0, 0)(scale(1));
    cache.beginWrite(0, 1)(scale(1));
    expect(cache.takeExternalChange()).toEqual({ from: 1, to: 0, undoesOurs: true });
  });

  test("a read that a write of ours has overtaken is dropped", () => {
    const cache = new ScaleCache();
    const answer = cache.beginRead(0);
    cache.beginWrite(0, 1)(scale(1));
    answer(scale(0));
    expect(cache.scale?.replicas).toBe(1);
    expect(cache.takeExternalChange()).toBeUndefined();
  });
});

test("a count is being read until the answer has come", () => {
  const cache = new ScaleCache();
  const finish = cache.beginRead(0);
  expect(cache.reading).toBe(true);
  finish({ replicas: 1, resourceVersion: "1" });
  expect(cache.reading).toBe(false);
});
