import type { HttpRoute } from "../../../shared/api/http-route.ts";
import type { KubeObject } from "../../../shared/api/meta.ts";
import { ROUTES_PREFIX } from "../../../shared/api/names.ts";
import {
  ENDPOINT_SLICES,
  ENVIRONMENTS,
  HTTP_ROUTES,
  ROUTE_RESOURCES,
  SCALED_OBJECTS,
  SHARDS,
  TRAFFIC_SPLITS,
  type Resource,
} from "../../../shared/api/resources.ts";
import type { Shard } from "../../../shared/api/shard.ts";
import type { Config } from "../../../shared/config/schema.ts";
import { type EndpointSlice, sourcesIn, type Service } from "../../../shared/kube/backends.ts";
import { DirectRoutes, type RouteSummary } from "../../../shared/kube/direct-routes.ts";
import type { Watch } from "../../../shared/kube/watch.ts";
import { Store } from "../../../shared/kube/store.ts";
import { Informer } from "../../../shared/kube/informer.ts";
import type { ServiceContext } from "../../../shared/service/run-service.ts";
import { monotonic, type Clock } from "../../../shared/runtime/clock.ts";
import type { Autoscalers } from "../../../shared/kube/autoscalers.ts";
import { AppIndex } from "../../../shared/model/app-index.ts";
import { MatchIndex } from "../../../shared/model/match-index.ts";
import type { ShardInformers } from "../../../shared/ownership/shard-informers.ts";
import { FrontSlices } from "./front-slices.ts";
import { GatewaySilence } from "./gateway-silence.ts";
import { GeneratedRoutes } from "./generated-routes.ts";
import { HttpRouteSchemaPoll } from "./http-route-schema-poll.ts";
import { OwnershipTracker } from "./ownership-tracker.ts";
import { PoolKeys } from "./pool-keys.ts";
import { RouteFinder } from "./route-finder.ts";
import { ScaledObjects } from "./scaled-objects.ts";

export interface ClusterStores extends Pick<ShardInformers, "view" | "peers" | "liveness" | "splits"> {
  readonly shards: Store<Shard>;
  readonly services: Store<Service>;
  readonly httpRoutes: Store<HttpRoute>;
  /** The HTTPRoutes that no shard has generated. */
  readonly usersRoutes?: Store<RouteSummary>;
  readonly slices?: Store<EndpointSlice>;
  readonly autoscalers: Autoscalers;
  readonly routeSchema: Pick<HttpRouteSchemaPoll, "current" | "onChange">;
}

/** All that the controller knows, in memory. Reading it does no I/O. */
export interface Cluster extends Omit<
  ClusterStores,
  "httpRoutes" | "usersRoutes" | "slices" | "autoscalers"
> {
  readonly config: Config;
  readonly routes: GeneratedRoutes;
  readonly gatewaySilence: GatewaySilence;
  /** Only HTTPRoutes that name a Service itself, since only those can compete with a generated route. */
  readonly directRoutes: DirectRoutes;
  readonly fronts: FrontSlices;
  readonly apps: AppIndex;
  readonly poolKeys: PoolKeys;
  readonly scaledObjects: ScaledObjects;
  readonly matches: MatchIndex;
  readonly ownership: OwnershipTracker;
}

export function clusterOf(
  config: Config,
  { httpRoutes, usersRoutes = new Store(), slices = new Store(), autoscalers, ...stores }: ClusterStores,
  clock: Clock,
): Cluster {
  const { view, splits, peers } = stores;
  const routes = new GeneratedRoutes(httpRoutes, config.shard.name);
  const fronts = new FrontSlices(slices, config.shard.name);
  const apps = new AppIndex(view, autoscalers, config.scaling.mode);
  return {
    ...stores,
    config,
    routes,
    gatewaySilence: new GatewaySilence(httpRoutes, config.shard.name, clock),
    directRoutes: new DirectRoutes(usersRoutes, new Store()),
    fronts,
    apps,
    poolKeys: new PoolKeys(view, peers, Boolean(config.shard.pool)),
    scaledObjects: new ScaledObjects(config.scaling.mode === "keda" ? apps : undefined, autoscalers),
    matches: new MatchIndex(view, splits, peers),
    ownership: new OwnershipTracker({ ...stores, config, routes, fronts }, clock),
  };
}

export interface ClusterWatch extends Pick<ShardInformers, "readNamespace" | "waitForCacheSync"> {
  readonly cluster: Cluster;
  readonly routeFinder: RouteFinder;
  readonly watches: () => Watch[];
}

export function watchCluster(context: ServiceContext): ClusterWatch {
  const { config, shard, informers } = context;
  const { view, peers, liveness, splits, shards, readNamespace } = informers.shard;
  const { services, autoscalers } = informers;
  const ownRoutes = hasGateway(config)
    ? sourcesIn(config.selector.namespaces, HTTP_ROUTES, ROUTES_PREFIX + shard)
    : [];
  const httpRoutes = new Informer<HttpRoute>(context, ownRoutes);
  const usersRoutes = hasGateway(config)
    ? informers.routes.where(({ kind, generated }) => kind === HTTP_ROUTES.kind && !generated)
    : undefined;
  const slices = config.frontServices.enabled ? informers.slices : undefined;
  const routeSchema = new HttpRouteSchemaPoll(context);
  const schemaRead = hasGateway(config) ? routeSchema.start() : undefined;
  const stores = { view, peers, liveness, splits, shards, services, slices, autoscalers };
  const cluster = clusterOf(config, { ...stores, httpRoutes, usersRoutes, routeSchema }, monotonic);
  return {
    cluster,
    routeFinder: new RouteFinder(context.kube, httpRoutes, cluster.routes, ownRoutes),
    readNamespace,
    watches: () => [...informers.watches(), ...httpRoutes.watches],
    waitForCacheSync: async () => {
      await Promise.all([informers.waitForCacheSync(), schemaRead, httpRoutes.waitForCacheSync()]);
    },
  };
}

/** Whether every watch that bears on a namespace is running. */
export function isSynced(
  { view, splits, routes, directRoutes, services, fronts, shards }: Cluster,
  namespace: string,
): boolean {
  const { objects, namespaces, namespaceGrants, scope } = view.stores;
  return (
    !scope?.isPending(namespace) &&
    [
      objects,
      view.environments.store,
      namespaces,
      splits.store,
      routes.store,
      directRoutes,
      services,
      fronts.store,
    ].every((store) => store.isSynced(namespace)) &&
    [namespaceGrants, shards].every((store) => store.isSynced())
  );
}

/** The cache of a kind that reconciles write. */
export function storeOf(
  { view, routes, scaledObjects, splits, fronts, shards }: Cluster,
  resource: Resource,
): Pick<Store<KubeObject>, "get"> {
  if (ROUTE_RESOURCES.includes(resource)) return view.stores.objects;
  if (resource === HTTP_ROUTES) return routes.store;
  if (resource === ENVIRONMENTS) return view.environments.store;
  if (resource === SHARDS) return shards;
  if (resource === ENDPOINT_SLICES) return fronts.store;
  if (resource === SCALED_OBJECTS) return scaledObjects.autoscalers.scaledObjects;
  return resource === TRAFFIC_SPLITS ? splits.store : view.stores.namespaceGrants;
}

export function hasGateway({ gateway }: Config): boolean {
  return gateway.parentRefs.length > 0;
}
