/** Reads everything about one route object into a plain value. */
import type { HttpRoute } from "../../../../shared/api/http-route.ts";
import { keyOf, makeKey, namespaceOf, type Key } from "../../../../shared/api/meta.ts";
import { ownerOf, servingShards } from "../../../../shared/api/names.ts";
import { HTTP_SCALED_OBJECTS, ROUTE_RESOURCES, SERVICES } from "../../../../shared/api/resources.ts";
import type { RouteObject } from "../../../../shared/api/route-object.ts";
import type { RouteResource } from "../../../../shared/api/route-resource.ts";
import { findCondition } from "../../../../shared/kube/conditions.ts";
import { serviceKeyOf, wakesOnRelease } from "../../../../shared/model/app.ts";
import { isMirrorIn } from "../../../../shared/model/splits.ts";
import { frontsOwnService } from "../../../../shared/model/front-service.ts";
import type { Peer } from "../../../../shared/model/peer.ts";
import { hasGateway, type Cluster } from "../../cache/cluster.ts";
import { observeGrant } from "../grant/observe.ts";
import { StaleError, type ReconcileContext } from "../reconciler.ts";
import { appNeedsOf } from "./http-routes/app-needs.ts";
import { forwardingOf } from "./http-routes/forwarding.ts";
import { observeMatches } from "./http-routes/matches.ts";
import { movesTraffic, wantsHttpRoutes } from "./http-routes/plan.ts";
import type { ObservedRoute, ObservedSpec } from "./observed.ts";
import { isReportedServed } from "./status.ts";
import { backendReasonOf } from "../../../../shared/model/backend-ready.ts";
import { isReportedUnclaimed } from "../../../../shared/ownership/handover.ts";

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
  const httpRoutes = keepsChildren ? await observeHttpRoutes(context, resource, neverServed) : [];

  const { route, version, problem } = view.read(resource);
  const observed: ObservedRoute = {
    config,
    self,
    facts,
    handover,
    keepsChildren,
    precondition: { type: "OwnsParent", parent: resource, neverServed },
    grant: observeGrant(cluster, namespaceOf(resource), self),
    httpRoutes,
    silences: httpRoutes.flatMap((child) => cluster.gatewaySilence.of(keyOf(child))),
    scaledObject: scaledObjects.childOf(resource),
    route,
    routeVersion: version,
    specProblem: problem,
    spec: keepsChildren && route ? observeSpec(cluster, resource, route, self) : undefined,
    awaitsWake:
      handover.state === "Releasing" &&
      (cluster.fronts.own(key).length > 0 ||
        (route !== undefined && (await awaitsWake(context, resource, route)))),
    interceptors: [],
  };
  const asksInterceptors = handover.state === "Drained" || movesTraffic(observed);
  return asksInterceptors ? { ...observed, interceptors: await context.askInterceptors(key) } : observed;
}

/** The scaler wakes an app when it reads that no shard selects the object, and from then on does not put it to sleep. */
async function awaitsWake(
  { cluster, readReplicas, signal }: ReconcileContext,
  resource: RouteResource,
  route: RouteObject,
): Promise<boolean> {
  const app = cluster.apps.appOf({ route, owned: true });
  if (!cluster.config.scaling.wakeOnRelease || !app.workload || !wakesOnRelease(app)) return false;
  if (!isReportedUnclaimed(resource)) return true;
  return backendReasonOf(resource) !== "CannotWake" && (await readReplicas(app.workload, signal)) === 0;
}

/** The cache need not have the routes of an earlier owner, so it is used only where there can be none. */
async function observeHttpRoutes(
  context: ReconcileContext,
  resource: RouteResource,
  neverServed: boolean,
): Promise<HttpRoute[]> {
  const { cluster, signal } = context;
  if (!hasGateway(cluster.config)) return [];
  const { name } = cluster.config.shard;
  const cached = cluster.routes.childrenOf(resource);
  const shards = [...cached.map(ownerOf), ...servingShards(resource)];
  const isNew = !findCondition(resource.status?.conditions, "Ready");
  const needsNone =
    isReportedServed(resource, name) && !wantsHttpRoutes(resource, cluster.view.read(resource).route);
  const isOnlyOurs = (isNew || needsNone || cached.length > 0) && shards.every((shard) => shard === name);
  return neverServed || isOnlyOurs ? cached : context.findHttpRoutes(resource, signal);
}

function observeSpec(
  cluster: Cluster,
  resource: RouteResource,
  route: RouteObject,
  self: Peer,
): ObservedSpec {
  const { config, view, matches, splits, services, scaledObjects } = cluster;
  const { key, namespace, name } = route;
  const current = view.served(key)?.route;
  if (current?.uid !== route.uid || current.generation !== route.generation)
    throw new StaleError("changed meanwhile");

  const split = hasGateway(config) ? splits.of(key) : undefined;
  const forwarding = forwardingOf(self, split?.head.key === key ? split : undefined);
  const { rivals, ...ownMatches } = observeMatches(cluster, resource, route);
  const namesake = view.stores.objects.find(HTTP_SCALED_OBJECTS, namespace, name);
  return {
    route,
    splitId: split?.id,
    isMirror: isMirrorIn(split, key),
    forwarding,
    needs: appNeedsOf(cluster, route, forwarding, rivals),
    schema: cluster.routeSchema.current,
    ...ownMatches,
    directRoutes:
      route.scaling.allowDirectRoutes || view.served(key)?.environment?.allowDirectRoutes
        ? []
        : cluster.directRoutes.to(serviceKeyOf(route)),
    poolService: cluster.poolKeys.serviceFor(resource, route),
    supersedes: namesake !== undefined && keyOf(namesake) !== key,
    ownsNamesake: ROUTE_RESOURCES.some(
      ({ kind }) => kind !== resource.kind && view.served(makeKey(kind, namespace, name))?.owned,
    ),
    superseded: matches.hiddenBy(route) !== undefined,
    conflict: matches.conflictOf(key),
    service: services.find(SERVICES, namespace, route.target.service),
    ...(route.front.service !== undefined && observeFront(cluster, route)),
    autoscalersSynced: scaledObjects.autoscalers.isSynced(namespace),
    wantsScaledObject: scaledObjects.isWantedFor(route),
  };
}

function observeFront(
  { view, fronts, splits }: Cluster,
  route: RouteObject,
): Pick<ObservedSpec, "frontPending" | "membersBeyondFront"> {
  const split = frontsOwnService(route) ? undefined : splits.of(route.key);
  const members =
    split?.head.key === route.key
      ? [...split.backends.filter(({ weight }) => weight > 0), ...split.mirrors]
      : [];
  return {
    frontPending: !fronts
      .own(route.key)
      .some((slice) => slice.service === route.front.service && fronts.isServing(slice)),
    membersBeyondFront: members.flatMap(({ key, shard }) => (shard && !view.served(key)?.owned ? key : [])),
  };
}
