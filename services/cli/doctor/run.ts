import { ownerOf } from "../../../shared/api/names.ts";
import type { Config } from "../../../shared/config/schema.ts";
import { hasStatus } from "../../../shared/kube/error.ts";
import { messageOf } from "../../../shared/runtime/log.ts";
import { readVisibleInventory } from "../cluster/inventory.ts";
import type { AppObject, ObjectInNamespace } from "../cluster/objects.ts";
import { readQueue } from "../cluster/queue.ts";
import { pickShard, readConfig, readShards, type InstalledShard } from "../cluster/shards.ts";
import { EXIT_PROBLEMS, EXIT_OK, type CommonOptions, type CommandContext } from "../context.ts";
import { failed, ok, skipped, type Check, type Outcome } from "./check.ts";
import { checkCrds, checkHttpRouteCrd } from "./crds.ts";
import { checkPreStop } from "./front-services.ts";
import { checkGateways } from "./gateway.ts";
import { checkObjects } from "./objects.ts";
import { checkLeaders, checkPods } from "./pods.ts";
import { checkPolicy, DELETION_COST, FRONT_SLICES } from "./policies.ts";
import { checkRbac } from "./rbac.ts";
import { checkEviction, checkRedis } from "./redis.ts";
import { renderChecks } from "./render.ts";
import { checkStatus } from "./status.ts";
import { checkIngresses } from "./ingresses.ts";

export async function doctor(context: CommandContext, options: CommonOptions, name: string): Promise<number> {
  const { cluster, terminal } = context;
  terminal.progress("Reading the cluster");
  const all = await cluster.ifAllowed(readShards(cluster), "list shards", "no shard is checked");
  const shards = name && all ? [pickShard(all, name)] : (all ?? []);
  const configs = await Promise.all(
    shards.map((shard) => readConfig(cluster, shard, "some checks are skipped")),
  );
  const visible = readVisibleInventory(cluster, options);
  const listed = await cluster.ifAllowed(visible, "list route objects", "they are not checked");
  const isWanted = ({ object }: ObjectInNamespace<AppObject>): boolean =>
    !name || ownerOf(object) === shards[0]?.name;
  const objects = listed?.objects.filter(isWanted) ?? [];
  const environments = listed?.environments.filter(isWanted) ?? [];

  const readable = configs.filter((config) => config !== undefined);
  const checks = [
    ...(await run("CRDs", () => checkCrds(cluster, readable))),
    ...(await run("CRDs", () => checkHttpRouteCrd(cluster, readable))),
    ...(await run("Shards", () => checkInstalled(all))),
    ...(await run("Objects", () =>
      listed ? checkObjects(objects, all) : [skipped("you may not list them")],
    )),
    ...(await run("Environments", () =>
      environments.length > 0 ? checkObjects(environments, all, "Environment") : [],
    )),
    ...(await run("Ingress", () => checkIngresses(cluster, objects))),
    ...(await run("Fronts", () => checkPolicy(cluster, FRONT_SLICES, readable))),
    ...(await run("Fronts", () => checkPreStop(cluster, objects))),
    ...(await run("Scale-in", () => checkPolicy(cluster, DELETION_COST, readable))),
  ];
  for (const [i, shard] of shards.entries())
    checks.push(...(await checkShard(context, shard, configs[i], objects)));
  terminal.print({ checks }, renderChecks);
  return checks.some(({ result }) => result === "failed") ? EXIT_PROBLEMS : EXIT_OK;
}

async function checkShard(
  { cluster, terminal }: CommandContext,
  shard: InstalledShard,
  config: Config | undefined,
  objects: readonly ObjectInNamespace[],
): Promise<Check[]> {
  const progress = (step: string): void => terminal.progress(`Checking shard ${shard.name}: ${step}`);
  progress("Redis");
  const queue = await readQueue(cluster, shard);
  const owned = objects.filter(({ object }) => ownerOf(object) === shard.name);
  const noValues = [skipped("the shard's values cannot be read")];
  const checks = await Promise.all([
    run("Status", () => checkStatus(shard)),
    run("Pods", () => checkPods(cluster, shard)),
    run("Leaders", () => checkLeaders(cluster, shard)),
    run("RBAC", () => (config ? checkRbac(cluster, shard, config, progress) : noValues)),
    run("Redis", () => checkRedis(shard, queue)),
    run("Eviction", () => checkEviction(queue)),
    run("Gateway", () => (config ? checkGateways(cluster, config.gateway.parentRefs, owned) : noValues)),
  ]);
  return checks.flat().map((check) => ({ shard: shard.name, ...check }));
}

/** Makes one check. An error becomes its outcome, so that the other checks are still made. */
async function run(check: Check["check"], perform: () => Outcome[] | Promise<Outcome[]>): Promise<Check[]> {
  try {
    return (await perform()).map((outcome) => ({ check, ...outcome }));
  } catch (error) {
    return [{ check, ...outcomeOfError(error) }];
  }
}

function outcomeOfError(error: unknown): Outcome {
  if (!hasStatus(error, 403))
    return failed(`could not be checked: ${messageOf(error)}`, "check the API server, and try again");
  const denial = error.rbacDenial;
  return skipped(denial ? `you may not ${denial.verb} ${denial.resource}` : error.message);
}

function checkInstalled(shards: readonly InstalledShard[] | undefined): Outcome[] {
  if (!shards) return [skipped("you may not list shards")];
  if (shards.length === 0)
    return [failed("no shard is installed", "install the shard chart, with a selector")];
  return [ok(shards.map(({ name }) => name).join(", "))];
}
