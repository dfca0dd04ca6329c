import type { Key } from "../../../shared/api/meta.ts";
import { type MatchCandidate, MatchIndex } from "../../../shared/model/match-index.ts";
import type { Split } from "../../../shared/model/splits.ts";
import type { ShardInformers } from "../../../shared/ownership/shard-informers.ts";
import type { ShardView } from "../../../shared/ownership/shard-view.ts";
import type { Router } from "./router.ts";
import type { SplitPlan } from "./split.ts";

/** Keeps the router in sync with what the shard serves. A change updates only the entries that it affects. */
export function syncRoutes(
  router: Router,
  { view, splits, peers }: Pick<ShardInformers, "view" | "splits" | "peers">,
): void {
  // Each change to a split makes a new Split object, so its plan is cached by identity and shared by its matches.
  const plans = new WeakMap<Split, SplitPlan>();
  const planOf = (split: Split): SplitPlan => {
    if (!plans.has(split)) plans.set(split, planSplit(split, view));
    return plans.get(split)!;
  };
  const assign = ({ match, route, split }: MatchCandidate): void =>
    router.assign(match, split ? planOf(split) : route.key, route.createdAt);

  for (const { route } of view.allServed()) router.setRoute(route);
  view.onChange((key, now, before) => {
    if (now === undefined) router.removeRoute(key);
    else if (now.route !== before?.route) router.setRoute(now.route);
  });

  // The index subscribes after the listener above, so the router has a route before a match is assigned to it.
  const index = new MatchIndex(view, splits, peers);
  index.winners().forEach(assign);
  index.onChange((match, winner) => (winner ? assign(winner) : router.unassign(match)));
}

function planSplit({ key: splitKey, head, backends, mirrors }: Split, view: ShardView): SplitPlan {
  const owned = (key: Key): boolean => view.served(key)?.owned ?? false;
  const peerPercents = new Map<string, number>();
  const planned = mirrors.map(({ key, percent, shard, byGateway }) => {
    // During a mirror's handover, both of its shards copy to it locally. Other shards send to the one that is ready.
    const local = owned(key) || shard?.name === view.identity.name;
    if (!local && !byGateway && shard !== undefined) {
      const host = `${shard.proxy.service}.${shard.proxy.namespace}.svc`;
      peerPercents.set(host, Math.max(percent, peerPercents.get(host) ?? 0));
    }
    return { key, percent, copiedHere: local && !byGateway };
  });
  const shared = new Set(head.matches.map(({ id }) => id));
  return {
    key: splitKey,
    backends: backends.map(({ key, weight }) => ({ key, weight, owned: owned(key) })),
    mirrors: planned,
    peers: Array.from(peerPercents, ([host, percent]) => ({ host, percent })),
    formerlyRouted: mirrors.find(({ key }) =>
      view.served(key)?.route.matches.some(({ id }) => shared.has(id)),
    )?.key,
  };
}
