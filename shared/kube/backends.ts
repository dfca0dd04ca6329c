/** Services and their EndpointSlices, cut down to what routing and scaling read. */
import { namespaceOf, type KubeObject } from "../api/meta.ts";
import { ENDPOINT_SLICES, SERVICES, type Resource } from "../api/resources.ts";
import type { Source } from "./reflector.ts";
import type { Index, Store } from "./store.ts";
import { Informer, type InformerContext } from "./informer.ts";

export interface ServicePort {
  name?: string;
  port: number;
  protocol?: string;
  appProtocol?: string;
}

export interface Service extends KubeObject {
  spec: { type?: string; clusterIP?: string; externalName?: string; ports?: ServicePort[] };
}

export interface Endpoint {
  addresses: string[];
  /** An absent `ready` means ready. */
  conditions?: { ready?: boolean; serving?: boolean; terminating?: boolean };
}

export interface EndpointSlice extends KubeObject {
  addressType: string;
  endpoints?: Endpoint[] | null;
  /** These have the names of the Service's ports, and the numbers of the pods'. */
  ports?: { name?: string; port?: number; protocol?: string }[] | null;
}

export const SERVICE_NAME_LABEL = "kubernetes.io/service-name";
const HTTP2_PROTOCOLS = new Set(["kubernetes.io/h2c", "h2c", "http2", "grpc"]);

/** One source for each namespace, or one for the whole cluster where there is no list. */
export function sourcesIn(
  namespaces: readonly string[] | undefined,
  resource: Resource,
  labelSelector?: string,
): Source[] {
  return (namespaces ?? [undefined]).map((namespace) => ({ resource, namespace, labelSelector }));
}

export function watchServices(
  context: InformerContext,
  namespaces: readonly string[] | undefined,
): Informer<Service> {
  return new Informer(context, sourcesIn(namespaces, SERVICES), slimService);
}

/** Watches the slices of one Service or, without `service`, of all. Only the former keep their ownerReferences. */
export function watchEndpointSlices(
  context: InformerContext,
  namespaces: readonly string[] | undefined,
  service?: string,
): Informer<EndpointSlice> {
  const selector = service ? `${SERVICE_NAME_LABEL}=${service}` : SERVICE_NAME_LABEL;
  const sources = sourcesIn(namespaces, ENDPOINT_SLICES, selector);
  return new Informer<EndpointSlice>(context, sources, (slice) => slimSlice(slice, Boolean(service)));
}

function slimService({ kind, metadata: { name, namespace, resourceVersion }, spec }: Service): Service {
  const { type, clusterIP, externalName, ports } = spec;
  return {
    kind,
    metadata: { name, namespace, resourceVersion },
    spec: { type, clusterIP, externalName, ports },
  };
}

function slimSlice(slice: EndpointSlice, keepOwners: boolean): EndpointSlice {
  const { name, namespace, resourceVersion, ownerReferences } = slice.metadata;
  const labels = { [SERVICE_NAME_LABEL]: slice.metadata.labels?.[SERVICE_NAME_LABEL] ?? "" };
  return {
    kind: slice.kind,
    metadata: { name, namespace, resourceVersion, labels, ...(keepOwners && { ownerReferences }) },
    addressType: slice.addressType,
    endpoints: slice.endpoints?.map(({ addresses, conditions }) => ({ addresses, conditions })),
    ports: slice.ports,
  };
}

/** `namespace/name` of the Service that a slice belongs to. */
export function serviceOfSlice(slice: EndpointSlice): string {
  return `${namespaceOf(slice)}/${slice.metadata.labels?.[SERVICE_NAME_LABEL] ?? ""}`;
}

/** Looks slices up by `namespace/service`. */
export function slicesByService(slices: Store<EndpointSlice>): Index<EndpointSlice> {
  return slices.index((slice) => [serviceOfSlice(slice)]);
}

export function findServicePort<Port extends ServicePort>(
  service: { spec: { ports?: Port[] | undefined } },
  port: number | string,
): Port | undefined {
  return service.spec.ports?.find(
    (candidate) =>
      (candidate.protocol ?? "TCP") === "TCP" && (candidate.port === port || candidate.name === port),
  );
}

/** The port to connect to. An ExternalName Service need not list a numbered one. */
export function findPortToDial(service: Service, port: number | string): ServicePort | undefined {
  const anyPort = service.spec.type === "ExternalName" && typeof port === "number";
  return findServicePort(service, port) ?? (anyPort ? { port } : undefined);
}

/** A slice's entry for a Service's port. Kubernetes lists a pod that lacks a named targetPort in a slice without one. */
export function findSlicePort(
  { ports }: EndpointSlice,
  { name = "" }: ServicePort,
): { port?: number } | undefined {
  return ports?.find((candidate) => (candidate.name ?? "") === name);
}

export function speaksHttp2(port: ServicePort | undefined): boolean {
  return HTTP2_PROTOCOLS.has(port?.appProtocol?.toLowerCase() ?? "");
}

export function isReady({ conditions }: Endpoint): boolean {
  return conditions?.ready !== false && conditions?.terminating !== true;
}
