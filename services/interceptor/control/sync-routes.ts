import type { Key } from "../../../shared/api/meta.ts";
import { type MatchCandidate, MatchIndex } from "../../../shared/model/match-index.ts";
import type { ShardView } from "../../../shared/ownership/shard-view.ts";
import type { Split } from "../../../shared/model/splits.ts";
import type { ShardInformers } from "../../../shared/ownership/shard-informers.ts";
import type { Router } from "./router.ts";
import type { SplitPlan } from "./split.ts";

/** Keeps the router in step with what the shard serves. Each change touches only its own entries. */
export function syncRoutes(
  router: Router,
  { view, splits, peers }: Pick<ShardInformers, "view" | "splits" | "peers">,
): void {
  // A split is resolved anew at every change that concerns it, and all its matches share the result.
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

  // Made last, so that it hears of a change last: a match is assigned only to what the router already has.
  const index = new MatchIndex(view, splits, peers);
  index.winners().forEach(assign);
  index.onChange((match, winner) => (winner ? assign(winner) : router.unassign(match)));
}

function planSplit({ key: splitKey, head, backends, mirrors }: Split, view: ShardView): SplitPlan {
  const owned = (key: Key): boolean => view.served(key)?.owned ?? false;
  const peerPercents = new Map<string, number>();
  const planned = mirrors.map(({ key, percent, shard, byGateway }) => {
    // While a mirror moves, both of its shards copy for it themselves and all others send to the one that is ready.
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
