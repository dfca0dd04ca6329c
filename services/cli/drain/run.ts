import { DRAIN_ANNOTATION, isAnnotated } from "../../../shared/api/names.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { readInventory } from "../cluster/inventory.ts";
import {
  annotateShard,
  pickShard,
  readCandidates,
  readShards,
  type InstalledShard,
} from "../cluster/shards.ts";
import { EXIT_OK, EXIT_PROBLEMS, type CommandContext } from "../context.ts";
import { diffAssignments, isHarmful, type Change } from "../reassignment/diff.ts";
import { changeTable, countObjects } from "../reassignment/render.ts";
import { paragraphs } from "../terminal/text.ts";
import { waitUntilDrained } from "./wait.ts";

interface DrainOptions {
  readonly dryRun?: boolean;
  readonly force?: boolean;
  readonly wait: boolean;
  readonly timeout: number;
}

interface DrainReport {
  readonly shard: string;
  readonly result: "refused" | "dry run" | "draining" | "drained" | "undrained" | "unchanged";
  readonly changes: readonly Change[];
}

export async function drain(context: CommandContext, options: DrainOptions, name: string): Promise<number> {
  const { cluster, terminal } = context;
  terminal.progress("Reading the cluster");
  const shards = await readShards(cluster);
  const shard = pickShard(shards, name);
  const changes = await diffDrain(cluster, shards, shard, true);
  const finish = (result: DrainReport["result"], shown = changes): void =>
    print(context, { shard: shard.name, result, changes: shown });

  // A new overlap fails no request, so it does not stop the drain.
  const lost = changes.filter((change) => isHarmful(change) && change.effect !== "overlap");
  if (lost.length > 0 && !options.force) {
    finish("refused");
    terminal.warn(
      `no other shard can serve ${countObjects(lost)}, so nothing was changed; extend another shard's selector or allowedHosts first, or pass --force`,
    );
    return EXIT_PROBLEMS;
  }
  if (options.dryRun) {
    finish("dry run");
    return EXIT_OK;
  }

  await annotateShard(cluster.kube, shard.name, DRAIN_ANNOTATION, "true");
  if (!options.wait || terminal.forPeople) finish("draining");
  if (!options.wait) return EXIT_OK;
  await waitUntilDrained(context, shard.name, changes, options.timeout);
  finish("drained", terminal.forPeople ? [] : changes);
  return EXIT_OK;
}

export async function undrain(context: CommandContext, _options: object, name: string): Promise<number> {
  const { cluster } = context;
  const shards = await readShards(cluster);
  const shard = pickShard(shards, name);
  if (shard.object.spec.drain)
    throw new Error(
      `shard ${shard.name} is drained by its values; set shard.drain to false and upgrade its release`,
    );

  if (!isAnnotated(shard.object, DRAIN_ANNOTATION)) {
    print(context, { shard: shard.name, result: "unchanged", changes: [] });
    return EXIT_OK;
  }
  const diff = diffDrain(cluster, shards, shard, false);
  const changes = await cluster.ifAllowed(diff, "list all route objects", "those that return are not shown");
  await annotateShard(cluster.kube, shard.name, DRAIN_ANNOTATION, null);
  print(context, { shard: shard.name, result: "undrained", changes: changes ?? [] });
  return EXIT_OK;
}

async function diffDrain(
  cluster: Cluster,
  shards: readonly InstalledShard[],
  { name }: InstalledShard,
  draining: boolean,
): Promise<Change[]> {
  const [before, { objects, environments }] = await Promise.all([
    readCandidates(cluster, shards),
    readInventory(cluster),
  ]);
  const after = before.map((shard) => (shard.name === name ? { ...shard, draining } : shard));
  return diffAssignments([...environments, ...objects], before, after);
}

function print({ terminal }: CommandContext, report: DrainReport): void {
  const words: Partial<Record<DrainReport["result"], string>> = {
    refused: "not drained",
    "dry run": "drained (dry run)",
  };
  terminal.print(report, ({ shard, result, changes }) =>
    paragraphs(changeTable(changes, terminal.wide), [`shard/${shard} ${words[result] ?? result}`]),
  );
}
