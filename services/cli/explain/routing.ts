import type { HttpRoute } from "../../../shared/api/http-route.ts";
import type { Match } from "../../../shared/api/match.ts";
import { controllerOf, keyOf, namespaceOf } from "../../../shared/api/meta.ts";
import { HTTP_ROUTES, TRAFFIC_SPLITS } from "../../../shared/api/resources.ts";
import type { RouteObject } from "../../../shared/api/route-object.ts";
import type { RouteResource } from "../../../shared/api/route-resource.ts";
import type { TrafficSplit } from "../../../shared/api/traffic-split.ts";
import { memberKeys, olderFirst } from "../../../shared/model/splits.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { INGRESS_FAULT, INGRESS_REMEDY, mindsDirectTraffic, readIngresses } from "../cluster/ingresses.ts";

export interface Routing {
  /** This and `service` are undefined if the spec does not parse. */
  readonly matches: readonly string[] | undefined;
  readonly service: string | undefined;
  /** Undefined if the user may not read them. */
  readonly httpRoutes: readonly RouteSummary[] | undefined;
  /** The Ingresses that lead straight to the app. Undefined if the user may not read them. */
  readonly ingresses: readonly { readonly name: string; readonly problem: string | undefined }[] | undefined;
  readonly split: { readonly name: string; readonly summary: string } | undefined;
}

interface RouteSummary {
  readonly name: string;
  readonly backends: readonly string[];
  readonly gateways: readonly { readonly name: string; readonly verdict: string }[];
}

export async function readRouting(
  cluster: Cluster,
  object: RouteResource,
  route: RouteObject | undefined,
): Promise<Routing> {
  const scope = { namespace: namespaceOf(object) };
  const [ingressesTo, routes, splits] = await Promise.all([
    cluster.ifAllowed(
      readIngresses(cluster, scope.namespace),
      "list ingresses and services",
      "no Ingress is shown",
    ),
    cluster.ifAllowed(cluster.list<HttpRoute>(HTTP_ROUTES, scope), "list httproutes", "they are not shown"),
    cluster.ifAllowed(
      cluster.list<TrafficSplit>(TRAFFIC_SPLITS, scope),
      "list trafficsplits",
      "they are not shown",
    ),
  ]);
  const split = splits?.sort(olderFirst).find((candidate) => memberKeys(candidate).includes(keyOf(object)));
  return {
    matches: route?.matches.map(formatMatch),
    service: route && `${route.target.service}:${route.target.port}`,
    httpRoutes: routes?.filter((child) => controllerOf(child)?.uid === object.metadata.uid).map(summarize),
    ingresses:
      route &&
      ingressesTo?.(route).map((name) => ({
        name,
        problem: mindsDirectTraffic(route) ? `its requests ${INGRESS_FAULT}; ${INGRESS_REMEDY}` : undefined,
      })),
    split: split && { name: split.metadata.name, summary: split.status?.summary ?? "" },
  };
}

export function formatMatch({ host, path, headers }: Match): string {
  const wanted = headers.map(({ name, value }) => (value === undefined ? name : `${name}: ${value}`));
  return wanted.length > 0 ? `${host}${path} with ${wanted.join(", ")}` : `${host}${path}`;
}

function summarize({ metadata, spec, status }: HttpRoute): RouteSummary {
  const backends = spec.rules?.flatMap(({ backendRefs = [] }) => backendRefs) ?? [];
  return {
    name: metadata.name,
    backends: [...new Set(backends.map(({ namespace, name }) => `${namespace}/${name}`))],
    gateways: (spec.parentRefs ?? []).map(({ name, namespace = metadata.namespace }) => {
      const answers = (status?.parents ?? [])
        .filter(
          ({ parentRef }) =>
            parentRef.name === name && (parentRef.namespace ?? metadata.namespace) === namespace,
        )
        .flatMap(({ conditions = [] }) => conditions)
        .filter(({ type }) => type === "Accepted" || type === "ResolvedRefs");
      const refusal = answers.find((condition) => condition.status === "False");
      const verdict = refusal ? `refused (${refusal.reason})` : answers.length > 0 ? "accepted" : "no answer";
      return { name: `${namespace}/${name}`, verdict };
    }),
  };
}
