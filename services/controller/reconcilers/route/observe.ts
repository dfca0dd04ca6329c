/** Reads everything about one route object into a plain value. */
import type { HttpRoute } from "../../../../shared/api/http-route.ts";
import type { Match } from "../../../../shared/api/match.ts";
import { controllerOf, keyOf, namespaceOf, type Key } from "../../../../shared/api/meta.ts";
import {
  isAnnotated,
  ownerOf,
  PARENT_LABEL,
  servingShards,
  SKIP_ROUTE_ANNOTATION,
} from "../../../../shared/api/names.ts";
import { HTTP_ROUTES, HTTP_SCALED_OBJECTS, SERVICES } from "../../../../shared/api/resources.ts";
import type { RouteObject } from "../../../../shared/api/route-object.ts";
import type { RouteResource } from "../../../../shared/api/route-resource.ts";
import { findCondition } from "../../../../shared/kube/conditions.ts";
import { ignoreNotFound } from "../../../../shared/kube/error.ts";
import type { MatchCandidate } from "../../../../shared/model/match-index.ts";
import type { Peer } from "../../../../shared/model/peer.ts";
import { hasGateway, type Cluster } from "../../cache/cluster.ts";
import { observeGrant } from "../grant/observe.ts";
import { StaleError, type ReconcileContext } from "../reconciler.ts";
import { appNeedsOf } from "./http-routes/app-needs.ts";
import { matchIdsOf } from "./http-routes/chunks.ts";
import { forwardingOf } from "./http-routes/forwarding.ts";
import { movesTraffic } from "./http-routes/plan.ts";
import type { ObservedRoute, ObservedSpec } from "./observed.ts";

export async function observeRoute(
  context: ReconcileContext,
  key: Key,
  self: Peer,
): Promise<ObservedRoute | undefined> {
  const { cluster } = context;
  const { config, view, ownership, scaledObjects } = cluster;
  let tracked = ownership.get(key);
  if (tracked?.handover.state === "Claiming" && ownerOf(tracked.facts.resource) !== undefined) {
    // Some shards poll their Namespaces. Two shards with different labels would take the object from each other in turn.
    await context.readNamespace(namespaceOf(tracked.facts.resource));
    tracked = ownership.get(key);
  }
  if (!tracked) return undefined;

  const { facts, handover } = tracked;
  const { resource } = facts;
  const neverServed = ownerOf(resource) === undefined && !findCondition(resource.status?.conditions, "Ready");
  // A new object gets its children in the reconcile that claims it. One from another shard waits for the claim's watch event.
  const isNewClaim = handover.state === "Claiming" && neverServed && view.served(key) !== undefined;
  const keepsChildren = (facts.owned || isNewClaim) && !resource.metadata.deletionTimestamp;
  const httpRoutes = keepsChildren ? await findHttpRoutes(context, resource, neverServed) : [];

  const { route, problem } = view.read(resource);
  const observed: ObservedRoute = {
    config,
    self,
    facts,
    handover,
    keepsChildren,
    precondition: { type: "OwnsParent", parent: resource, neverServed },
    grant: observeGrant(cluster, namespaceOf(resource), self),
    httpRoutes,
    scaledObject: scaledObjects.childOf(resource),
    route,
    specProblem: problem,
    spec: keepsChildren && route && !problem ? observeSpec(cluster, route, self) : undefined,
    interceptors: [],
  };
  const asksInterceptors = handover.state === "Drained" || movesTraffic(observed);
  return asksInterceptors ? { ...observed, interceptors: await context.askInterceptors(key) } : observed;
}

/** The cache has only routes with this shard's label, so those of an earlier owner must be listed from the API server. */
async function findHttpRoutes(
  { cluster, kube, signal }: ReconcileContext,
  resource: RouteResource,
  neverServed: boolean,
): Promise<HttpRoute[]> {
  if (!hasGateway(cluster.config)) return [];
  const cached = cluster.routes.childrenOf(resource);
  const shards = [...cached.map(ownerOf), ...servingShards(resource)];
  if (neverServed || (cached.length > 0 && shards.every((shard) => shard === cluster.config.shard.name)))
    return cached;

  const { namespace, uid } = resource.metadata;
  const scope = { namespace, labelSelector: `${PARENT_LABEL}=${uid}` };
  const listed = await kube.list<HttpRoute>(HTTP_ROUTES, scope, signal).catch(ignoreNotFound);
  return listed?.filter((route) => controllerOf(route)?.uid === uid) ?? [];
}

function observeSpec(cluster: Cluster, route: RouteObject, self: Peer): ObservedSpec {
  const { config, view, matches, splits, services, scaledObjects } = cluster;
  const { key, namespace, name } = route;
  const current = view.served(key)?.route;
  if (current?.uid !== route.uid || current.generation !== route.generation)
    throw new StaleError("changed meanwhile");

  const split = hasGateway(config) ? splits.of(key) : undefined;
  const forwarding = forwardingOf(self, split?.head.key === key ? split : undefined);
  const namesake = view.stores.objects.find(HTTP_SCALED_OBJECTS, namespace, name);
  return {
    route,
    splitId: split?.id,
    forwarding,
    needs: appNeedsOf(cluster, route, forwarding),
    schema: cluster.routeSchema.current,
    ...observeMatches(cluster, route),
    supersedes: namesake !== undefined && keyOf(namesake) !== key,
    superseded: matches.hiddenBy(route) !== undefined,
    conflict: matches.conflictOf(key),
    service: services.find(SERVICES, namespace, route.target.service),
    autoscalersSynced: scaledObjects.autoscalers.isSynced(namespace),
    wantsScaledObject: scaledObjects.isWantedFor(route),
  };
}

function observeMatches(
  { view, matches, routes }: Cluster,
  route: RouteObject,
): Pick<ObservedSpec, "won" | "lostUnpublished"> {
  const matchIds = new Map<Key, Set<string>>();
  const isPublished = ({ route: { key }, split, match }: MatchCandidate): boolean => {
    if (split) return split.published;
    const winner = view.served(key)?.resource;
    if (!winner || isAnnotated(winner, SKIP_ROUTE_ANNOTATION)) return true;
    const ids = matchIds.get(key) ?? matchIdsOf(routes.childrenOf(winner));
    matchIds.set(key, ids);
    return ids.has(match.id);
  };

  const won: Match[] = [];
  const lostUnpublished: Match[] = [];
  for (const match of route.matches) {
    const [winner] = matches.candidatesFor(match);
    if ((winner?.split?.head ?? winner?.route)?.key === route.key) won.push(match);
    else if (winner && !isPublished(winner)) lostUnpublished.push(match);
  }
  return { won, lostUnpublished };
}
