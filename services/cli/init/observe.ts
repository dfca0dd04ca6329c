/** Reads a Deployment, its Services and the ways to them into a plain value. */
import type { HttpRoute } from "../../../shared/api/http-route.ts";
import type { KubeObject } from "../../../shared/api/meta.ts";
import {
  DEPLOYMENTS,
  GATEWAYS,
  GRPC_ROUTES,
  HTTP_ROUTES,
  INGRESS_CLASSES,
  INGRESSES,
  SERVICES,
} from "../../../shared/api/resources.ts";
import type { Service } from "../../../shared/kube/backends.ts";
import { type RouteSummary, summarizeRoute } from "../../../shared/kube/direct-routes.ts";
import { routeInForce } from "../../../shared/model/last-valid-spec.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { type Ingress, summarizeIngress } from "../cluster/ingresses.ts";
import { listObjects } from "../cluster/objects.ts";
import { type PodWorkload, selectsPods } from "../cluster/pod-workload.ts";
import type { ObservedWorkload } from "./plan.ts";

interface IngressClass extends KubeObject {
  spec?: { controller?: string };
}

const UNKNOWN_GATEWAY = "its activity query is not guessed";

export async function observeWorkload(
  cluster: Cluster,
  namespace: string,
  name: string,
): Promise<ObservedWorkload> {
  const scope = { namespace };
  const deployment = await cluster.kube.get<PodWorkload>(DEPLOYMENTS, namespace, name);
  if (!deployment)
    throw new Error(`there is no Deployment ${name} in namespace ${namespace}; correct the name, or pass -n`);
  const routesOf = async (resource: typeof HTTP_ROUTES): Promise<HttpRoute[]> =>
    (await cluster.ifAllowed(
      cluster.list<HttpRoute>(resource, scope),
      `list ${resource.plural}`,
      "they are left out",
    )) ?? [];
  const [services, ingresses, httpRoutes, grpcRoutes, objects] = await Promise.all([
    cluster.list<Service>(SERVICES, scope),
    cluster.list<Ingress>(INGRESSES, scope),
    routesOf(HTTP_ROUTES),
    routesOf(GRPC_ROUTES),
    listObjects(cluster, scope),
  ]);

  const own = services.filter((service) => selectsPods(service, deployment));
  const leadsHere = ({ services: named = [] }: RouteSummary): boolean =>
    own.some(({ metadata }) => named.includes(`${namespace}/${metadata.name}`));
  const ownIngresses = ingresses.filter((ingress) => leadsHere(summarizeIngress(ingress)));
  const ownRoutes = [...httpRoutes, ...grpcRoutes].filter((route) => leadsHere(summarizeRoute(route)));
  return {
    deployment,
    services: own,
    routes: [...ownIngresses.map(summarizeIngress), ...ownRoutes.map(summarizeRoute)],
    gateways: [
      ...(await ingressControllers(cluster, ownIngresses)),
      ...(await gatewayClasses(cluster, ownRoutes)),
    ],
    objects: objects.flatMap((object) => routeInForce(object) ?? []),
  };
}

/** A tenant often may not read IngressClasses, and a class is usually named after its controller. */
async function ingressControllers(cluster: Cluster, ingresses: readonly Ingress[]): Promise<string[]> {
  if (ingresses.length === 0) return [];
  const classes = await cluster.ifAllowed(
    cluster.list<IngressClass>(INGRESS_CLASSES),
    "list ingressclasses",
    "an Ingress's controller is guessed from its class's name",
  );
  return ingresses.map(({ metadata, spec }) => {
    const name = spec?.ingressClassName ?? metadata.annotations?.["kubernetes.io/ingress.class"];
    const found = classes?.find((each) =>
      name
        ? each.metadata.name === name
        : each.metadata.annotations?.["ingressclass.kubernetes.io/is-default-class"] === "true",
    );
    return found?.spec?.controller ?? name ?? "";
  });
}

function gatewayClasses(cluster: Cluster, routes: readonly HttpRoute[]): Promise<string[]> {
  const parents = routes.flatMap(({ metadata, spec }) =>
    (spec.parentRefs ?? []).map(({ name, namespace = metadata.namespace ?? "" }) => ({ name, namespace })),
  );
  return Promise.all(
    parents.map(async ({ name, namespace }) => {
      const read = cluster.kube.get<{ spec?: { gatewayClassName?: string } }>(GATEWAYS, namespace, name);
      return (
        (await cluster.ifAllowed(read, `get Gateway ${namespace}/${name}`, UNKNOWN_GATEWAY))?.spec
          ?.gatewayClassName ?? ""
      );
    }),
  );
}
