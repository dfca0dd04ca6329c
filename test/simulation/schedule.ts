/** One schedule: a cluster starts, suffers changes and faults, is left in peace, and must then be right and silent. */
import { setMaxListeners } from "node:events";
import { controllerOf, keyOf } from "../../shared/api/meta.ts";
import { ownerOf, servingShards } from "../../shared/api/names.ts";
import { NAMESPACES as NAMESPACE_RESOURCE } from "../../shared/api/resources.ts";
import { APP_CHANGES, TRAFFIC } from "./app-changes.ts";
import { AppRules } from "./app-rules.ts";
import { isScaledUnseen } from "./apps.ts";
import { APPS, CHANGES, createObject, createSplit, type Action } from "./changes.ts";
import { shardsOf } from "./cluster/gateway.ts";
import { runEnvironment } from "./environment/scenario.ts";
import { FAULTS, LONGEST_FAULT_MS } from "./faults.ts";
import { runFronts } from "./front/scenario.ts";
import { takeOverTime } from "./machine/virtual-time.ts";
import { shortfalls } from "./outcome.ts";
import { probe } from "./probe.ts";
import { Rules } from "./rules.ts";
import { type Advance, checkSilence, restartScalers, settle } from "./settle.ts";
import { GENERAL, NAMESPACES, OTHERS, POOL } from "./shards.ts";
import type { Change } from "./stand-ins/api-server.ts";
import { current } from "./stand-ins/current.ts";
import { Violation, World } from "./world.ts";

const ACTIONS = { ...CHANGES, ...TRAFFIC, ...APP_CHANGES, ...FAULTS };

const SCENARIOS: Record<string, (world: World, advance: Advance, mix?: readonly string[]) => Promise<void>> =
  {
    routes: (world, _, mix) => runRoutes(world, mix),
    environment: runEnvironment,
    front: runFronts,
  };

export interface Result {
  readonly violation: Violation | undefined;
  readonly steps: number;
  readonly virtualMs: number;
  readonly handovers: number;
  readonly requests: number;
  readonly sleeps: number;
}

export async function runSchedule(
  scenario: string,
  seed: number,
  mix?: readonly string[],
  print?: (line: string) => void,
): Promise<Result> {
  const world = (current.world = new World(seed));
  const { scheduler, api } = world;
  takeOverTime(scheduler);
  setMaxListeners(0);
  world.trace = print && ((line) => print(`${scheduler.now.toFixed(1).padStart(9)} ${line}`));
  let [handovers, sleeps] = [0, 0];
  api.onChange((change) => {
    const { now, before } = change;
    if (now?.kind === "HTTPRoute" && before && ownerOf(now) !== ownerOf(before)) handovers++;
    if (now?.kind === "Deployment" && change.by && now.spec.replicas === 0) sleeps++;
    if (change.by && (now ?? before).kind !== "Lease") world.trace?.(describe(change));
  });

  const advance: Advance = (ms) =>
    scheduler.advance(ms, () => {
      if (world.violation) throw world.violation;
    });
  try {
    await SCENARIOS[scenario]!(world, advance, mix);
  } catch (error) {
    if (!(error instanceof Violation)) throw error;
    world.violation = error;
  }
  const { violation, traffic } = world;
  const counts = { handovers, sleeps, requests: traffic.visits.length };
  return { violation, steps: scheduler.steps, virtualMs: scheduler.now, ...counts };
}

async function runRoutes(world: World, mix?: readonly string[]): Promise<void> {
  const rules = new Rules(world);
  const appRules = new AppRules(world);
  let checkedAt = 0;
  const advance: Advance = (ms) =>
    world.scheduler.advance(ms, () => {
      // An interceptor's timers change its table too.
      if (world.changed || world.scheduler.now > checkedAt + 1000) {
        rules.checkTraffic();
        checkedAt = world.scheduler.now;
      }
      world.changed = false;
      if (world.violation) throw world.violation;
    });
  await disturb(world, rules, advance, mix);
  if (world.hasUnseenCount) restartScalers(world);
  const findShortfall = (): string | undefined => shortfalls(world, rules).next().value;
  await settle(world, advance, findShortfall);
  if (world.workloads.all().some((workload) => isScaledUnseen(world, workload))) {
    restartScalers(world);
    await settle(world, advance, findShortfall);
  }
  appRules.checkNoneStranded();
  await checkSilence(world, advance);
  await probe(world, rules, advance);
}

