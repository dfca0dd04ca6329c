/** The caches of one process. Components that run together share them, so that nothing is watched or kept twice. */
import { type KubeObject, namespaceOf } from "../api/meta.ts";
import { type Component, COMPONENTS, OWNER_LABEL, ownerOf, PARENT_LABEL } from "../api/names.ts";
import {
  CONFIG_MAPS,
  ENDPOINT_SLICES,
  GRPC_ROUTES,
  HPAS,
  HTTP_ROUTES,
  SCALED_OBJECTS,
  SERVICES,
} from "../api/resources.ts";
import type { Config } from "../config/schema.ts";
import { Autoscalers, slimHpa, slimScaledObject } from "../kube/autoscalers.ts";
import {
  type EndpointSlice,
  isFrontSlice,
  MANAGED_BY_US,
  type Service,
  sliceSources,
  slimService,
  slimSlice,
  sourcesIn,
} from "../kube/backends.ts";
import { type ConfigMap, RESPONSE_BODY_LABEL } from "../kube/config-maps.ts";
import { type RouteSummary, summarizeRoute } from "../kube/direct-routes.ts";
import { Informer, type InformerContext } from "../kube/informer.ts";
import { NamespaceScope } from "../kube/namespace-scope.ts";
import type { Source } from "../kube/reflector.ts";
import type { Watch } from "../kube/watch.ts";
import { type ShardInformers, watchShard } from "../ownership/shard-informers.ts";
import { watchInterceptors } from "../protocol/interceptor-pods.ts";
import { pause } from "../runtime/clock.ts";

/** An informer is empty if no component of the process needs it, or may read its kind. */
export interface Informers {
  readonly shard: ShardInformers;
  readonly scope: NamespaceScope;
  /** The slices that list the shard's own interceptors. */
  readonly interceptors: Informer<EndpointSlice>;
  readonly services: Informer<Service>;
  readonly slices: Informer<EndpointSlice>;
  readonly configMaps: Informer<ConfigMap>;
  readonly routes: Informer<RouteSummary>;
  readonly autoscalers: Autoscalers;
  /** The watches of all but `interceptors` and `configMaps`, without those that only wait for an optional CRD. */
  readonly watches: () => Watch[];
  /** Resolves once everything has been listed, or refused with 403 or 404. */
  readonly waitForCacheSync: () => Promise<void>;
}

interface Context extends InformerContext {
  readonly config: Config;
  readonly components: readonly Component[];
  readonly shard: string;
  readonly namespace: string;
}

/** A namespace stays watched at least this long after its last object has left, since the scaler may still wake that app. */
const MIN_LINGER_MS = 5 * 60_000;

export function startInformers(context: Context): Informers {
  const { config, components } = context;
  const [controller, interceptor, scaler] = COMPONENTS.map((component) => components.includes(component));
  const scope = new NamespaceScope(config.selector.namespaces);
  const shard = watchShard(context, scope);
  const scoped = <T extends KubeObject>(
    needed: boolean | undefined,
    sources: (namespaces: readonly string[] | undefined) => Source[],
    transform?: (object: T) => T,
  ): Informer<T> => {
    const informer = new Informer<T>(context, [], transform);
    return needed ? scope.confine(informer, sources) : informer;
  };

  const keda = config.scaling.mode === "keda";
  const interceptors = watchInterceptors(context);
  const services = scoped(true, (namespaces) => sourcesIn(namespaces, SERVICES), slimService);
  const slices = scoped<EndpointSlice>(
    interceptor || scaler || config.frontServices.enabled,
    (namespaces) => [...sliceSources(namespaces), ...(namespaces ? frontSliceSources(context) : [])],
    slimSlice,
  );
  const configMaps = scoped<ConfigMap>(interceptor, (namespaces) =>
    sourcesIn(namespaces, CONFIG_MAPS, `${RESPONSE_BODY_LABEL}=true`),
  );
  const routes = scoped<RouteSummary>(
    true,
    (namespaces) => routeSources(context, namespaces),
    summarizeRoute,
  );
  const hpas = scoped(scaler || (controller && keda), (namespaces) => sourcesIn(namespaces, HPAS), slimHpa);
  // In native mode, the controller watches ScaledObjects to delete those that KEDA mode or the add-on left behind.
  const scaledObjects = scoped(
    controller || scaler,
    (namespaces) => optional(sourcesIn(namespaces, SCALED_OBJECTS), !(controller && keda)),
    slimScaledObject,
  );
  slices.onChange((now) => now && isOwnFrontSlice(now, context) && scope.use(namespaceOf(now)));

  const synced = (async () => {
    // The scope starts only when all its namespaces are known, or it would open watches just to replace them.
    await Promise.all([shard, slices].map((cache) => cache.waitForCacheSync()));
    await scope.start();
    const caches = [interceptors, services, slices, configMaps, routes, hpas, scaledObjects];
    await Promise.all(caches.map((cache) => cache.waitForCacheSync()));
  })();
  const informers: Informers = {
    shard,
    scope,
    interceptors,
    services,
    slices,
    configMaps,
    routes,
    autoscalers: new Autoscalers(hpas, scaledObjects),
    watches: () => [
      ...shard.watches(),
      ...[services, slices, routes, hpas, scaledObjects].flatMap(({ watches }) =>
        watches.filter(({ absent }) => !absent),
      ),
    ],
    waitForCacheSync: () => synced,
  };
  if (!config.selector.namespaces) void synced.then(() => sweepScope(informers, context));
  return informers;
}

