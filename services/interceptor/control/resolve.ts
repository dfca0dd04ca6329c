import type { ServiceTarget } from "../../../shared/api/route-object.ts";
import type { InterceptorSettings } from "../../../shared/config/interceptor.ts";
import {
  type EndpointSlice,
  findServicePort,
  isReady,
  type Service,
  speaksHttp2,
} from "../../../shared/kube/backends.ts";
import type { Address } from "../http/message.ts";

export interface BackendTarget extends ServiceTarget {
  readonly namespace: string;
  /** Only a fallback may be an ExternalName Service, because such a Service has no readiness to wait for. */
  readonly role: "primary" | "fallback";
}

export interface Resolution {
  /** Where requests can go now. Empty while no pod is ready. */
  readonly addresses: readonly Address[];
  readonly http2: boolean;
  /** The Host to send to the app. Undefined keeps the client's. */
  readonly host?: string | undefined;
  /** A misconfiguration that waiting for a pod would not mend. */
  readonly problem?: string;
}

const TLS_PROTOCOLS = new Set(["https", "kubernetes.io/wss"]);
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
    // The Service may be applied after the route object, so a request for a numbered port waits for it.
    return typeof target.port === "number" ? NOWHERE : { ...NOWHERE, problem: `there is no Service ${name}` };
  }
  const { type, clusterIP = "None", externalName } = service.spec;
  const external = type === "ExternalName" && target.role === "fallback" ? externalName : undefined;
  const port =
    findServicePort(service, target.port) ??
    (external !== undefined && typeof target.port === "number" ? { port: target.port } : undefined);
  if (port === undefined) return { ...NOWHERE, problem: `Service ${name} has no TCP port ${target.port}` };

  const protocol = port.appProtocol?.toLowerCase() ?? "";
  const http2 = speaksHttp2(port);
  const secure = settings.tls.enabled || TLS_PROTOCOLS.has(protocol);
  const serverName = secure ? (external ?? `${target.service}.${target.namespace}`) : undefined;
  const serviceHost = `${external ?? `${target.service}.${target.namespace}.svc`}:${port.port}`;
  const host = settings.hostHeader === "service" ? serviceHost : undefined;
  if (external !== undefined)
    return { http2, host, addresses: [{ host: external, port: port.port, serverName }] };

  const pods: Address[] = [];
  for (const slice of slices) {
    const podPort = slice.ports?.find(({ name = "" }) => name === (port.name ?? ""))?.port;
    if (podPort === undefined || slice.addressType === "FQDN") continue;
    for (const endpoint of slice.endpoints ?? []) {
      const [ip] = endpoint.addresses;
      if (ip !== undefined && isReady(endpoint)) pods.push({ host: ip, port: podPort, serverName });
    }
  }
  const viaService = settings.address === "service" && clusterIP !== "None" && pods.length > 0;
  return { http2, host, addresses: viaService ? [{ host: clusterIP, port: port.port, serverName }] : pods };
}
