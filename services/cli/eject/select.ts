import { OWNER_LABEL } from "../../../shared/api/names.ts";
import type { RouteResource } from "../../../shared/api/route-resource.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { findByName, notFound } from "../cluster/find.ts";
import { listObjects } from "../cluster/objects.ts";
import { pickShard, type InstalledShard } from "../cluster/shards.ts";
import { parseTarget } from "../cluster/target.ts";
import type { CommonOptions } from "../context.ts";

export interface Selection extends CommonOptions {
  readonly all?: boolean;
  readonly shard?: string;
}

/** `-n` alone selects nothing, so that a forgotten name cannot eject a whole namespace. */
export async function selectObjects(
  cluster: Cluster,
  options: Selection,
  spelled: string,
  shards: readonly InstalledShard[] | undefined,
): Promise<RouteResource[]> {
  const { all, shard, namespace, allNamespaces } = options;
  if ([spelled !== "", all, shard !== undefined].filter(Boolean).length !== 1)
    throw new Error(
      "say what to eject with one of NAMESPACE/NAME, --all -n NAMESPACE, --all -A or --shard NAME",
    );
  if (all) return listObjects(cluster, allNamespaces ? {} : { namespace: namespace ?? cluster.namespace });
  if (shard !== undefined) {
    if (!shards) throw new Error("--shard needs the right to list shards; use --all -n NAMESPACE");
    const labelSelector = `${OWNER_LABEL}=${pickShard(shards, shard.trim()).name}`;
    return listObjects(cluster, { namespace, labelSelector });
  }

  const { object } = parseTarget(spelled);
  if (!object) throw new Error('eject takes no URL; "shardgate explain URL" names its route object');
  const found = await findByName(cluster, object, options);
  if (found.length === 0) throw notFound(cluster, object, options);
  return found;
}
