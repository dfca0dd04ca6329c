/** The simulation takes over its process's clocks and modules, so each run is a process of its own. */
import { execFile } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "@jest/globals";
import { MUTANTS } from "./mutants.ts";

const ON_DEMAND = process.env.SHARDGATE_SUITE === "simulation";
const TIMEOUT_MS = ON_DEMAND ? 3_600_000 : 600_000;

function simulate(options: Record<string, string | number>, ...flags: string[]): Promise<string> {
  const args = Object.entries(options).map(([name, value]) => `--${name}=${value}`);
  return new Promise((resolve) =>
    execFile(
      process.execPath,
      [join(import.meta.dirname, "main.ts"), ...args, ...flags],
      (_, stdout, stderr) => resolve(stdout + stderr),
    ),
  );
}

test.concurrent.each([1, 101])(
  "100 schedules from seed %d keep every rule",
  async (seed) =>
    expect(await simulate({ seed, schedules: 100 })).toMatch(/^\{"schedules":100,"failures":0,/),
  TIMEOUT_MS,
);

test.concurrent(
  "60 schedules of an Environment lose no count and keep its order",
  async () =>
    expect(await simulate({ scenario: "environment", schedules: 60 })).toMatch(
      /^\{"schedules":60,"failures":0,/,
    ),
  TIMEOUT_MS,
);

test.concurrent(
  "60 schedules of front Services leave none without an endpoint",
  async () =>
    expect(await simulate({ scenario: "front", schedules: 60 })).toMatch(/^\{"schedules":60,"failures":0,/),
  TIMEOUT_MS,
);

test("a seed gives the same schedule every time", async () => {
  const [first, second] = await Promise.all([1, 2].map(() => simulate({ seed: 8 }, "--trace")));
  expect(first).toContain("writes HTTPRoute");
  expect(second).toBe(first);
});

// This changes the product in this file's own copy of the modules, which no other test here runs.
test("every safeguard that can be broken is still in the source", () => {
  for (const mutate of Object.values(MUTANTS)) expect(mutate).not.toThrow();
});

test.concurrent.each(ON_DEMAND ? Object.keys(MUTANTS) : ["make-before-break", "compare-before-write"])(
  "without the safeguard %s a schedule fails and prints its seed, and with it that schedule passes",
  async (name) => {
    const [, seed] =
      /^seed (\d+) breaks "(?!no crash)/.exec(await simulate({ break: name, schedules: 5000 })) ?? [];
    expect(seed).toBeDefined();
    expect(await simulate({ mix: name, seed: seed! })).toMatch(/^\{"schedules":1,"failures":0,/);
  },
  TIMEOUT_MS,
);
