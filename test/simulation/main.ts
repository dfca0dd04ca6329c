/** `npm run simulate`: runs seeded schedules, and exits with 1 if one breaks a rule. */
import { parseArgs } from "node:util";
import { substituteModules } from "./machine/modules.ts";

substituteModules();
const { MIXES, MUTANTS, SCENARIO_OF } = await import("./mutants.ts");

const PROGRESS_EVERY = 500;

const { values } = parseArgs({
  options: {
    scenario: { type: "string" },
    seed: { type: "string", default: "1" },
    schedules: { type: "string", default: "1" },
    trace: { type: "boolean", default: false },
    failures: { type: "string", default: "1" },
    break: { type: "string" },
    mix: { type: "string" },
  },
});
const scenario = values.scenario ?? SCENARIO_OF[values.mix ?? values.break ?? ""] ?? "routes";
const [first, count] = [Number(values.seed), Number(values.schedules)];
const maxFailures = Number(values.failures);
const mutant = values.break === undefined ? undefined : MUTANTS[values.break];
const isKnown = ["routes", "environment", "front"].includes(scenario);
if (
  !isKnown ||
  ![first, count, maxFailures].every(Number.isSafeInteger) ||
  (values.break !== undefined && !mutant)
) {
  console.error(
    "usage: npm run simulate -- [--scenario routes|environment|front] [--seed N] [--schedules N] [--trace] [--failures N] [--break SAFEGUARD | --mix SAFEGUARD]",
  );
  console.error(`safeguards: ${Object.keys(MUTANTS).join(", ")}`);
  process.exit(2);
}

const variant = (["scenario", "break", "mix"] as const).flatMap((name) =>
  values[name] ? `--${name} ${values[name]}` : [],
);

const total = { schedules: 0, failures: 0, steps: 0, handovers: 0, requests: 0, sleeps: 0, virtualHours: 0 };

mutant?.();
const { runSchedule } = await import("./schedule.ts");
const { setImmediate } = globalThis;
// Most errors here are injected, and their stacks would take a good part of the time.
if (!values.trace) Error.stackTraceLimit = 0;

while (total.schedules < count && total.failures < maxFailures) {
  const seed = first + total.schedules++;
  const { violation, steps, virtualMs, handovers, requests, sleeps } = await runSchedule(
    scenario,
    seed,
    MIXES[values.mix ?? values.break ?? ""],
    values.trace ? console.log : undefined,
  );
  total.steps += steps;
  total.handovers += handovers;
  total.requests += requests;
  total.sleeps += sleeps;
  total.virtualHours += virtualMs / 3_600_000;
  if (violation) {
    total.failures++;
    console.log(`seed ${seed} breaks "${violation.rule}": ${violation.message}`);
    if (!values.trace && total.failures === 1)
      console.log(`  to see how: npm run simulate -- ${[`--seed ${seed} --trace`, ...variant].join(" ")}`);
  }
  if (total.schedules % PROGRESS_EVERY === 0)
    console.error(`${total.schedules} schedules, ${total.failures} failures`);
  // Weak references hold their targets until the event loop turns.
  await new Promise((resolve) => setImmediate(resolve));
}

console.log(JSON.stringify({ ...total, virtualHours: Number(total.virtualHours.toFixed(1)) }));
process.exitCode = total.failures > 0 ? 1 : 0;
