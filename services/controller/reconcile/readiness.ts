/** The reasons, readable from the caches alone, for which a route object is not Ready. */
import type { HttpRoute } from "../../../shared/api/http-route.ts";
import type { Problem } from "../../../shared/api/meta.ts";
import { SERVICES } from "../../../shared/api/resources.ts";
import type { RouteObject } from "../../../shared/api/route-object.ts";
import type { RouteStatus } from "../../../shared/api/route-resource.ts";
import { findServicePort, type Service } from "../../../shared/kube/backends.ts";
import type { Store } from "../../../shared/kube/store.ts";
import { ROUTE_CONFLICT, type MatchIndex } from "../../../shared/model/match-index.ts";

export function findConflict(matches: MatchIndex, route: RouteObject): Problem | undefined {
  if (matches.hiddenBy(route)) {
    return {
      reason: "Superseded",
      message: `InterceptorRoute ${route.name} routes this app's traffic now; delete this object once you no longer need it`,
    };
  }
  for (const { match, split } of matches.candidatesOf(route.key)) {
    const [winner] = matches.candidatesFor(match);
    if (!winner || winner.route.key === route.key || (split && winner.split?.key === split.key)) continue;
    const { kind, namespace, name } = winner.route;
    // Which objects another tenant has is none of this one's business.
    const rival =
      namespace === route.namespace ? `the older ${kind} ${name}` : "an older object of another namespace";
    return {
      reason: ROUTE_CONFLICT,
      message: `${rival} already serves ${match.host}${match.path} with the same headers; change the host, path or headers, or join the two with a TrafficSplit`,
    };
  }
  return undefined;
}

export function findServiceProblem(
  services: Store<Service>,
  { namespace, target }: RouteObject,
): Problem | undefined {
  const service = services.find(SERVICES, namespace, target.service);
  if (!service) {
    return {
      reason: "ServiceNotFound",
      message: `there is no Service ${target.service} in namespace ${namespace}; create it, or correct its name`,
    };
  }
  const anyPort = service.spec.type === "ExternalName" && typeof target.port === "number";
  if (anyPort || findServicePort(service, target.port)) return undefined;
  const ports = service.spec.ports?.map(({ name, port }) => (name ? `${port} (${name})` : port)) ?? [];
  return {
    reason: "PortNotFound",
    message: `Service ${target.service} has no TCP port ${target.port}; add it there, or use one of: ${ports.join(", ") || "none"}`,
  };
}

/** Only a verdict on the present spec counts. No verdict is no problem. */
export function findGatewayRefusal(routes: readonly HttpRoute[]): Problem | undefined {
  for (const { metadata, status } of routes) {
    for (const { parentRef, conditions = [] } of status?.parents ?? []) {
      const refusal = conditions.find(
        ({ type, status: verdict, observedGeneration }) =>
          ["Accepted", "ResolvedRefs"].includes(type) &&
          verdict === "False" &&
          observedGeneration === metadata.generation,
      );
      if (!refusal) continue;
      const remedy = refusal.reason.startsWith("Unsupported")
        ? "ask the platform team to turn off what this gateway lacks under gateway.supports, or to mend gateway.routeTemplate"
        : "check that a listener admits its hosts and namespace";
      return {
        reason: refusal.reason,
        message: `Gateway ${parentRef.name} refuses HTTPRoute ${metadata.name} (${refusal.message || refusal.reason}); ${remedy}`,
      };
    }
  }
  return undefined;
}

/** The add-on's two status fields, which only an HTTPScaledObject has. */
export function targetFields({
  kind,
  target,
  scaling: { workload },
}: RouteObject): Omit<RouteStatus, "conditions"> {
  if (kind !== "HTTPScaledObject") return {};
  return {
    targetService: `${target.service}:${target.port}`,
    ...(workload && { targetWorkload: `${workload.apiVersion}/${workload.kind}/${workload.name}` }),
  };
}
