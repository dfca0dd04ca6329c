/** Keeps a route object's HTTPRoutes. */
import type { HttpRoute } from "../../../shared/api/http-route.ts";
import type { Match } from "../../../shared/api/match.ts";
import { controllerOf, namespaceOf } from "../../../shared/api/meta.ts";
import {
  isAnnotated,
  ownerOf,
  PARENT_LABEL,
  servingShards,
  SKIP_ROUTE_ANNOTATION,
} from "../../../shared/api/names.ts";
import {
  HTTP_ROUTES,
  HTTP_SCALED_OBJECTS,
  INTERCEPTOR_ROUTES,
  ROUTE_RESOURCES,
} from "../../../shared/api/resources.ts";
import type { RouteObject } from "../../../shared/api/route-object.ts";
import type { RouteResource } from "../../../shared/api/route-resource.ts";
import type { MatchCandidate } from "../../../shared/model/match-index.ts";
import { appNeedsOf } from "../children/app-needs.ts";
import { applyChild, deleteChild, NameTakenError } from "../children/apply.ts";
import { matchIdsOf } from "../children/chunks.ts";
import { forwardingOf } from "../children/forwarding.ts";
import { derivedName, desiredRoutes } from "../children/http-routes.ts";
import { hasGateway, type Cluster } from "../cluster.ts";
import { listLabelled } from "./list-labelled.ts";
import type { Parent } from "./parent.ts";
import { StaleError, type Pass } from "./pass.ts";

/**
 * Writes the HTTPRoutes that the object should have, and only then deletes those that it should not. Traffic that goes
 * to another shard is moved once `canTakeTraffic` says so; until then nothing is written and the result is undefined.
 */
export async function publish(
  pass: Pass,
  parent: Parent,
  canTakeTraffic: () => Promise<boolean>,
): Promise<HttpRoute[] | undefined> {
  const { resource } = parent;
  const existing = await findRoutes(pass, parent);
  const publishAs = (name: string): Promise<HttpRoute[] | undefined> =>
    replaceRoutes(pass, parent, existing, routesFor(pass, parent, existing, name), canTakeTraffic);
  return publishAs(firstName(pass.cluster, resource, existing)).catch((error: unknown) => {
    // The other kind's object of this name may be another shard's, and so out of sight.
    const holder = error instanceof NameTakenError ? error.holder : undefined;
    const isTwin = ROUTE_RESOURCES.some(({ kind }) => kind === holder?.kind && kind !== resource.kind);
    if (isTwin && holder?.name === resource.metadata.name) return publishAs(derivedName(resource));
    throw error;
  });
}

async function replaceRoutes(
  { cluster, kube, self }: Pass,
  parent: Parent,
  existing: readonly HttpRoute[],
  desired: readonly HttpRoute[],
  canTakeTraffic: () => Promise<boolean>,
): Promise<HttpRoute[] | undefined> {
  const moving =
    existing.length > 0 ? existing.some((route) => ownerOf(route) !== self.name) : isShared(parent.resource);
  if (moving && desired.length > 0 && !(await canTakeTraffic())) return undefined;

  const applied: HttpRoute[] = [];
  for (const route of desired) {
    const { name } = route.metadata;
    const known =
      existing.find(({ metadata }) => metadata.name === name) ??
      cluster.routes.store.find(HTTP_ROUTES, namespaceOf(route), name);
    applied.push(await applyChild(kube, parent, HTTP_ROUTES, route, known));
  }
  const names = new Set(desired.map(({ metadata }) => metadata.name));
  for (const route of existing)
    if (!names.has(route.metadata.name)) await deleteChild(kube, parent, HTTP_ROUTES, route);
  return applied;
}

export async function withdraw(pass: Pass, parent: Parent): Promise<void> {
  for (const route of await findRoutes(pass, parent))
    await deleteChild(pass.kube, parent, HTTP_ROUTES, route);
}

export function getsRoutes({ config }: Cluster, resource: RouteResource): boolean {
  return hasGateway(config) && !isAnnotated(resource, SKIP_ROUTE_ANNOTATION);
}

/** The cache has only routes that carry this shard's label, so those of an earlier owner must be asked for. */
async function findRoutes({ cluster, kube, self }: Pass, { resource, isNew }: Parent): Promise<HttpRoute[]> {
  if (!hasGateway(cluster.config)) return [];
  const cached = cluster.routes.childrenOf(resource);
  const complete =
    cached.length > 0 && cached.every((route) => ownerOf(route) === self.name) && !isShared(resource);
  if (complete || isNew) return cached;

  const { namespace, uid } = resource.metadata;
  const listed = await listLabelled<HttpRoute>(kube, HTTP_ROUTES, namespace, `${PARENT_LABEL}=${uid}`);
  return listed.filter((route) => controllerOf(route)?.uid === uid);
}

function isShared(resource: RouteResource): boolean {
  return servingShards(resource).some((shard) => shard !== ownerOf(resource));
}

function routesFor(
  { cluster, self }: Pass,
  { key, resource }: Parent,
  existing: readonly HttpRoute[],
  name: string,
): HttpRoute[] {
  if (!getsRoutes(cluster, resource)) return [];
  const route = cluster.view.served(key)?.route;
  if (route?.uid !== resource.metadata.uid || route?.generation !== resource.metadata.generation || !route) {
    throw new StaleError("changed meanwhile");
  }
  const split = cluster.splits.of(key);
  const forwarding = forwardingOf(self, split?.head.key === key ? split : undefined);
  return desiredRoutes(cluster.config, {
    parent: resource,
    name,
    matches: matchesToPublish(cluster, route, existing),
    forwarding,
    needs: appNeedsOf(cluster, route, forwarding),
    schema: cluster.routeSchema.current,
  });
}

/** The matches that the object wins, and those that it has lost but whose winner has no route for them yet. */
function matchesToPublish(cluster: Cluster, route: RouteObject, existing: readonly HttpRoute[]): Match[] {
  let carried: Set<string> | undefined;
  const published = new Map<string, Set<string> | "opted out">();
  const isPublished = ({ route: heir, split, match }: MatchCandidate): boolean => {
    if (split) return split.published;
    if (!published.has(heir.key)) {
      const resource = cluster.view.served(heir.key)?.resource;
      const ids =
        resource &&
        !isAnnotated(resource, SKIP_ROUTE_ANNOTATION) &&
        matchIdsOf(cluster.routes.childrenOf(resource));
      published.set(heir.key, ids || "opted out");
    }
    const ids = published.get(heir.key);
    return ids === "opted out" || ids?.has(match.id) === true;
  };

  return route.matches.filter((match) => {
    const [winner] = cluster.matches.candidatesFor(match);
    if (!winner) return false;
    if ((winner.split?.head ?? winner.route).key === route.key) return true;
    return (carried ??= matchIdsOf(existing)).has(match.id) && !isPublished(winner);
  });
}

/** An InterceptorRoute that replaces an HTTPScaledObject publishes before that withdraws, so it needs another name. */
function firstName({ view }: Cluster, resource: RouteResource, existing: readonly HttpRoute[]): string {
  const { name } = resource.metadata;
  const has = (wanted: string): boolean => existing.some(({ metadata }) => metadata.name === wanted);
  if (has(name)) return name;
  const other = derivedName(resource);
  const replaces =
    resource.kind === INTERCEPTOR_ROUTES.kind &&
    view.stores.objects.find(HTTP_SCALED_OBJECTS, namespaceOf(resource), name);
  return has(other) || replaces ? other : name;
}
