import { connect, createServer, type Server } from "node:net";
import type { V1EndpointSlice, V1ObjectMeta, V1Service } from "@kubernetes/client-node";
import type { Api } from "./api.ts";
import { splice } from "./splice.ts";

interface Backend {
  host: string;
  port: number;
}

/**
 * Stands in for kube-proxy: listens on each Service's cluster IP and passes connections to its endpoints.
 * A Service without endpoints has no listener, so it refuses connections as it would in a real cluster.
 */
export class ServiceProxy {
  readonly #services = new Map<string, V1Service>();
  readonly #slices = new Map<string, Map<string, V1EndpointSlice>>();
  readonly #listeners = new Map<string, Map<string, { server: Server; backends: Backend[] }>>();

  async run(api: Api, signal: AbortSignal): Promise<void> {
    const services = (service: V1Service, exists: boolean): void => {
      const key = `${service.metadata?.namespace}/${service.metadata?.name}`;
      if (exists) this.#services.set(key, service);
      else this.#services.delete(key);
      this.#sync(key);
    };
    const slices = (slice: V1EndpointSlice, exists: boolean): void => {
      const { namespace, name = "", labels }: V1ObjectMeta = slice.metadata ?? {};
      const key = `${namespace}/${labels?.["kubernetes.io/service-name"]}`;
      const siblings = this.#slices.get(key) ?? new Map<string, V1EndpointSlice>();
      if (exists) siblings.set(name, slice);
      else siblings.delete(name);
      if (siblings.size > 0) this.#slices.set(key, siblings);
      else this.#slices.delete(key);
      this.#sync(key);
    };
    await Promise.all([
      api.watch("/api/v1/services", services, signal),
      api.watch("/apis/discovery.k8s.io/v1/endpointslices", slices, signal),
    ]);
  }

  #sync(key: string): void {
    const { clusterIP = "None", ports = [] } = this.#services.get(key)?.spec ?? {};
    const slices = [...(this.#slices.get(key)?.values() ?? [])];
    const stale = new Map(this.#listeners.get(key));
    const current: typeof stale = new Map();

    for (const { name = "", port, protocol } of clusterIP === "None" ? [] : ports) {
      const backends = backendsOf(slices, name);
      if (protocol !== "TCP" || backends.length === 0) continue;
      const address = `${clusterIP}:${port}`;
      const listener = stale.get(address) ?? listen(clusterIP, port);
      listener.backends = backends;
      stale.delete(address);
      current.set(address, listener);
    }
    for (const { server } of stale.values()) server.close();
    if (current.size > 0) this.#listeners.set(key, current);
    else this.#listeners.delete(key);
  }
}

function listen(host: string, port: number): { server: Server; backends: Backend[] } {
  let turn = 0;
  const server = createServer({ noDelay: true }, (client) => {
    const backend = listener.backends[turn++ % listener.backends.length]!;
    splice(client, connect({ ...backend, noDelay: true }));
  });
  const listener = { server, backends: [] as Backend[] };
  server
    .on("error", (error) => console.error(`Service ${host}:${port}: ${error.message}`))
    .listen(port, host);
  return listener;
}

/** The ready endpoints, or failing those the ones that still serve while they terminate. */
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
