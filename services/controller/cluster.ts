import type { HttpRoute } from "../../shared/api/http-route.ts";
import { ROUTES_PREFIX } from "../../shared/api/names.ts";
import { HTTP_ROUTES } from "../../shared/api/resources.ts";
import type { Shard } from "../../shared/api/shard.ts";
import type { Config } from "../../shared/config/schema.ts";
import { sourcesIn, watchServices, type Service } from "../../shared/kube/backends.ts";
import type { Feed } from "../../shared/kube/feed.ts";
import type { Store } from "../../shared/kube/store.ts";
import { WatchCache } from "../../shared/kube/watch-cache.ts";
import type { ServiceContext } from "../../shared/process/service.ts";
import { monotonic, type Clock } from "../../shared/process/time.ts";
import { watchAutoscalers, type Autoscalers } from "../../shared/scaling/autoscalers.ts";
import { MatchIndex } from "../../shared/sharding/match-index.ts";
import { watchShard, type ShardWatch } from "../../shared/sharding/watch-shard.ts";
import { GeneratedRoutes } from "./children/generated-routes.ts";
import { HttpRouteSchemaPoll } from "./http-route-schema-poll.ts";
import { Standings } from "./ownership/standings.ts";
import { ScaledObjects } from "./scaled-objects.ts";

export interface ClusterStores extends Pick<ShardWatch, "view" | "peers" | "liveness" | "splits"> {
  readonly shards: Store<Shard>;
  readonly services: Store<Service>;
  readonly httpRoutes: Store<HttpRoute>;
  readonly autoscalers: Autoscalers;
  readonly routeSchema: Pick<HttpRouteSchemaPoll, "current" | "onChange">;
}

/** All that the controller knows, in memory. Reading it does no I/O. */
export interface Cluster extends Omit<ClusterStores, "httpRoutes" | "autoscalers"> {
  readonly config: Config;
  readonly routes: GeneratedRoutes;
  readonly scaledObjects: ScaledObjects;
  readonly matches: MatchIndex;
  readonly standings: Standings;
}

export function clusterOf(
  config: Config,
  { httpRoutes, autoscalers, ...stores }: ClusterStores,
  clock: Clock,
): Cluster {
  const { view, splits, peers } = stores;
  const routes = new GeneratedRoutes(httpRoutes, config.shard.name);
  return {
    ...stores,
    config,
    routes,
    scaledObjects: new ScaledObjects(view, autoscalers, config.scaling.mode),
    matches: new MatchIndex(view, splits, peers),
    standings: new Standings(view, peers, routes, config.handover, clock),
  };
}

export interface ClusterWatch extends Pick<ShardWatch, "readNamespace" | "settled"> {
  readonly cluster: Cluster;
  readonly feeds: () => Feed[];
}

export function watchCluster(context: ServiceContext): ClusterWatch {
  const { config, shard } = context;
  const { namespaces } = config.selector;
  const { feeds, settled, readNamespace, ...shardStores } = watchShard(context);
  const services = watchServices(context, namespaces);
  const httpRoutes = new WatchCache<HttpRoute>(
    context,
    hasGateway(config) ? sourcesIn(namespaces, HTTP_ROUTES, ROUTES_PREFIX + shard) : [],
  );
  // Native mode only clears away the ScaledObjects that KEDA mode or the add-on has left.
  const keda = config.scaling.mode === "keda";
  const autoscalers = watchAutoscalers(context, namespaces, { hpas: keda, kedaRequired: keda });
  const routeSchema = new HttpRouteSchemaPoll(context);
  const schemaRead = hasGateway(config) ? routeSchema.start() : undefined;
  const caches = [services, httpRoutes, autoscalers];
  return {
    cluster: clusterOf(config, { ...shardStores, services, httpRoutes, autoscalers, routeSchema }, monotonic),
    readNamespace,
    feeds: () => [...feeds(), ...caches.flatMap((cache) => cache.feeds)],
    settled: async () => {
      await Promise.all([settled(), schemaRead, ...caches.map((cache) => cache.settled())]);
    },
  };
}

export function hasGateway({ gateway }: Config): boolean {
  return gateway.parentRefs.length > 0;
}
