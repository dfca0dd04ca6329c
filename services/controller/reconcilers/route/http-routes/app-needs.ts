import type { Key } from "../../../../../shared/api/meta.ts";
import { parseRoute } from "../../../../../shared/api/parse-route.ts";
import { SERVICES } from "../../../../../shared/api/resources.ts";
import type { RouteObject } from "../../../../../shared/api/route-object.ts";
import { findServicePort, speaksHttp2 } from "../../../../../shared/kube/backends.ts";
import type { Cluster } from "../../../cache/cluster.ts";
import type { Forwarding } from "./forwarding.ts";

/** What the apps behind an object's HTTPRoutes need of the gateway. */
export interface AppNeeds {
  /** The longest that an interceptor lets one of their requests take. Infinity if there is no limit, or none is known. */
  readonly requestTimeoutMs: number;
  /** Whether any of them speaks HTTP/2. */
  readonly http2: boolean;
}

export interface AppSources extends Pick<Cluster, "config" | "services"> {
  readonly view: { readonly stores: Pick<Cluster["view"]["stores"], "objects"> };
}

/**
 * HTTPRoutes must suit every app that their requests can reach: all backends of a split, and the `rivals` that have won a
 * match which the routes carry too. The interceptors still apply each object's own settings.
 */
export function appNeedsOf(
  { config, services, view }: AppSources,
  own: RouteObject,
  { split }: Forwarding,
  rivals: readonly Key[] = [],
): AppNeeds {
  const apps = (split?.answering ?? [own.key, ...rivals]).map((key) => {
    const resource = view.stores.objects.get(key);
    // An invalid object is taken to need the most, since the shard may not know its last valid spec.
    const route = key === own.key ? own : resource && parseRoute(resource).route;
    if (!route) return { requestTimeoutMs: Infinity, http2: false };

    const servedHere = !split || split.members.get(key) === config.shard.name;
    // Another shard's default is not known here.
    const timeout = route.timeouts.request ?? (servedHere ? config.interceptor.timeouts.request : 0);
    const service = services.find(SERVICES, route.namespace, route.target.service);
    return {
      requestTimeoutMs: timeout || Infinity,
      http2: speaksHttp2(service && findServicePort(service, route.target.port)),
    };
  });
  return {
    requestTimeoutMs: Math.max(...apps.map(({ requestTimeoutMs }) => requestTimeoutMs)),
    http2: apps.some(({ http2 }) => http2),
  };
}