async function sweepScope({ shard: { view }, slices, scope }: Informers, context: Context): Promise<void> {
  const { config, shard, signal } = context;
  // A front port passes requests on to its Service for half the quarantine after its slice has gone.
  const lingerMs = Math.max(
    MIN_LINGER_MS,
    config.frontServices.enabled ? config.frontServices.portQuarantine / 2 : 0,
  );
  for (await pause(lingerMs, signal); !signal.aborted; await pause(lingerMs, signal)) {
    const inUse = [
      ...view.stores.objects.values().filter((object) => view.wants(object)),
      ...view.environments.store.values().filter((environment) => ownerOf(environment) === shard),
      ...slices.values().filter((slice) => isOwnFrontSlice(slice, context)),
    ];
    scope.sweep(inUse.map(namespaceOf));
  }
}

/**
 * The front slices outside the scope. The controller must find the shard's own, to delete any that are left over. An
 * interceptor needs those of all shards, because one of them may still list its address from an earlier pod.
 */
function frontSliceSources({ config, components, shard }: Context): Source[] {
  if (!config.frontServices.enabled || config.selector.namespaces) return [];
  const labels = { ...MANAGED_BY_US, ...(!components.includes("interceptor") && { [OWNER_LABEL]: shard }) };
  const terms = Object.entries(labels).map(([key, value]) => `${key}=${value}`);
  return sourcesIn(undefined, ENDPOINT_SLICES, terms.join());
}

/**
 * The routes that may lead past the interceptors. A route of any namespace can do so, given a ReferenceGrant, so only the
 * generated ones are confined to the scope. The scaler reads those too, because a user's copy of one keeps its label.
 */
function routeSources({ config, components }: Context, scope: readonly string[] | undefined): Source[] {
  const { namespaces } = config.selector;
  const usersRoutes = sourcesIn(namespaces, HTTP_ROUTES, `!${PARENT_LABEL}`);
  if (!components.includes("scaler"))
    return components.includes("controller") && config.gateway.parentRefs.length > 0 ? usersRoutes : [];
  const httpRoutes = namespaces
    ? sourcesIn(namespaces, HTTP_ROUTES)
    : [...usersRoutes, ...sourcesIn(scope, HTTP_ROUTES, PARENT_LABEL)];
  return optional([...httpRoutes, ...sourcesIn(namespaces, GRPC_ROUTES)]);
}

function optional(sources: readonly Source[], isOptional = true): Source[] {
  return sources.map((source) => ({ ...source, optional: isOptional }));
}

function isOwnFrontSlice(slice: EndpointSlice, { shard }: Context): boolean {
  return isFrontSlice(slice) && ownerOf(slice) === shard;
}
