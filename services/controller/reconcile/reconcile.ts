import { splitKey, type Key } from "../../../shared/api/meta.ts";
import { NAMESPACES, TRAFFIC_SPLITS } from "../../../shared/api/resources.ts";
import type { Outcome } from "../queue/runner.ts";
import type { Cluster } from "../cluster.ts";
import { reconcileNamespace } from "./namespace.ts";
import { StaleError, type Effects } from "./pass.ts";
import { reconcileRouteObject } from "./route-object.ts";
import { reconcileSplit } from "./traffic-split.ts";

/**
 * Brings the cluster one step closer to what a key's object asks for, whatever event led here. It writes only
 * differences. It may stop at any point, by throwing or by a crash, and the next run goes on from there.
 */
export async function reconcile(cluster: Cluster, effects: Effects, key: Key): Promise<Outcome> {
  const { view, splits, routes, services, shards, peers } = cluster;
  const { kind, namespace } = splitKey(key);

  // Without its Shard a shard can work out nothing, and the Shard's return brings every key back.
  const self = peers.get(view.identity.name);
  if (!self) return {};
  // What a cache lacks while it cannot be filled must not be taken for deleted.
  const { objects, namespaces, namespaceGrants } = view.stores;
  const synced =
    [objects, namespaces, splits.store, routes.store, services].every((store) => store.isSynced(namespace)) &&
    [namespaceGrants, shards].every((store) => store.isSynced());
  if (!synced) throw new StaleError("a watch is down");

  const pass = { ...effects, cluster, self };
  if (kind === NAMESPACES.kind) return reconcileNamespace(pass, namespace);
  if (kind === TRAFFIC_SPLITS.kind) return reconcileSplit(pass, key);
  return reconcileRouteObject(pass, key);
}
