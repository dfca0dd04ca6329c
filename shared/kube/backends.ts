/** Services and their EndpointSlices, cut down to what routing and scaling read. */
import { namespaceOf, type KubeObject, type StringMap } from "../api/meta.ts";
import { IDLE_SINCE_ANNOTATION } from "../api/names.ts";
import { ENDPOINT_SLICES, type Resource } from "../api/resources.ts";
import type { Source } from "./reflector.ts";
import type { Index, Store } from "./store.ts";
import { Informer, type InformerContext } from "./informer.ts";

export interface ServicePort {
  name?: string;
  port: number;
  targetPort?: number | string;
  protocol?: string;
  appProtocol?: string;
}

export interface Service extends KubeObject {
  spec: {
    type?: string;
    clusterIP?: string;
    externalIPs?: string[];
    externalName?: string;
    ports?: ServicePort[];
    selector?: StringMap;
    ipFamilies?: string[];
    internalTrafficPolicy?: string;
    externalTrafficPolicy?: string;
  };
}

export interface Endpoint {
  addresses: string[];
  /** An absent `ready` means ready. */
  conditions?: { ready?: boolean; serving?: boolean; terminating?: boolean };
  targetRef?: { name?: string | undefined } | undefined;
}

export interface EndpointSlice extends KubeObject {
  addressType: string;
  endpoints?: Endpoint[] | null;
  /** These have the names of the Service's ports, and the numbers of the pods'. */
  ports?: { name?: string; port?: number; protocol?: string; appProtocol?: string }[] | null;
}

export const SERVICE_NAME_LABEL = "kubernetes.io/service-name";
/** Kubernetes leaves a slice with this label alone. The platform chart's admission policy confines shards to such slices. */
export const MANAGED_BY_US = { "endpointslice.kubernetes.io/managed-by": "shardgate.dev" } as const;
const HTTP2_PROTOCOLS = new Set(["kubernetes.io/h2c", "h2c", "http2", "grpc"]);
const TLS_PROTOCOLS = new Set(["https", "kubernetes.io/wss"]);

/** One source for each namespace, or one for the whole cluster where there is no list. */
export function sourcesIn(
  namespaces: readonly string[] | undefined,
  resource: Resource,
  labelSelector?: string,
): Source[] {
  return (namespaces ?? [undefined]).map((namespace) => ({ resource, namespace, labelSelector }));
}

/** The sources of the slices that belong to a Service. */
export function sliceSources(namespaces: readonly string[] | undefined): Source[] {
  return sourcesIn(namespaces, ENDPOINT_SLICES, SERVICE_NAME_LABEL);
}

/** Watches the slices of one Service, with their ownerReferences. Without a Service, it stays empty. */
export function watchSlicesOf(
  context: InformerContext,
  namespace: string,
  service: string,
): Informer<EndpointSlice> {
  const sources = sourcesIn(service ? [namespace] : [], ENDPOINT_SLICES, `${SERVICE_NAME_LABEL}=${service}`);
  return new Informer<EndpointSlice>(context, sources, (slice) => slimSlice(slice, true));
}

export function slimService({
  kind,
  metadata: { name, namespace, resourceVersion },
  spec,
}: Service): Service {
  const { type, clusterIP, externalIPs, externalName, ports, selector, ipFamilies } = spec;
  const { internalTrafficPolicy, externalTrafficPolicy } = spec;
  return {
    kind,
    metadata: { name, namespace, resourceVersion },
    spec: {
      type,
      clusterIP,
      externalIPs,
      externalName,
      ports,
      selector,
      ipFamilies,
      internalTrafficPolicy,
      externalTrafficPolicy,
    },
  };
}

