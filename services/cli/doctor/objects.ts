import { summarizeObject, type ObjectState } from "../cluster/object-summary.ts";
import type { AppObject, ObjectInNamespace } from "../cluster/objects.ts";
import type { InstalledShard } from "../cluster/shards.ts";
import { count, some } from "../terminal/text.ts";
import { ok, warning, type Outcome } from "./check.ts";

const REMEDIES: Readonly<Record<Exclude<ObjectState["state"], "Served">, string>> = {
  Unclaimed: "label them for a shard, or extend a shard's selector",
  Overlap: "give one shard a higher shard.priority, narrow a selector, or put the shards in one shard.pool",
  Pending: "if that lasts, mend the shard that selects them",
  Moving: "if that lasts, mend the shard that should take them",
  NotReady: '"shardgate explain NAMESPACE/NAME" gives the reason',
};

/** Gives only warnings, because one tenant's mistake is no fault of the installation. */
export function checkObjects(
  objects: readonly ObjectInNamespace<AppObject>[],
  shards: readonly InstalledShard[] | undefined,
  noun = "route object",
): Outcome[] {
  const summaries = objects.map((subject) => summarizeObject(subject, shards));
  const warnings = Object.entries(REMEDIES).flatMap(([state, remedy]) => {
    const names = summaries
      .filter((one) => one.state === state)
      .map(({ namespace, name }) => `${namespace}/${name}`);
    return names.length > 0 ? warning(`${names.length} ${state}: ${some(names)}`, remedy) : [];
  });
  const unscaled = summaries.filter(({ state, detail }) => state === "Served" && detail !== "");
  if (unscaled.length > 0) {
    const names = unscaled.map(({ namespace, name }) => `${namespace}/${name}`);
    warnings.push(warning(`${names.length} not scaled as asked: ${some(names)}`, REMEDIES.NotReady));
  }
  return warnings.length > 0 ? warnings : [ok(`${count(objects.length, noun)} served`)];
}