async function disturb(world: World, rules: Rules, advance: Advance, mix?: readonly string[]): Promise<void> {
  const { random, network, api } = world;
  const act = (name: string, action: Action): void => {
    const done = action(world, rules);
    if (done !== undefined) world.trace?.(`== ${name}: ${done}`);
  };
  network.pickDelays();
  for (const name of NAMESPACES) {
    api.create(NAMESPACE_RESOURCE, { metadata: { name, labels: { tenancy: "shared" } } });
    for (const app of APPS) {
      world.workloads.create(name, app, random.pick([0, 1, 1]));
      world.workloads.createService(name, app);
    }
  }
  world.gateway.create();
  const others = random.chance(0.25) ? POOL : random.shuffled(OTHERS).slice(0, random.pick([1, 2, 2, 3]));
  for (const blueprint of [GENERAL, ...others]) world.install(blueprint);
  world.trace?.(`== shards ${[...world.releases.keys()].join()}; lag up to ${network.maxLagMs} ms`);
  for (let i = 0; i < 5; i++) act("create an object", createObject);
  if (random.chance(0.4)) act("create a split", createSplit);
  await advance(random.pick([100, 3000, 3000]));

  // A schedule with few kinds of fault goes deeper into each than one with all of them.
  const some = (actions: typeof CHANGES, share: number) =>
    Object.entries(actions).filter(() => random.chance(share));
  const menu = mix?.map((name) => [name, ACTIONS[name]!] as const) ?? [
    ["relabel", CHANGES.relabel!] as const,
    ...some(CHANGES, 0.3),
    ...some(TRAFFIC, 0.6),
    ...some(APP_CHANGES, 0.2),
    ...some(FAULTS, 0.2),
  ];
  for (let left = random.pick([4, 10, 20]); left > 0; left--) {
    const [name, action] = random.pick(menu);
    act(name, action);
    await advance(world.lullMs + random.next() ** 2 * random.pick([30, 1500, 9000]));
    world.lullMs = 0;
  }
  await advance(LONGEST_FAULT_MS / 2);
}

function describe({ now, before, by }: Change): string {
  const head = `${by!.pod} ${now ? "writes" : "deletes"} ${keyOf(now ?? before)}`;
  if (!now) return head;
  if (now.kind === "Deployment") return `${head} ${before.spec.replicas} -> ${now.spec.replicas}`;
  if (now.kind === "EndpointSlice")
    return `${head} ${now.endpoints.map(({ addresses }: any) => addresses[0]).join()}`;
  if (now.kind === "HTTPRoute") {
    const members = now.metadata.annotations["shardgate.dev/split-members"] ?? "";
    return `${head} of ${controllerOf(now)?.uid} ${now.spec.hostnames} -> ${shardsOf(now).join()} ${members}`;
  }
  const { conditions = [], summary = "", published = "", deadPeers = "" } = now.status ?? {};
  const mark = now.metadata.annotations?.["shardgate.dev/split-ready"] ?? "";
  const owner = ownerOf(now) ? `owner=${ownerOf(now)} serves=${servingShards(now).join()}` : "";
  const saved = now.status?.savedReplicas?.map(({ name, replicas }: any) => `${name}=${replicas}`) ?? "";
  const details = [
    saved,
    owner,
    mark,
    conditions.map(({ reason }: any) => reason),
    summary,
    published,
    deadPeers,
  ];
  return [head, ...details.map(String).filter(Boolean)].join(" ");
}
