import type { HttpRoute } from "../../../shared/api/http-route.ts";
import type { Match } from "../../../shared/api/match.ts";
import { controllerOf, keyOf, type KubeObject, namespaceOf } from "../../../shared/api/meta.ts";
import {
  GRPC_ROUTES,
  HTTP_ROUTES,
  INGRESSES,
  SERVICES,
  TRAFFIC_SPLITS,
  type Resource,
} from "../../../shared/api/resources.ts";
import type { RouteObject } from "../../../shared/api/route-object.ts";
import type { RouteResource } from "../../../shared/api/route-resource.ts";
import type { TrafficSplit } from "../../../shared/api/traffic-split.ts";
import type { Service } from "../../../shared/kube/backends.ts";
import { summarizeRoute } from "../../../shared/kube/direct-routes.ts";
import { frontProblemOf } from "../../../shared/model/front-service.ts";
import { routeInForce } from "../../../shared/model/last-valid-spec.ts";
import { memberKeys, olderFirst } from "../../../shared/model/splits.ts";
import type { Cluster } from "../cluster/cluster.ts";
import {
  indexRoutes,
  type Ingress,
  INGRESS_FAULT,
  INGRESS_REMEDY,
  ingressesPastFronts,
  mindsDirectTraffic,
  summarizeIngress,
} from "../cluster/ingresses.ts";
import { listObjects } from "../cluster/objects.ts";
import { type Way, waysTo } from "./ways.ts";

export interface Routing {
  /** This and `service` are undefined if the spec does not parse. */
  readonly matches: readonly string[] | undefined;
  readonly service: string | undefined;
  /** Undefined if the user may not read them. */
  readonly httpRoutes: readonly RouteSummary[] | undefined;
  /** The Ingresses that lead to the app past every front Service. Undefined if the user may not read them. */
  readonly ingresses: readonly { readonly name: string; readonly problem: string | undefined }[] | undefined;
  readonly ways: readonly Way[] | undefined;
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
  const list = <T extends KubeObject>(resource: Resource): Promise<T[] | undefined> =>
    cluster.ifAllowed(cluster.list<T>(resource, scope), `list ${resource.plural}`, "they are not shown");
  const [ingresses, services, routes, grpcRoutes = [], splits, siblings = [object]] = await Promise.all([
    list<Ingress>(INGRESSES),
    list<Service>(SERVICES),
    list<HttpRoute>(HTTP_ROUTES),
    list<HttpRoute>(GRPC_ROUTES),
    list<TrafficSplit>(TRAFFIC_SPLITS),
    cluster.ifAllowed(
      listObjects(cluster, scope),
      "list route objects",
      "other front Services are not shown",
    ),
  ]);
  const children = routes?.filter((child) => controllerOf(child)?.uid === object.metadata.uid);
  const summaries = [
    ...(ingresses ?? []).map(summarizeIngress),
    ...[...(routes ?? []), ...grpcRoutes].map(summarizeRoute),
  ];
  const direct = indexRoutes(summaries, services ?? []);
  const fronted = siblings
    .filter((sibling) => !frontProblemOf(sibling))
    .flatMap((sibling) => routeInForce(sibling) ?? []);
  const generated = children?.map(({ metadata }) => metadata.name) ?? [];
  const split = splits?.sort(olderFirst).find((candidate) => memberKeys(candidate).includes(keyOf(object)));
  return {
    matches: route?.matches.map(formatMatch),
    service: route && `${route.target.service}:${route.target.port}`,
    httpRoutes: children?.map(summarize),
    ingresses:
      route &&
      ingresses &&
      ingressesPastFronts(direct, route, fronted).map((name) => ({
        name,
        problem: mindsDirectTraffic(route) ? `its requests ${INGRESS_FAULT}; ${INGRESS_REMEDY}` : undefined,
      })),
    ways: route && waysTo({ route, fronted, generated, direct }),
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
