import { Readable } from "node:stream";
import { keyOf, namespaceOf, type Key } from "../../../shared/api/meta.ts";
import { ownerOf } from "../../../shared/api/names.ts";
import type { RouteResource } from "../../../shared/api/route-resource.ts";
import { parseScaling } from "../../../shared/api/scaling.ts";
import type { Config } from "../../../shared/config/schema.ts";
import { ScaleClient, WorkloadError } from "../../../shared/kube/scale.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { refOf } from "../cluster/objects.ts";
import { readConfig, readShards, type InstalledShard } from "../cluster/shards.ts";
import { EXIT_OK, EXIT_PROBLEMS, type CommandContext } from "../context.ts";
import { ejectGroup } from "./apply.ts";
import { groupsOf } from "./groups.ts";
import { observeNamespace } from "./observe.ts";
import { planEject, type EjectPlan } from "./plan.ts";
import { renderEjection, stepsOf, type Ejection } from "./report.ts";
import { selectObjects, type Selection } from "./select.ts";
import { describeFailure } from "./wake.ts";

interface EjectOptions extends Selection {
  readonly dryRun?: boolean;
  readonly force?: boolean;
  readonly timeout: number;
}

interface PlannedGroup extends EjectPlan {
  readonly objects: readonly RouteResource[];
}

/** Groups that wake at a time, so that a whole shard's apps do not start at once. */
const CONCURRENCY = 16;
const UNCHECKED = "it is not checked whether the interceptors reach apps over TLS";

export async function eject(
  context: CommandContext,
  options: EjectOptions,
  spelled: string,
): Promise<number> {
  const { cluster, terminal } = context;
  terminal.progress("Reading the cluster");
  const shards = await cluster.ifAllowed(readShards(cluster), "list shards", UNCHECKED);
  const chosen = await selectObjects(cluster, options, spelled, shards);
  const configs = await readConfigs(cluster, shards ?? [], chosen);
  const scales = new ScaleClient(cluster.kube);

  const groups: PlannedGroup[] = [];
  for (const [namespace, own] of Map.groupBy(chosen, namespaceOf)) {
    const observed = await observeNamespace(cluster, namespace);
    for (const objects of groupsOf(own.map(keyOf), observed)) {
      const facts = { ...observed, configs, replicas: await readReplicas(scales, objects) };
      groups.push({ objects, ...planEject(objects, facts, options.force ?? false) });
    }
  }

  const chosenKeys = new Set(chosen.map(keyOf));
  const carryOut = (group: PlannedGroup): Promise<Ejection[]> =>
    run(context, scales, options, group, chosenKeys);
  const done: Ejection[][] = await Readable.from(groups)
    .map(carryOut, { concurrency: CONCURRENCY })
    .toArray();
  const objects = done.flat();
  terminal.print({ dryRun: options.dryRun ?? false, objects }, renderEjection);
  return objects.some(({ problems }) => problems.length > 0) ? EXIT_PROBLEMS : EXIT_OK;
}

async function run(
  { cluster, terminal }: CommandContext,
  scales: ScaleClient,
  { dryRun, timeout }: EjectOptions,
  { objects, members, obstacles }: PlannedGroup,
  chosen: ReadonlySet<Key>,
): Promise<Ejection[]> {
  const left = (problems: readonly string[]): Ejection[] =>
    objects.map((object) => ({ ...refOf(object), result: "left", steps: [], notes: [], problems }));
  if (obstacles.length > 0) return left(obstacles);

  const onProgress = (text: string): void =>
    terminal.progress(`waiting for ${members[0]?.route.namespace}/${members[0]?.route.name}: ${text}`, {
      log: true,
    });
  const hasWork = members.some((member) => stepsOf(member).length > 0);
  const context = { kube: cluster.kube, scales, timeoutMs: timeout || Infinity, onProgress };
  const outcome = hasWork && !dryRun ? await ejectGroup(context, members) : ({ result: "ejected" } as const);
  if (outcome.result === "left") return left([outcome.problem]);

  const included =
    "leaves too, since it shares a workload, a Service or a TrafficSplit with an object that you chose";
  return members.map((member) => ({
    ...refOf(member.object),
    result: hasWork ? outcome.result : "unchanged",
    steps: stepsOf(member),
    notes: [...(chosen.has(member.route.key) ? [] : [included]), ...member.notes],
    problems: outcome.result === "ejected" ? [] : [outcome.problem],
  }));
}

async function readConfigs(
  cluster: Cluster,
  shards: readonly InstalledShard[],
  objects: readonly RouteResource[],
): Promise<Map<string, Config>> {
  const configs = new Map<string, Config>();
  for (const shard of shards.filter(({ name }) => objects.some((object) => ownerOf(object) === name))) {
    const config = await readConfig(cluster, shard, UNCHECKED);
    if (config) configs.set(shard.name, config);
  }
  return configs;
}

async function readReplicas(
  scales: ScaleClient,
  objects: readonly RouteResource[],
): Promise<Map<Key, number | string>> {
  const counts = new Map<Key, number | string>();
  for (const object of objects) {
    const { workload } = parseScaling(object);
    if (!workload) continue;
    try {
      counts.set(
        keyOf(object),
        (await scales.read({ ...workload, namespace: namespaceOf(object) })).replicas,
      );
    } catch (error) {
      if (!(error instanceof WorkloadError)) throw error;
      counts.set(keyOf(object), describeFailure(error));
    }
  }
  return counts;
}
