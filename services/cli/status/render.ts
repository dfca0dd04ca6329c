import type { ObjectSummary } from "../cluster/object-summary.ts";
import type { Leader } from "../cluster/shards.ts";
import { bad, count, good, NONE, notable, paragraphs, shortTable, table, UNKNOWN } from "../terminal/text.ts";
import type { AppCounts } from "./apps.ts";
import type { ShardSummary, StatusReport } from "./report.ts";

export function renderStatus(report: StatusReport, wide: boolean): string[] {
  const { shards, objects, environments, apps, namespace } = report;
  const all = [...environments, ...objects];
  const listed = all.filter(({ detail }) => wide || detail !== "");
  const heads = ["NAMESPACE", "NAME", "KIND", "OWNER", "SELECTED BY", "STATE", "DETAIL"];
  return paragraphs(
    shards.length > 0 ? shardTable(shards, wide) : [],
    shards.flatMap(({ name, problems }) =>
      problems.map(({ reason, message }) => `${name}: ${bad(reason)}: ${message}`),
    ),
    all.length > 0 && (namespace !== undefined || wide) ? appTable(all, namespace === undefined, wide) : [],
    listed.length > 0 ? shortTable(heads, listed.map(objectRow), wide) : [],
    [
      objects.length > 0 ? objectTotals(objects, "route object") : "No route objects.",
      ...(environments.length > 0 ? [objectTotals(environments, "Environment")] : []),
      ...(describeApps(apps) ? [`Apps: ${describeApps(apps)}.`] : []),
    ],
  );
}

function appTable(objects: readonly ObjectSummary[], withNamespace: boolean, wide: boolean): string[] {
  const [heads = [], ...rows] = [
    ["NAMESPACE", "NAME", "KIND", "APP", "ENVIRONMENT"],
    ...objects.map(({ namespace, name, kind, appState, environment = "" }) => [
      namespace,
      name,
      kind,
      appState ?? UNKNOWN,
      environment,
    ]),
  ].map((row) => row.slice(withNamespace ? 0 : 1));
  return shortTable(heads, rows, wide);
}

/** Such as `3 Asleep, 1 Awake`. */
function describeApps(apps: AppCounts): string {
  return Object.entries(apps)
    .flatMap(([state, amount]) => (amount > 0 ? `${amount} ${state}` : []))
    .join(", ");
}

function shardTable(shards: readonly ShardSummary[], wide: boolean): string[] {
  const heads = ["SHARD", "HEALTH", "PRIORITY", "OBJECTS", "QUEUE", "LEADER"];
  const more = ["SCALER LEADER", "NAMESPACE", "POOL"];
  const rows = shards.map((shard) => [
    shard.name,
    (shard.problems.length > 0 ? bad : shard.health === "Healthy" ? good : notable)(shard.health),
    String(shard.priority),
    shard.departing > 0 ? `${shard.owned} (${shard.departing} leaving)` : String(shard.owned),
    queueCell(shard),
    leaderCell(shard.leaders.controller),
    ...(wide ? [leaderCell(shard.leaders.scaler), shard.namespace, shard.pool || NONE] : []),
    describeApps(shard.apps) || NONE,
    shard.selector,
  ]);
  return table([...heads, ...(wide ? more : []), "APPS", "SELECTOR"], rows);
}

function queueCell({ queue }: ShardSummary): string {
  if (!queue) return UNKNOWN;
  if (!queue.redisUp) return bad("no Redis");
  return queue.waiting > 0 ? `${queue.waiting} (${Math.round(queue.oldestSeconds)}s)` : "0";
}

function leaderCell(leader: Leader): string {
  return leader === null ? bad(NONE) : (leader ?? UNKNOWN);
}

function objectRow({ namespace, name, kind, owner, selectedBy, state, detail }: ObjectSummary): string[] {
  const paint = state === "Served" ? good : state === "Moving" || state === "Pending" ? notable : bad;
  return [
    namespace,
    name,
    kind,
    owner ?? NONE,
    selectedBy ? selectedBy.join(",") || NONE : UNKNOWN,
    paint(state),
    detail,
  ];
}

function objectTotals(objects: readonly ObjectSummary[], noun: string): string {
  const states = [...Map.groupBy(objects, ({ state }) => state)].sort(([, a], [, b]) => b.length - a.length);
  const line = `${count(objects.length, noun)}: ${states.map(([state, { length }]) => `${length} ${state}`).join(", ")}.`;
  const settled = objects.filter(
    ({ state, selectedBy = [] }) => state !== "Overlap" && selectedBy.length > 1,
  );
  return settled.length > 0
    ? `${line} Several shards select ${settled.length}, settled by priority or pool.`
    : line;
}
