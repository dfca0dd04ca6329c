import { keyOf } from "../../../../shared/api/meta.ts";
import { ownerOf, SYSTEM_NAMESPACE } from "../../../../shared/api/names.ts";
import { SHARDS } from "../../../../shared/api/resources.ts";
import { isFrontSlice } from "../../../../shared/kube/backends.ts";
import type { Cluster } from "../../cache/cluster.ts";
import { objectStates } from "./object-states.ts";
import type { Health, ObservedShard } from "./plan.ts";

/** `previous` is the last observation of this leader's term, from which it takes since when each fault has lasted. */
export function observeShard(
  cluster: Cluster,
  health: Health,
  now: number,
  previous: ObservedShard | undefined,
): ObservedShard | undefined {
  const { config, view, shards, peers, gatewaySilence, fronts } = cluster;
  const shard = shards.find(SHARDS, SYSTEM_NAMESPACE, config.shard.name);
  const self = peers.get(config.shard.name);
  if (!shard || !self) return undefined;

  const silences = gatewaySilence.all();
  return {
    config,
    shard,
    self,
    now,
    leadingSince: previous?.leadingSince ?? now,
    objects: objectStates(cluster),
    mayGetStuck: mayGetStuck(cluster),
    namespaceGrants: view.stores.namespaceGrants.size,
    frontServices: fronts.store
      .values()
      .filter((slice) => isFrontSlice(slice) && ownerOf(slice) === self.name)
      .toArray().length,
    deadPeers: peers.all.filter(({ alive, presumedDead }) => !alive || presumedDead).map(({ name }) => name),
    problems: health.problems,
    noInterceptorSince:
      (health.interceptorReady ?? self.ready) ? undefined : (previous?.noInterceptorSince ?? now),
    gatewaySilentSince:
      silences.length > 0 ? silences.reduce((first, { since }) => Math.min(first, since), now) : undefined,
    silentGateways: silences.map(({ gateway }) => gateway),
  };
}

function mayGetStuck({ view, ownership }: Cluster): boolean {
  return view.stores.objects.values().some((object) => {
    const handover = view.owns(object) ? undefined : ownership.get(keyOf(object))?.handover;
    return handover?.state === "Rerouting" && !handover.stuck;
  });
}
