import type { Action } from "./changes.ts";
import { FAULTS, LONGEST_FAULT_MS } from "./faults.ts";
import type { Rules } from "./rules.ts";
import type { Advance } from "./settle.ts";
import type { World } from "./world.ts";

const { "lose a shard": _, ...passing } = FAULTS;
/** The faults that end by themselves. */
export const PASSING_FAULTS = passing;

/** Takes actions from a menu at random times, and then waits for the last fault to end. */
export async function disturb(
  world: World,
  advance: Advance,
  rules: Rules,
  actions: Readonly<Record<string, Action>>,
  menu: readonly string[],
): Promise<void> {
  const { random } = world;
  for (let left = random.pick([6, 15, 30]); left > 0; left--) {
    const name = random.pick([...menu]);
    world.trace?.(`== ${name}`);
    const done = actions[name]!(world, rules);
    if (done) world.trace?.(`   ${done}`);
    await advance(world.lullMs + random.next() ** 2 * random.pick([30, 1500, 9000]));
    world.lullMs = 0;
  }
  await advance(LONGEST_FAULT_MS);
  world.trace?.("== left in peace");
}
