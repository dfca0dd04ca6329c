import { parse as parsePath } from "node:path";
import { parse } from "yaml";
import { DRAIN_ANNOTATION, isAnnotated } from "../../../shared/api/names.ts";
import { checkConfig, inFile } from "../../../shared/config/load.ts";
import type { Config } from "../../../shared/config/schema.ts";
import { dnsLabel } from "../../../shared/config/selection.ts";
import { parseSelector } from "../../../shared/api/shard.ts";
import { formatSelector } from "../../../shared/ownership/selector.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { listObjects, place } from "../cluster/objects.ts";
import { installed, pickShard, readShards, readValuesText, type InstalledShard } from "../cluster/shards.ts";
import { EXIT_FINDINGS, EXIT_OK, type CommonOptions, type Invocation } from "../invocation.ts";
import { columns, count, indent, paragraphs, strong } from "../terminal/text.ts";
import { readContenders } from "./contenders.ts";
import { forecast, isHarmful, type Change, type Contender } from "./forecast.ts";
import { changeTable, tallyChanges } from "./render.ts";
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
  { cluster, terminal }: Invocation,
  options: PlanOptions,
  name: string,
): Promise<number> {
  const layers = await readValuesFiles(options.values, terminal.streams.stdin);
  terminal.progress("Reading the cluster");
  const shards = await readShards(cluster);
  const config = await plannedConfig(
    cluster,
    layers,
    nameOf(name, layers, options.values, shards),
    shards,
    options,
  );
  const present = shards.find((shard) => shard.name === config.shard.name);
  const planned = plannedShard(config, present, cluster.now());

  const before = await readContenders(cluster, shards);
  const after = [...before.filter((shard) => shard.name !== planned.name), planned];
  const objects = await place(cluster, await listObjects(cluster, { namespace: options.namespace }));
  const changes = forecast(objects, before, after);
  const report: PlanReport = {
    shard: planned.name,
    before: present ? settingsOf(present) : null,
    after: settingsOf(planned),
    changes,
    unchanged: objects.length - changes.length,
  };
  terminal.print(report, (safe) => renderPlan(safe, terminal.wide));
  return changes.some(isHarmful) ? EXIT_FINDINGS : EXIT_OK;
}

/** The chart names a shard after its release, which the values do not tell. */
function nameOf(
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
    `the values have no shard.name; write "shardgate plan SHARD -f FILE" (${installed(shards)})`,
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

/** The shard as it will be once its pods are up. A drain by `shardgate drain` outlasts an upgrade. */
function plannedShard(
  { shard, selector, allowedHosts }: Config,
  present: InstalledShard | undefined,
  now: number,
): Contender {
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
    allowedHosts,
  };
}

function settingsOf({ selector, priority, pool, draining }: InstalledShard | Contender): Settings {
  return { selector: selector ? formatSelector(selector) : "unreadable", priority, pool, drained: draining };
}

function renderPlan({ shard, before, after, changes, unchanged }: PlanReport, wide: boolean): string[] {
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
      ? `${count(changes.length, "route object")} would change (${tallyChanges(changes)}), ${unchanged} would not.`
      : `None of ${count(unchanged, "route object")} would change.`;
  return paragraphs(
    [strong(`${before ? "Shard" : "New shard"} ${shard}`), ...indent(columns(rows))],
    changeTable(changes, wide),
    [outcome],
  );
}
