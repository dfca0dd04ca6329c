import { expect, test } from "@jest/globals";
import { ReleasePolicy } from "../../../shared/runtime/release-policy.ts";

const MIB = 2 ** 20;

/** The seconds of an hour at which memory is released, if a process at 80 MiB grows by so much between two checks. */
function releases(cpuShare: number, growthMiB: number): number[] {
  const policy = new ReleasePolicy();
  const times: number[] = [];
  for (let second = 10; second <= 3600; second += 10) {
    if (!policy.isDue(cpuShare, (80 + growthMiB) * MIB, second * 1000)) continue;
    policy.released(80 * MIB, second * 1000);
    times.push(second);
  }
  return times;
}

test("a busy process releases nothing, and one that does not grow only after its start", () => {
  expect(releases(0.2, 50)).toEqual([]);
  expect(releases(0.01, 1)).toEqual([10]);
});

test("a process that keeps growing back ends up at one release in ten minutes", () => {
  expect(releases(0.01, 6)).toEqual([10, 20, 30, 50, 90, 170, 330, 650, 1250, 1850, 2450, 3050]);
});
