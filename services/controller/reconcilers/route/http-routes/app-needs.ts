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

/** A split's HTTPRoutes must suit all of its backends. Each interceptor still applies each member's own settings. */
export function appNeedsOf(
  { config, services, view }: AppSources,
  own: RouteObject,
  { split }: Forwarding,
): AppNeeds {
  const apps = (split?.answering ?? [own.key]).map((key) => {
    const resource = view.stores.objects.get(key);
    // This does not use the last valid spec. A newer replica may not know it, and two would undo each other's writes.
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