/** A front slice always keeps its ownerReferences. */
export function slimSlice(slice: EndpointSlice, keepOwners = false): EndpointSlice {
  const { name, namespace, resourceVersion, ownerReferences, creationTimestamp, labels, annotations } =
    slice.metadata;
  const idleSince = annotations?.[IDLE_SINCE_ANNOTATION];
  const details = isFrontSlice(slice)
    ? {
        labels,
        ownerReferences,
        creationTimestamp,
        ...(idleSince && { annotations: { [IDLE_SINCE_ANNOTATION]: idleSince } }),
      }
    : {
        labels: { [SERVICE_NAME_LABEL]: labels?.[SERVICE_NAME_LABEL] ?? "" },
        ...(keepOwners && { ownerReferences }),
      };
  return {
    kind: slice.kind,
    metadata: { name, namespace, resourceVersion, ...details },
    addressType: slice.addressType,
    endpoints: slice.endpoints?.map(({ addresses, conditions, targetRef }) => ({
      addresses,
      conditions,
      ...(targetRef && { targetRef: { name: targetRef.name } }),
    })),
    ports: slice.ports,
  };
}

/** `namespace/name` of the Service that a slice belongs to. */
export function serviceOfSlice(slice: EndpointSlice): string {
  return `${namespaceOf(slice)}/${slice.metadata.labels?.[SERVICE_NAME_LABEL] ?? ""}`;
}

/** Whether a slice puts a shard's interceptors behind a Service. Its endpoints are then not the app's pods. */
export function isFrontSlice({ metadata }: KubeObject): boolean {
  return Object.entries(MANAGED_BY_US).every(([label, value]) => metadata.labels?.[label] === value);
}

/** Looks slices up by `namespace/service`, without the front slices. */
export function slicesByService(slices: Store<EndpointSlice>): Index<EndpointSlice> {
  return slices.index((slice) => (isFrontSlice(slice) ? [] : [serviceOfSlice(slice)]));
}

export function findServicePort<Port extends ServicePort>(
  service: { spec: { ports?: Port[] | undefined } },
  port: number | string,
): Port | undefined {
  return service.spec.ports?.find(
    (candidate) =>
      (candidate.protocol ?? "TCP") === "TCP" && (candidate.port === port || (candidate.name ?? "") === port),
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
  { name = "" }: Pick<ServicePort, "name">,
): { port?: number } | undefined {
  return ports?.find((candidate) => (candidate.name ?? "") === name);
}

export function speaksHttp2(port: ServicePort | undefined): boolean {
  return HTTP2_PROTOCOLS.has(port?.appProtocol?.toLowerCase() ?? "");
}

export function speaksTls(port: ServicePort): boolean {
  return TLS_PROTOCOLS.has(port.appProtocol?.toLowerCase() ?? "");
}

export function isReady({ conditions }: Endpoint): boolean {
  return conditions?.ready !== false && conditions?.terminating !== true;
}

export function readyAddresses({ endpoints }: EndpointSlice): string[] {
  return (endpoints ?? []).filter(isReady).flatMap(({ addresses }) => addresses);
}

/** With `publishNotReadyAddresses`, as on many databases' Services, every pod is `ready`, and only `serving` follows its probe. */
function isServing(endpoint: Endpoint): boolean {
  return isReady(endpoint) && endpoint.conditions?.serving !== false;
}

export function servingAddresses({ endpoints }: EndpointSlice): string[] {
  return (endpoints ?? []).filter(isServing).flatMap(({ addresses }) => addresses);
}

/** The pods in some slices, without terminating ones, and whether each is ready. An endpoint that is no pod goes by its address. */
export function podReadiness(slices: readonly EndpointSlice[]): Map<string, boolean> {
  const pods = new Map<string, boolean>();
  for (const endpoint of slices.flatMap(({ endpoints }) => endpoints ?? [])) {
    const name = endpoint.targetRef?.name ?? endpoint.addresses[0];
    if (name === undefined || endpoint.conditions?.terminating) continue;
    pods.set(name, pods.get(name) !== false && isServing(endpoint));
  }
  return pods;
}

export function hasReadyEndpoint(slice: EndpointSlice, port: Pick<ServicePort, "name">): boolean {
  return Boolean(findSlicePort(slice, port) && slice.endpoints?.some(isReady));
}
