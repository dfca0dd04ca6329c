/** An Environment suffers changes and faults. It must then fall asleep, be woken by a request, and give every count back. */
import { ownerOf, servingShards } from "../../../shared/api/names.ts";
import { disturb, PASSING_FAULTS } from "../disturb.ts";
import { Rules } from "../rules.ts";
import { type Advance, checkSilence, restartScalers, settle } from "../settle.ts";
import { GENERAL, OTHERS, POOL } from "../shards.ts";
import { Violation, type World } from "../world.ts";
import {
  command,
  createEnvironment,
  ENVIRONMENT_CHANGES,
  environmentOf,
  HOST,
  NAMESPACE,
  WORKLOADS,
} from "./changes.ts";
import { EnvironmentRules } from "./rules.ts";

const ACTIONS = { ...ENVIRONMENT_CHANGES, ...PASSING_FAULTS };

export async function runEnvironment(world: World, advance: Advance, mix?: readonly string[]): Promise<void> {
  const { random, network } = world;
  const rules = new EnvironmentRules(world);
  const routeRules = new Rules(world);
  network.pickDelays();
  world.gateway.create();
  for (const blueprint of [GENERAL, ...random.pick([POOL, OTHERS.slice(0, 1), OTHERS.slice(0, 4)])])
    world.install(blueprint);
  createEnvironment(world);
  await advance(3000);

  const menu = mix ?? [
    ...Object.keys(ENVIRONMENT_CHANGES).filter((_name, i) => i < 2 || random.chance(0.5)),
    ...Object.keys(PASSING_FAULTS).filter((name) => random.chance(name.includes("scaler") ? 0.4 : 0.1)),
  ];
  await disturb(world, advance, routeRules, ACTIONS, menu);

  world.edit(environmentOf(world), { ...command(), spec: { workloads: WORKLOADS } });
  // Nothing shows that someone has scaled a sleeping worker.
  restartScalers(world);
  await settle(world, advance, () => findShortfall(world));
  await checkSilence(world, advance);
  await checkWakeUp(world, rules, advance);
}

function findShortfall(world: World): string | undefined {
  const environment = environmentOf(world);
  const [route] = world.routeObjects();
  const owner = ownerOf(environment);
  if (!world.isSelectedBy(owner, environment)) {
    // Its route object then stands alone.
    if (world.selecting(environment).length === 0 && owner === undefined) return undefined;
    return `the Environment is owned by ${owner}`;
  }
  if (ownerOf(route) !== owner || servingShards(route).join() !== owner)
    return `shard ${owner} has the Environment, but ${servingShards(route).join()} its route object`;
  const running = world.workloads.all().find(({ replicas }) => replicas > 0);
  if (running) return `${running.name} has replicas`;
  return environment.status.state === "Asleep" ? undefined : `the Environment is ${environment.status.state}`;
}

async function checkWakeUp(world: World, rules: EnvironmentRules, advance: Advance): Promise<void> {
  const deletes = world.random.chance(0.3);
  world.trace?.(deletes ? "== delete the Environment" : "== a last request");
  if (deletes) world.api.delete(environmentOf(world));
  else world.traffic.send(HOST, { lastsMs: 10_000, waitsMs: 15_000 });
  await advance(12_000);
  for (const [name, wanted] of rules.wanted) {
    const { replicas } = world.workloads.of({ namespace: NAMESPACE, name });
    if (replicas !== wanted)
      throw new Violation("no count is lost", `${name} ends with ${replicas}, not ${wanted}`);
  }
  if (deletes && environmentOf(world))
    throw new Violation("convergence", "the Environment is still being deleted");
  if (!deletes && !world.traffic.visits.at(-1)?.reachedApp)
    throw new Violation("a sleeping app can be woken", "the last request failed");
}
