/** A shard may not read Ingresses, so only a command can tell that one reaches an app past the interceptors. */
import { namespaceOf, type KubeObject } from "../../../shared/api/meta.ts";
import { ALLOW_DIRECT_ROUTES, FRONT_SERVICE_ANNOTATION } from "../../../shared/api/names.ts";
import { INGRESSES, SERVICES } from "../../../shared/api/resources.ts";
import type { RouteObject } from "../../../shared/api/route-object.ts";
import type { Service } from "../../../shared/kube/backends.ts";
import { DirectRoutes, type RouteSummary, summarizeBackends } from "../../../shared/kube/direct-routes.ts";
import { Store } from "../../../shared/kube/store.ts";
import { serviceKeyOf } from "../../../shared/model/app.ts";
import { leadsThroughFront } from "../../../shared/model/front-service.ts";
import type { Cluster } from "./cluster.ts";

interface IngressBackend {
  service?: { name: string; port?: { name?: string; number?: number } };
}

export interface Ingress extends KubeObject {
  spec?: {
    ingressClassName?: string;
    defaultBackend?: IngressBackend;
    rules?: { http?: { paths?: { backend: IngressBackend }[] } }[];
  };
}

export const INGRESS_FAULT = "cannot wake the app or keep it awake";
export const INGRESS_REMEDY = `name the Service that it sends to in ${FRONT_SERVICE_ANNOTATION}, as "shardgate init app" shows, or keep a minimum of one replica, or set ${ALLOW_DIRECT_ROUTES}: "true" if it may fail`;

/** Indexes routes and Ingresses by the Services that they lead to. */
export function indexRoutes(routes: readonly RouteSummary[], services: readonly Service[]): DirectRoutes {
  const direct = new DirectRoutes(new Store(), new Store());
  for (const route of routes) direct.routes.set(route);
  for (const service of services) direct.services.set(service);
  return direct;
}

/** Indexes the Ingresses of a namespace, or of all. */
export async function readIngresses(cluster: Cluster, namespace: string | undefined): Promise<DirectRoutes> {
  const ingresses = await cluster.list<Ingress>(INGRESSES, { namespace });
  const services = ingresses.length > 0 ? await cluster.list<Service>(SERVICES, { namespace }) : [];
  return indexRoutes(ingresses.map(summarizeIngress), services);
}

/** Names the Ingresses that lead to the pods of a route object's Service, and pass no front Service of `routes`. */
export function ingressesPastFronts(
  direct: DirectRoutes,
  route: RouteObject,
  routes: readonly RouteObject[],
): string[] {
  const found = direct
    .to(serviceKeyOf(route))
    .filter((way) => way.kind === INGRESSES.kind && !leadsThroughFront(way, routes));
  return [...new Set(found.map(({ name }) => name))].sort();
}

/** Whether requests that the shard does not see could find the app asleep, without the user having accepted that. */
export function mindsDirectTraffic({ scaling }: RouteObject): boolean {
  const { allowDirectRoutes, min, optOut, pause, pausedScaleIn, forceActivation } = scaling;
  return !allowDirectRoutes && min === 0 && !(optOut ?? pause) && !pausedScaleIn && !forceActivation;
}

export function summarizeIngress(ingress: Ingress): RouteSummary {
  const { defaultBackend, rules = [] } = ingress.spec ?? {};
  const backends = [
    defaultBackend,
    ...rules.flatMap(({ http }) => http?.paths?.map(({ backend }) => backend) ?? []),
  ];
  const refs = backends.flatMap((backend) => {
    const { name, port } = backend?.service ?? {};
    return name ? { service: `${namespaceOf(ingress)}/${name}`, port: port?.number ?? port?.name } : [];
  });
  return { kind: INGRESSES.kind, metadata: ingress.metadata, spec: {}, ...summarizeBackends(refs) };
}
