/** The routes and Services by which requests can reach an app without passing an interceptor. */
import { isDeepStrictEqual } from "node:util";
import type { HttpRoute } from "../api/http-route.ts";
import { type KubeObject, namespaceOf } from "../api/meta.ts";
import { PARENT_LABEL } from "../api/names.ts";
import { SERVICES } from "../api/resources.ts";
import { Listeners } from "../runtime/listeners.ts";
import type { Service, ServicePort } from "./backends.ts";
import type { Index, Store } from "./store.ts";

/** An HTTPRoute or a GRPCRoute, cut down to where it sends requests. */
export interface RouteSummary extends KubeObject {
  spec: { hostnames?: string[] | undefined };
  /** Whether it has the label of the routes that shards generate. */
  generated?: boolean;
  /** Each as `namespace/name`. */
  services?: string[];
  /** Each as `namespace/name:port`, with the port's number or name. */
  ports?: string[];
}

/** Something that sends requests to the pods behind a Service, past the interceptors. */
export interface DirectRoute {
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
  /** The Service that a route object names, as `namespace/name`. The route may name another that selects its pods. */
  readonly service: string;
  /** Undefined for any host. */
  readonly hostnames?: readonly string[] | undefined;
  /** Set for a route: the Service that it names, as `namespace/name`, and the ports of it that it sends to. */
  readonly backend?: { readonly service: string; readonly ports: readonly ServicePort[] };
}

/** The cached routes and Services, indexed by the Service whose pods they lead to. */
export class DirectRoutes {
  readonly routes: Store<RouteSummary>;
  readonly services: Store<Service>;
  readonly #routesTo: Index<RouteSummary>;
  readonly #servicesWithLabel: Index<Service>;
  readonly #listeners = new Listeners<[service: string]>();

  /** Calls the listener with each Service, as `namespace/name`, that has changed or whose direct routes may have. */
  readonly onChange = this.#listeners.add;

  constructor(routes: Store<RouteSummary>, services: Store<Service>) {
    this.routes = routes;
    this.services = services;
    this.#routesTo = routes.index((route) => route.services ?? []);
    this.#servicesWithLabel = services.index(selectorLabels);

    routes.onChange((now, before) => {
      if (isDeepStrictEqual([now?.spec, now?.ports], [before?.spec, before?.ports])) return;
      const named = [...(now?.services ?? []), ...(before?.services ?? [])];
      const reached = named.flatMap((key) => [key, ...this.#coveredBy(this.service(key))]);
      for (const service of new Set(reached)) this.#listeners.emit(service);
    });
    services.onChange((now, before) => {
      if (isDeepStrictEqual(now?.spec, before?.spec)) return;
      const affected = [now, before].flatMap((service) =>
        service ? [serviceKey(service), ...this.#coveredBy(service)] : [],
      );
      for (const service of new Set(affected)) this.#listeners.emit(service);
    });
  }

  /** Takes `namespace/name`. */
  service(key: string): Service | undefined {
    const [namespace = "", name = ""] = key.split("/");
    return this.services.find(SERVICES, namespace, name);
  }

  /** Takes `namespace/name`. */
  to(service: string): DirectRoute[] {
    return [...new Set([service, ...this.#covering(this.service(service))])].flatMap((key) => {
      const exposed = this.service(key);
      const routes = this.#routesTo(key).map((route) => ({
        ...identify(route),
        service,
        ...route.spec,
        ...(exposed && { backend: { service: key, ports: portsNamed(route, exposed) } }),
      }));
      return exposed && isExposed(exposed) ? [...routes, { ...identify(exposed), service }] : routes;
    });
  }

  isSynced(namespace: string): boolean {
    return this.routes.isSynced(namespace) && this.services.isSynced(namespace);
  }

  /** The Services that select every pod of this one. */
  #covering(service: Service | undefined): string[] {
    if (!service) return [];
    const related = selectorLabels(service).flatMap(this.#servicesWithLabel);
    return related.filter((other) => covers(other, service)).map(serviceKey);
  }

  /** The Services of which this one selects every pod. */
  #coveredBy(service: Service | undefined): string[] {
    if (!service) return [];
    const related = selectorLabels(service).slice(0, 1).flatMap(this.#servicesWithLabel);
    return related.filter((other) => covers(service, other)).map(serviceKey);
  }
}

/** Both kinds of route have the same `backendRefs`. */
export function summarizeRoute({ kind, metadata, spec, status }: HttpRoute): RouteSummary {
  const { name, namespace, resourceVersion } = metadata;
  // Anyone can name another namespace's Service, which must not keep that app awake. It takes a ReferenceGrant to reach it.
  const isGranted = status?.parents?.some(({ conditions }) =>
    conditions?.some(
      ({ type, status: value, observedGeneration }) =>
        type === "ResolvedRefs" && value === "True" && observedGeneration === metadata.generation,
    ),
  );
  const backends = spec?.parentRefs?.length
    ? (spec.rules ?? []).flatMap((rule) => rule.backendRefs ?? [])
    : [];
  const refs = backends
    .filter((ref) => !ref.group && (ref.kind ?? "Service") === "Service" && ref.weight !== 0)
    .filter((ref) => isGranted || (ref.namespace ?? namespace) === namespace)
    .map((ref) => ({ service: `${ref.namespace ?? namespace}/${ref.name}`, port: ref.port }));
  return {
    kind,
    metadata: { name, namespace, resourceVersion },
    spec: { hostnames: spec?.hostnames?.length ? spec.hostnames : undefined },
    generated: metadata.labels?.[PARENT_LABEL] !== undefined,
    ...summarizeBackends(refs),
  };
}

export function summarizeBackends(
  refs: readonly { service: string; port: number | string | undefined }[],
): Pick<RouteSummary, "services" | "ports"> {
  return {
    services: [...new Set(refs.map(({ service }) => service))],
    ports: [...new Set(refs.map(({ service, port }) => `${service}:${port}`))],
  };
}

function portsNamed({ ports = [] }: RouteSummary, service: Service): ServicePort[] {
  const isNamed = (port: number | string | undefined): boolean =>
    ports.includes(`${serviceKey(service)}:${port}`);
  return service.spec.ports?.filter(({ name, port }) => isNamed(port) || isNamed(name)) ?? [];
}

function isExposed({ spec: { type, externalIPs } }: Service): boolean {
  return type === "LoadBalancer" || type === "NodePort" || Boolean(externalIPs?.length);
}

/** Each as `namespace/key=value`. */
function selectorLabels(service: Service): string[] {
  const labels = Object.entries(service.spec.selector ?? {});
  return labels.map(([key, value]) => `${namespaceOf(service)}/${key}=${value}`);
}

function covers(wide: Service, narrow: Service): boolean {
  const labels = Object.entries(wide.spec.selector ?? {});
  return labels.every(([key, value]) => narrow.spec.selector?.[key] === value);
}

function serviceKey(service: Service): string {
  return `${namespaceOf(service)}/${service.metadata.name}`;
}

function identify(object: KubeObject): Pick<DirectRoute, "kind" | "namespace" | "name"> {
  return { kind: object.kind ?? "", namespace: namespaceOf(object), name: object.metadata.name };
}
