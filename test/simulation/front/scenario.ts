/** Fronted apps suffer changes and faults. Each must then sleep behind its owner's interceptors alone, and be woken by a call. */
import { ownerOf, servingShards } from "../../../shared/api/names.ts";
import * as kinds from "../../../shared/api/resources.ts";
import { readFrontSlice } from "../../../shared/kube/front-slices.ts";
import { CAN_WAKE, saysReady } from "../app-rules.ts";
import { disturb, PASSING_FAULTS } from "../disturb.ts";
import { Rules } from "../rules.ts";
import { type Advance, checkSilence, settle } from "../settle.ts";
import { fronting, GENERAL, OTHERS, PERIODS, POOL } from "../shards.ts";
import { Violation, type World } from "../world.ts";
import { createApps, frontChanges, FRONTED, type FrontedApp, keyOfApp } from "./apps.ts";
import { Callers } from "./callers.ts";

export async function runFronts(world: World, advance: Advance, mix?: readonly string[]): Promise<void> {
  const { random, network } = world;
  const callers = new Callers(world);
  const rules = new Rules(world);
  network.pickDelays();
  world.gateway.create();
  world.prometheus.start();
  for (const blueprint of [GENERAL, ...POOL, ...OTHERS.slice(0, random.pick([0, 1]))])
    world.install(fronting(blueprint));
  createApps(world);
  await advance(3000);

  const changes = frontChanges((app) => callers.call(app));
  // Some rules are suspended after a fault, so half the schedules have none.
  const faultShare = random.pick([0, 0.15]);
  const menu = mix ?? [
    ...Object.keys(changes).filter((_name, i) => i < 3 || random.chance(0.5)),
    ...Object.keys(PASSING_FAULTS).filter(() => random.chance(faultShare)),
  ];
  await disturb(world, advance, rules, { ...changes, ...PASSING_FAULTS }, menu);

  await settle(world, advance, () => FRONTED.map((app) => findShortfall(world, app)).find(Boolean));
  await checkSilence(world, advance);
  await advance(PERIODS.propagation);
  const calledAt = world.scheduler.now;
  for (const app of FRONTED) callers.call(app);
  await advance(PERIODS.idle);
  for (const app of FRONTED) {
    const visit = world.traffic.visits.findLast(({ key }) => key === keyOfApp(app));
    if (!visit?.reachedApp || visit.arrivedAt < calledAt)
      throw new Violation(CAN_WAKE, `the last call of ${app.name} failed`);
  }
}

function findShortfall(world: World, app: FrontedApp): string | undefined {
  const object = world.api.find(keyOfApp(app));
  const owner = ownerOf(object) ?? "";
  if (!world.traffic.isOver) return "requests go on";
  if (!world.isSelectedBy(owner, object) || servingShards(object).join() !== owner)
    return `${app.name} is owned by ${owner} and served by ${servingShards(object).join()}`;
  if (!saysReady(object)) return `${app.name} is not Ready`;
  if (world.workloads.of(app).replicas > 0) return `${app.name} has replicas`;
  const slices = world.api.list(kinds.ENDPOINT_SLICES, { namespace: app.namespace });
  const listed = slices
    .flatMap((slice) => readFrontSlice(slice) ?? [])
    .map(({ listed: all }) => all.toSorted().join());
  const wanted = world
    .interceptors(owner)
    .map(({ address }) => address)
    .sort()
    .join();
  return listed.join(";") === wanted
    ? undefined
    : `the front slices of ${app.name} list ${listed.join(";")}, not ${wanted}`;
}
