/** The ways by which an App can get requests that its shard does not count. While it has one, its count is never lowered. */
import type { Problem } from "../api/meta.ts";
import { ALLOW_DIRECT_ROUTES } from "../api/names.ts";
import type { RouteObject } from "../api/route-object.ts";
import type { DirectRoute } from "../kube/direct-routes.ts";

/** A route object that another shard owns. */
export interface ForeignRoute {
  readonly route: RouteObject;
  readonly shard: string;
}

export type UnseenTraffic =
  /** These requests cannot wake the App either, so it is kept awake. */
  | { readonly type: "DirectRoute"; readonly directRoute: DirectRoute }
  | ({ readonly type: "SplitAcrossShards" } & ForeignRoute);

export const DIRECT_ROUTE = "DirectRoute";

/** Renders a condition for a route object of the App, which is in `namespace`. */
export function describeUnseenTraffic(unseen: UnseenTraffic, namespace: string): Problem {
  if (unseen.type === "SplitAcrossShards") {
    const { route, shard } = unseen;
    const message = `${route.kind} ${route.name} leads to this app through shard ${shard}, whose requests are not seen here, so the app is not scaled down; label or annotate its route objects for one shard`;
    return { reason: unseen.type, message };
  }
  const { kind, name } = unseen.directRoute;
  // A tenant must not learn the names of another tenant's objects.
  const subject =
    unseen.directRoute.namespace === namespace ? `${kind} ${name}` : `a route of another namespace`;
  const [fault, remedy] =
    kind === "Service"
      ? ["can be reached from outside the cluster", "give it the type ClusterIP and no externalIPs"]
      : ["sends requests straight to the app", "delete it or point it at the shard's proxy Service"];
  const message = `${subject} ${fault}, and those requests are not seen, so the app stays awake and is not scaled down; ${remedy}, or annotate this object with ${ALLOW_DIRECT_ROUTES}: "true" if they may fail while it sleeps`;
  return { reason: DIRECT_ROUTE, message };
}
