import { namespaceOf, splitKey, type Key } from "../../../../shared/api/meta.ts";
import {
  isAnnotated,
  ownerOf,
  SKIP_ROUTE_ANNOTATION,
  SPLIT_ANNOTATION,
} from "../../../../shared/api/names.ts";
import type { RouteResource } from "../../../../shared/api/route-resource.ts";
import type { TrafficSplit } from "../../../../shared/api/traffic-split.ts";
import { keepsMirrorPercent } from "../../../../shared/model/http-route-schema.ts";
import { canLeadSplit, memberKeys } from "../../../../shared/model/splits.ts";
import { hasGateway, type Cluster } from "../../cache/cluster.ts";
import type { ReconcileContext } from "../reconciler.ts";
import type { ObservedSplit } from "./plan.ts";
import { acceptedAfter, existingMembers, validateSplit } from "./validate.ts";

export function observeSplit({ cluster }: ReconcileContext, key: Key): ObservedSplit | undefined {
  const { config, view, peers, splits, routeSchema } = cluster;
  const split = splits.store.get(key);
  if (!split || !view.trusts(namespaceOf(split))) return undefined;

  const { objects } = view.stores;
  const headOf = (version: TrafficSplit): RouteResource | undefined =>
    objects.get(memberKeys(version)[0] ?? "");
  const firstOwned = [headOf(split), ...existingMembers(split, objects)].find(
    (member) => member && peers.get(ownerOf(member)),
  );
  const validation = validateSplit(split, objects, splits);
  // If the HTTPRoute CRD drops a mirror's `percent`, the gateway would copy every request.
  const mirrorBy = keepsMirrorPercent(routeSchema.current) ? config.gateway.mirror : "interceptor";
  const accepted = acceptedAfter(split, validation, mirrorBy);
  const next = { ...split, status: { ...split.status, accepted } };
  return {
    split,
    accepted,
    problem: validation.problem,
    writer: firstOwned ? (view.owns(firstOwned) ? "ThisShard" : "AnotherShard") : "AnyShard",
    head: observeHead(cluster, headOf(next)),
    unreadyMembers: unreadyMembers(cluster, next),
  };
}

function observeHead(
  { config, view, routes }: Cluster,
  head: RouteResource | undefined,
): ObservedSplit["head"] {
  if (!head || !canLeadSplit(head)) return undefined;
  return {
    owned: view.owns(head),
    getsRoutes: hasGateway(config) && !isAnnotated(head, SKIP_ROUTE_ANNOTATION),
    routeSplitIds: routes.childrenOf(head).map(({ metadata }) => metadata.annotations?.[SPLIT_ANNOTATION]),
  };
}

function unreadyMembers({ config, view, splits }: Cluster, resource: TrafficSplit): string[] | undefined {
  const split = splits.resolve(resource);
  const servedHere = (key: Key): boolean => !hasGateway(config) && view.served(key) !== undefined;
  return (
    split &&
    [...split.backends, ...split.mirrors]
      .filter(({ key, shard }) => !shard?.ready && !servedHere(key))
      .map(({ key }) => splitKey(key).name)
  );
}
