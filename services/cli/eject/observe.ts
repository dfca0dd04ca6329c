/** Reads what `eject` needs to know about a namespace into a plain value. */
import type { HttpRoute } from "../../../shared/api/http-route.ts";
import { HTTP_ROUTES, SCALED_OBJECTS, SERVICES, TRAFFIC_SPLITS } from "../../../shared/api/resources.ts";
import type { RouteResource } from "../../../shared/api/route-resource.ts";
import type { TrafficSplit } from "../../../shared/api/traffic-split.ts";
import type { ScaledObject } from "../../../shared/kube/autoscalers.ts";
import type { Service } from "../../../shared/kube/backends.ts";
import { type Environment, environmentsOf } from "../../../shared/model/environment.ts";
import { type Cluster, ignoreForbidden } from "../cluster/cluster.ts";
import { listEnvironments } from "../cluster/environments.ts";
import { listObjects } from "../cluster/objects.ts";

export interface ObservedNamespace {
  readonly objects: readonly RouteResource[];
  readonly httpRoutes: readonly HttpRoute[];
  readonly splits: readonly TrafficSplit[];
  readonly services: readonly Service[];
  readonly scaledObjects: readonly ScaledObject[];
  /** Undefined if the user may not list them. */
  readonly environments: readonly Environment[] | undefined;
}

export async function observeNamespace(cluster: Cluster, namespace: string): Promise<ObservedNamespace> {
  const [objects, httpRoutes, splits, services, scaledObjects, resources] = await Promise.all([
    listObjects(cluster, { namespace }),
    cluster.list<HttpRoute>(HTTP_ROUTES, { namespace }),
    cluster.list<TrafficSplit>(TRAFFIC_SPLITS, { namespace }),
    cluster.list<Service>(SERVICES, { namespace }),
    cluster.list<ScaledObject>(SCALED_OBJECTS, { namespace }),
    listEnvironments(cluster, namespace).catch(ignoreForbidden),
  ]);
  const environments = resources && environmentsOf(resources, objects);
  return { objects, httpRoutes, splits, services, scaledObjects, environments };
}
