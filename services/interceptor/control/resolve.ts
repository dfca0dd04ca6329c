import type { ServiceTarget } from "../../../shared/api/route-object.ts";
import type { InterceptorSettings } from "../../../shared/config/interceptor.ts";
import {
  type EndpointSlice,
  findPortToDial,
  findSlicePort,
  type ServicePort,
  isReady,
  type Service,
  speaksHttp2,
  speaksTls,
} from "../../../shared/kube/backends.ts";
import type { Address } from "../http/message.ts";

export interface BackendTarget extends ServiceTarget {
  readonly namespace: string;
  /** Set to reach the Service as its callers do, also through interceptors. It is the front port that must be left out. */
  readonly pastFrontPort?: number;
  /** Set if the interceptor must choose the pod, even with `upstream.address: service`. */
  readonly byPod?: boolean;
}

export interface Resolution {
  /** Where requests can go now. Empty while no pod is ready. */
  readonly addresses: readonly Address[];
  /** The number of pods that have the port, but are not ready yet. */
  readonly starting?: number;
  readonly http2: boolean;
  /** The Host to send to the app. Undefined keeps the client's. */
  readonly host?: string | undefined;
  /** A misconfiguration that waiting for a pod would not mend. */
  readonly problem?: string;
  /** Why no pod is likely to come, although the Service's port may be right. */
  readonly stall?: Stall | undefined;
}

export interface Stall {
  readonly detail: string;
  /** How long requests still wait, in case this is only a step of a larger change. */
  readonly graceMs?: number;
}

/** A Service may be applied after its route object. */
const SERVICE_GRACE_MS = 30_000;
const NOWHERE: Resolution = { addresses: [], http2: false };

export function serviceName({ namespace, service }: BackendTarget): string {
  return `${namespace}/${service}`;
}

export function resolveBackend(
  target: BackendTarget,
  service: Service | undefined,
  slices: Iterable<EndpointSlice>,
  settings: InterceptorSettings["upstream"],
): Resolution {
  const name = serviceName(target);
  if (service === undefined) {
    const detail = `there is no Service ${name}`;
    if (typeof target.port !== "number") return { ...NOWHERE, problem: detail };
    return { ...NOWHERE, stall: { detail, graceMs: SERVICE_GRACE_MS } };
  }
  const { type, clusterIP = "None", externalName } = service.spec;
  const external = type === "ExternalName" ? externalName : undefined;
  const port = findPortToDial(service, target.port);
  if (port === undefined) return { ...NOWHERE, problem: `Service ${name} has no TCP port ${target.port}` };

  const http2 = speaksHttp2(port);
  const secure = settings.tls.enabled || speaksTls(port);
  // An ExternalName may end in a dot, which a certificate's name never does.
  const certifiedName = external?.replace(/\.$/, "") ?? `${target.service}.${target.namespace}`;
  const serverName = secure ? certifiedName : undefined;
  const serviceHost = `${external ?? `${target.service}.${target.namespace}.svc`}:${port.port}`;
  const host = settings.hostHeader === "service" ? serviceHost : undefined;
  if (external !== undefined)
    return { http2, host, addresses: [{ host: external, port: port.port, serverName }] };

  const { ready, starting, unusable } = podsOf(slices, port);
  const pods = ready.map((address) => ({ ...address, serverName }));
  const viaService =
    settings.address === "service" && !target.byPod && clusterIP !== "None" && pods.length > 0;
  const addresses = viaService ? [{ host: clusterIP, port: port.port, serverName }] : pods;
  const detail = `Service ${name} has ready endpoints, but none with an IP address and the targetPort of its port ${target.port}; give the pods a container port of that name, or correct the targetPort`;
  return { http2, host, addresses, starting, stall: unusable ? { detail } : undefined };
}

/** `unusable` is set if there are ready endpoints, but no endpoint, ready or starting, that has the port. */
function podsOf(
  slices: Iterable<EndpointSlice>,
  servicePort: ServicePort,
): { ready: Address[]; starting: number; unusable: boolean } {
  const ready: Address[] = [];
  const starting = new Set<string>();
  let readyWithoutPort = false;
  for (const slice of slices) {
    const port = slice.addressType === "FQDN" ? undefined : findSlicePort(slice, servicePort)?.port;
    for (const endpoint of slice.endpoints ?? []) {
      const [host] = endpoint.addresses;
      if (host === undefined || endpoint.conditions?.terminating) continue;
      const pod = endpoint.targetRef?.name ?? host;
      if (port === undefined) readyWithoutPort ||= isReady(endpoint);
      else if (isReady(endpoint)) ready.push({ host, port, pod });
      else starting.add(pod);
    }
  }
  return { ready, starting: starting.size, unusable: readyWithoutPort && ready.length + starting.size === 0 };
}
