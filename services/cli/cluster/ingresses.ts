/** A shard may not read Ingresses, so only a command can tell that one reaches an app past the interceptors. */
import { namespaceOf, type KubeObject } from "../../../shared/api/meta.ts";
import { ALLOW_DIRECT_ROUTES } from "../../../shared/api/names.ts";
import { INGRESSES, SERVICES } from "../../../shared/api/resources.ts";
import type { RouteObject } from "../../../shared/api/route-object.ts";
import { DirectRoutes, type RouteSummary, type ServiceSummary } from "../../../shared/kube/direct-routes.ts";
import { Store } from "../../../shared/kube/store.ts";
import { serviceKeyOf } from "../../../shared/model/app.ts";
import type { Cluster } from "./cluster.ts";

interface IngressBackend {
  service?: { name: string };
}

interface Ingress extends KubeObject {
  spec?: { defaultBackend?: IngressBackend; rules?: { http?: { paths?: { backend: IngressBackend }[] } }[] };
}

export const INGRESS_FAULT = "cannot wake the app or keep it awake";
export const INGRESS_REMEDY = `send that traffic to the shard's proxy Service, or keep a minimum of one replica, or set ${ALLOW_DIRECT_ROUTES}: "true" if it may fail`;

/** Gives a function that names the Ingresses which lead to the pods of a route object's Service. */
export async function readIngresses(
  cluster: Cluster,
  namespace: string | undefined,
): Promise<(route: RouteObject) => string[]> {
  const [routes, services] = [new Store<RouteSummary>(), new Store<ServiceSummary>()];
  for (const ingress of await cluster.list<Ingress>(INGRESSES, { namespace })) routes.set(summarize(ingress));
  if (routes.size > 0)
    for (const service of await cluster.list<ServiceSummary>(SERVICES, { namespace })) services.set(service);
  const direct = new DirectRoutes(routes, services);
  return (route) => {
    const found = direct.to(serviceKeyOf(route)).filter(({ kind }) => kind === INGRESSES.kind);
    return [...new Set(found.map(({ name }) => name))].sort();
  };
}

/** Whether requests that the shard does not see could find the app asleep, without the user having accepted that. */
export function mindsDirectTraffic({ scaling }: RouteObject): boolean {
  const { allowDirectRoutes, min, optOut, pause, pausedScaleIn, forceActivation } = scaling;
  return !allowDirectRoutes && min === 0 && !(optOut ?? pause) && !pausedScaleIn && !forceActivation;
}

function summarize(ingress: Ingress): RouteSummary {
  const { defaultBackend, rules = [] } = ingress.spec ?? {};
  const backends = [
    defaultBackend,
    ...rules.flatMap(({ http }) => http?.paths?.map(({ backend }) => backend) ?? []),
  ];
  const services = backends.flatMap((backend) =>
    backend?.service ? `${namespaceOf(ingress)}/${backend.service.name}` : [],
  );
  return { kind: INGRESSES.kind, metadata: ingress.metadata, spec: {}, services };
}
