import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "@jest/globals";
import type { TrialReport } from "./trials/trial.ts";

const HEAP_MIB = 256;
/** A pod's default memory limit. */
const RESIDENT_MIB = 512;
/** Processor time, which a busy machine hardly changes. Most trials take milliseconds. */
const CPU_SECONDS = 30;

async function run(name: string): Promise<TrialReport[]> {
  const args = [
    `--max-old-space-size=${HEAP_MIB}`,
    "--max-semi-space-size=2",
    join(import.meta.dirname, `trials/${name}.ts`),
  ];
  const { stdout } = await promisify(execFile)(process.execPath, args);
  return stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
}

test("every limit admits what is within it and refuses what is beyond, under caps on memory and time", async () => {
  const trials: TrialReport[] = [];
  for (const name of [
    "controller",
    "documents",
    "front-ports",
    "holding",
    "mirroring",
    "overload",
    "relaying",
    "scaler",
    "slots",
  ])
    trials.push(...(await run(name)));
  expect(
    trials.filter(({ cpuSeconds, residentMiB }) => cpuSeconds > CPU_SECONDS || residentMiB > RESIDENT_MIB),
  ).toEqual([]);

  const page = readFileSync(join(import.meta.dirname, "../../../docs/limits.md"), "utf8");
  const documented = [...page.matchAll(/^\| (?!Limit )([^-].*?) +\|/gm)].map(([, limit]) => limit);
  expect(trials.map(({ limit }) => limit).sort()).toEqual(documented.sort());
});
