import { connect, createServer, type Server } from "node:net";
import type { V1EndpointSlice, V1Service } from "@kubernetes/client-node";
import type { Api } from "./api.ts";
import { splice } from "./splice.ts";

interface Backend {
  host: string;
  port: number;
}

/** What is known of one Service. Its EndpointSlices may arrive before it, and outlast it. */
interface ProxiedService {
  spec?: V1Service["spec"];
  slices: Map<string, V1EndpointSlice>;
  /** By `address:port`. */
  listeners: Map<string, Server>;
}

/**
 * Stands in for kube-proxy: listens on each Service's cluster IP and passes connections to its endpoints.
 * A Service without endpoints has no listener, so it refuses connections as it would in a real cluster.
 */
export async function runServiceProxy(api: Api, signal: AbortSignal): Promise<void> {
  const services = new Map<string, ProxiedService>();
  const update = (key: string, change: (service: ProxiedService) => unknown): void => {
    const service: ProxiedService = services.get(key) ?? { slices: new Map(), listeners: new Map() };
    change(service);
    syncListeners(service);
    if (service.spec || service.slices.size > 0) services.set(key, service);
    else services.delete(key);
  };
  const onService = ({ metadata, spec }: V1Service, exists: boolean): void =>
    update(`${metadata?.namespace}/${metadata?.name}`, (known) => (known.spec = exists ? spec : undefined));
  const onSlice = (slice: V1EndpointSlice, exists: boolean): void => {
    const { namespace, name = "", labels } = slice.metadata ?? {};
    const key = `${namespace}/${labels?.["kubernetes.io/service-name"]}`;
    update(key, ({ slices }) => (exists ? slices.set(name, slice) : slices.delete(name)));
  };
  await Promise.all([
    api.watch("/api/v1/services", onService, signal),
    api.watch("/apis/discovery.k8s.io/v1/endpointslices", onSlice, signal),
  ]);
}

/** Gives each TCP port that has endpoints a listener that takes them in rotation, and closes the other listeners. */
function syncListeners(service: ProxiedService): void {
  const { clusterIP = "None", ports = [] } = service.spec ?? {};
  const stale = service.listeners;
  service.listeners = new Map();
  for (const { name = "", port, protocol } of clusterIP === "None" ? [] : ports) {
    const backends = backendsOf([...service.slices.values()], name);
    if (protocol !== "TCP" || backends.length === 0) continue;
    const address = `${clusterIP}:${port}`;
    const server =
      stale.get(address) ??
      createServer({ noDelay: true })
        .on("error", (error) => console.error(`Service ${address}: ${error.message}`))
        .listen(port, clusterIP);
    let next = 0;
    server.removeAllListeners("connection").on("connection", (client) => {
      splice(client, connect({ ...backends[next++ % backends.length]!, noDelay: true }));
    });
    stale.delete(address);
    service.listeners.set(address, server);
  }
  for (const server of stale.values()) server.close();
}

/** Returns the ready endpoints or, if there are none, those that still serve while they terminate. */
function backendsOf(slices: V1EndpointSlice[], portName: string): Backend[] {
  const having = (condition: "ready" | "serving"): Backend[] =>
    slices.flatMap(({ ports, endpoints }) => {
      const port = ports?.find(({ name = "" }) => name === portName)?.port;
      if (port === undefined) return [];
      return (endpoints ?? [])
        .filter(({ conditions }) => conditions?.[condition] ?? conditions?.ready ?? true)
        .map(({ addresses }) => ({ host: addresses[0]!, port }));
    });
  const ready = having("ready");
  return ready.length > 0 ? ready : having("serving");
}
