import { parse as parsePath } from "node:path";
import { parse } from "yaml";
import { DRAIN_ANNOTATION, isAnnotated } from "../../../shared/api/names.ts";
import { parseSelector } from "../../../shared/api/shard.ts";
import { checkConfig, inFile } from "../../../shared/config/load.ts";
import type { Config } from "../../../shared/config/schema.ts";
import { dnsLabel } from "../../../shared/config/selection.ts";
import type { Peer } from "../../../shared/model/peer.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { readInventory } from "../cluster/inventory.ts";
import { refOf } from "../cluster/objects.ts";
import {
  describeInstalled,
  describeSelector,
  pickShard,
  readCandidates,
  readShards,
  readValuesText,
  type CandidateShard,
  type InstalledShard,
} from "../cluster/shards.ts";
import { EXIT_OK, EXIT_PROBLEMS, type CommandContext, type CommonOptions } from "../context.ts";
import { diffAssignments, isHarmful, type Change } from "../reassignment/diff.ts";
import { changeTable, countObjects } from "../reassignment/render.ts";
import { columns, indent, paragraphs, strong, tally } from "../terminal/text.ts";
import { overlay, readValuesFiles, type Values } from "./values.ts";

interface PlanOptions extends CommonOptions {
  readonly values: readonly string[];
  readonly reuseValues?: boolean;
}

interface PlanReport {
  readonly shard: string;
  /** Null for a shard that is not installed. */
  readonly before: Settings | null;
  readonly after: Settings;
  readonly changes: readonly Change[];
  readonly unchanged: number;
}

type Settings = Readonly<Record<"selector" | "priority" | "pool" | "drained", string | number | boolean>>;

export async function plan(
  { cluster, terminal }: CommandContext,
  options: PlanOptions,
  argument: string,
): Promise<number> {
  const layers = await readValuesFiles(options.values, terminal.streams.stdin);
  terminal.progress("Reading the cluster");
  const shards = await readShards(cluster);
  const name = shardName(argument, layers, options.values, shards);
  const config = await plannedConfig(cluster, layers, name, shards, options);
  const present = shards.find((shard) => shard.name === config.shard.name);
  const planned = plannedShard(config, present, cluster.now());

  const before = await readCandidates(cluster, shards);
  const after = [...before.filter((shard) => shard.name !== planned.name), planned];
  const inventory = await readInventory(cluster, options.namespace);
  const objects = [...inventory.environments, ...inventory.objects];
  const changes = diffAssignments(objects, before, after);
  const report: PlanReport = {
    shard: planned.name,
    before: present ? settingsOf(present) : null,
    after: settingsOf(planned),
    changes,
    unchanged: objects.length - changes.length,
  };
  const total = countObjects(objects.map(({ object }) => refOf(object)));
  terminal.print(report, (safe) => renderPlan(safe, total, terminal.wide));
  return changes.some(isHarmful) ? EXIT_PROBLEMS : EXIT_OK;
}

/** The chart names a shard after its release, so the values need not have the name. The argument or a file's name then gives it. */
function shardName(
  given: string,
  layers: readonly Values[],
  files: readonly string[],
  shards: readonly InstalledShard[],
): string {
  const { name } = (layers.reduce(overlay, {}).shard ?? {}) as { name?: unknown };
  const written = typeof name === "string" ? name.trim() : "";
  if (given && written && given.toLowerCase() !== written)
    throw new Error(
      `the values are for shard ${written}, not ${given}; leave out the argument, or change shard.name`,
    );
  if (given && !dnsLabel(63).safeParse(given.toLowerCase()).success)
    throw new Error(`${JSON.stringify(given)} cannot name a shard; put -f before each file`);
  const stems = files.map((file) => parsePath(file).name.replace(/^values[-.]|[-.]values$/, ""));
  const found =
    written || given.toLowerCase() || stems.findLast((stem) => shards.some((shard) => shard.name === stem));
  if (found) return found;
  throw new Error(
    `the values have no shard.name; write "shardgate plan SHARD -f FILE" (${describeInstalled(shards)})`,
  );
}

async function plannedConfig(
  cluster: Cluster,
  layers: readonly Values[],
  name: string,
  shards: readonly InstalledShard[],
  { reuseValues, values: files }: PlanOptions,
): Promise<Config> {
  const base = reuseValues ? await readValuesText(cluster, pickShard(shards, name)) : "{}";
  if (base === undefined)
    throw new Error(`shard ${name} has no ConfigMap; pass all its values, without --reuse-values`);
  return inFile(files.join(", "), () => checkConfig(layers.reduce(overlay, parse(base) as Values), name));
}

/** The shard as it will be once its pods are up, on this release. A drain by `shardgate drain` outlasts an upgrade. */
function plannedShard(
  { shard, selector, allowedHosts }: Config,
  present: InstalledShard | undefined,
  now: number,
): CandidateShard {
  return {
    name: shard.name,
    selector: parseSelector(selector.spec),
    priority: shard.priority,
    pool: shard.pool,
    createdAt: present?.createdAt ?? now,
    ready: true,
    alive: true,
    draining: shard.drain || (present !== undefined && isAnnotated(present.object, DRAIN_ANNOTATION)),
    proxy: present?.proxy ?? { namespace: "", service: "" },
    knowsEnvironments: true,
    allowedHosts,
  };
}

function settingsOf(shard: Peer): Settings {
  return {
    selector: describeSelector(shard),
    priority: shard.priority,
    pool: shard.pool,
    drained: shard.draining,
  };
}

function renderPlan(
  { shard, before, after, changes, unchanged }: PlanReport,
  total: string,
  wide: boolean,
): string[] {
  const rows = (Object.keys(after) as (keyof Settings)[]).flatMap((key) => {
    const [old, next] = [before?.[key] ?? after[key], after[key]];
    if (old !== next)
      return [
        [`- ${key}:`, String(old)],
        [`+ ${key}:`, String(next)],
      ];
    return next === "" || next === false ? [] : [[`  ${key}:`, String(next)]];
  });
  const outcome =
    changes.length > 0
      ? `${countObjects(changes)} would change (${tally(changes.map(({ effect }) => effect))}), ${unchanged} would not.`
      : `None of ${total} would change.`;
  return paragraphs(
    [strong(`${before ? "Shard" : "New shard"} ${shard}`), ...indent(columns(rows))],
    changeTable(changes, wide),
    [outcome],
  );
}
