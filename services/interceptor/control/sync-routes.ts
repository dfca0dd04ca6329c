import { type Key, keyOf, splitKey } from "../../../shared/api/meta.ts";
import { ownerOf } from "../../../shared/api/names.ts";
import { type MatchCandidate, MatchIndex } from "../../../shared/model/match-index.ts";
import type { ServedRoute } from "../../../shared/model/served-route.ts";
import type { Split } from "../../../shared/model/splits.ts";
import type { ShardInformers } from "../../../shared/ownership/shard-informers.ts";
import type { ShardView } from "../../../shared/ownership/shard-view.ts";
import { Limits } from "./limits.ts";
import type { DepartedMatch } from "./relay/departures.ts";
import { mayServeNamespace } from "./relay/successor.ts";
import type { Router } from "./router.ts";
import type { SplitPlan } from "./split.ts";
import { backendReasonOf } from "../../../shared/model/backend-ready.ts";
import { frontsOwnService, idleConditionOf } from "../../../shared/model/front-service.ts";

/** Keeps the router in sync with what the shard serves. A change updates only the entries that it affects. */
export function syncRoutes(
  router: Router,
  { view, splits, peers }: Pick<ShardInformers, "view" | "splits" | "peers">,
  limits = new Limits(view.identity.name),
): void {
  // Each change to a split makes a new Split object, so its plan is cached by identity and shared by its matches.
  const plans = new WeakMap<Split, SplitPlan>();
  const planOf = (split: Split): SplitPlan => {
    if (!plans.has(split)) plans.set(split, planSplit(split, view));
    return plans.get(split)!;
  };
  const assign = ({ match, route, split }: MatchCandidate): void =>
    router.assign(match, split ? planOf(split) : route.key, route.createdAt);

  const update = (now: ServedRoute, before?: ServedRoute): void => {
    const { route, resource } = now;
    if (route !== before?.route) router.setRoute(route);
    const served = router.routes.get(route.key);
    served?.setLimit(limits.of(route));
    served?.setEnvironment(now);
    served?.setBackendReason(backendReasonOf(resource));
    // Gateways send to the pods behind an app's own Service until those stop, so holding back some requests gains nothing.
    served?.setIdle(idleConditionOf(resource) !== undefined && !frontsOwnService(route));
  };
  const updateLimits = (key: Key, now: ServedRoute | undefined): void => {
    if (!limits.set(key, now)) return;
    for (const resource of view.stores.objects.inNamespace(splitKey(key).namespace)) {
      const route = router.routes.get(keyOf(resource));
      // A route that is leaving keeps its limit, or its queue would rush to the pods.
      if (route?.object.key !== key) route?.setLimit(limits.of(route.object));
    }
  };
  for (const served of view.allServed()) limits.set(served.route.key, served);
  for (const served of view.allServed()) update(served);

  // The listeners' order matters. A route is added before its matches, and is removed after they have gone to others,
  // so that its held requests find their new route.
  let leaving: ServedRoute | undefined;
  view.onChange((key, now, before) => {
    updateLimits(key, now);
    leaving = now ? undefined : before;
    if (now) update(now, before);
  });
  const index = new MatchIndex(view, splits, peers);
  index.winners().forEach(assign);
  index.onChange((match, winner, before) => {
    if (winner) return assign(winner);
    const { key, createdAt } = before!.route;
    const owner = leaving?.route.key === key ? newOwnerOf(leaving, { view, peers }) : undefined;
    router.unassign({ match, key, createdAt, owner, ageMs: 0 });
  });

  view.onChange((key, now) => {
    leaving = undefined;
    if (now === undefined) router.removeRoute(key);
  });
}

/** The matches of the objects that the shard is draining. An interceptor that starts now may never see those objects. */
export function drainingMatches(shard: Pick<ShardInformers, "view" | "peers">): DepartedMatch[] {
  return Array.from(shard.view.allServed()).flatMap((served) => {
    const { key, createdAt, matches } = served.route;
    const owner = newOwnerOf(served, shard);
    return owner ? matches.map((match) => ({ match, key, createdAt, owner, ageMs: 0 })) : [];
  });
}

function newOwnerOf(
  { resource, route: { namespace }, owned }: ServedRoute,
  { view, peers }: Pick<ShardInformers, "view" | "peers">,
): string | undefined {
  const peer = owned ? undefined : peers.get(ownerOf(resource));
  return peer && mayServeNamespace(peer, namespace, view.namespaceLabels(namespace)) ? peer.name : undefined;
}

export function planSplit({ key: splitKey, head, backends, mirrors }: Split, view: ShardView): SplitPlan {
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
