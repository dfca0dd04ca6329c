/** `npm run test:faults` runs every scenario. `npm test` runs two quick ones, which SHARDGATE_SEED picks. */
import { afterAll, test } from "@jest/globals";
import { API_SERVER_FAULTS } from "./scenarios/api-server.ts";
import { CLUSTER_FAULTS } from "./scenarios/cluster.ts";
import { NEIGHBOUR_FAULTS } from "./scenarios/neighbours.ts";
import { PROCESS_FAULTS } from "./scenarios/processes.ts";
import { REDIS_FAULTS } from "./scenarios/redis.ts";
import { useStage, type Scenario } from "./support/stage.ts";

const seed = Number(process.env.SHARDGATE_SEED ?? 1);
const full = process.env.SHARDGATE_SUITE === "faults";
const stage = useStage(seed, { rigged: full });

const all = [
  ...PROCESS_FAULTS,
  ...REDIS_FAULTS,
  ...API_SERVER_FAULTS,
  ...CLUSTER_FAULTS,
  ...NEIGHBOUR_FAULTS,
];
const chosen = full ? all : stage.random.shuffled(all.filter(({ short }) => short)).slice(0, 2);

/** Runs a scenario. The full run prints each outcome at once, because Jest reports only at the end of a file. */
async function expectToHold(scenario: Scenario): Promise<void> {
  const began = performance.now();
  const note = (outcome: string): void => {
    const seconds = Math.round((performance.now() - began) / 1000);
    if (full) process.stdout.write(`${outcome} (${seconds} s): ${scenario.name}\n`);
  };
  await stage.perform(scenario).catch((error: Error) => {
    note(`BROKEN ${error.message.slice(0, 2000)}\n`);
    throw error;
  });
  note("held");
}

for (const scenario of chosen) test(`${scenario.name} (seed ${seed})`, () => expectToHold(scenario), 900_000);

afterAll(() => {
  if (full) process.stdout.write(`${JSON.stringify({ ...stage.totals, changes: stage.churn?.changes })}\n`);
});
