/** Deployments, their pods and their Services' EndpointSlices, as Kubernetes keeps them. */
import * as kinds from "../../../shared/api/resources.ts";
import { SERVICE_NAME_LABEL } from "../../../shared/kube/backends.ts";
import { Listeners } from "../../../shared/runtime/listeners.ts";
import type { Scheduler } from "../machine/scheduler.ts";
import type { ApiServer, Change } from "../stand-ins/api-server.ts";

/** Each Deployment has a Service of its own name, and may have a second with this suffix. */
export const SECOND_SERVICE = "-admin";
/** The one port that the pods have. */
export const POD_PORT = "http";

export function workloadName(service: string): string {
  return service.replace(SECOND_SERVICE, "");
}

interface AppPod {
  /** It will never be ready. */
  readonly isStuck: boolean;
  readonly address: string;
  state: "starting" | "ready" | "terminating";
}

export interface Workload {
  readonly namespace: string;
  readonly name: string;
  replicas: number;
  pods: AppPod[];
  /** How long a new pod takes to be ready. Infinity, as with a missing image, is never. */
  startMs: number;
  /** When the count last left zero. */
  wokeAt: number;
  /** When it last returned to zero. */
  sleptAt: number;
  /** When a pod was first ready after that, or Infinity. */
  readyAt: number;
  /** Whether it is at zero by a scaler's write. */
  putToSleep: boolean;
}

export class Workloads {
  readonly #all = new Map<string, Workload>();
  readonly #scheduler: Scheduler;
  readonly #api: ApiServer;
  readonly #published = new Listeners<[]>();
  #serial = 0;

  /** Calls the listener when a Service may have gained an endpoint. */
  readonly onEndpoints = this.#published.add;

  constructor(scheduler: Scheduler, api: ApiServer) {
    this.#scheduler = scheduler;
    this.#api = api;
    api.onChange((change) => this.#follow(change));
  }

  all(): Workload[] {
    return [...this.#all.values()];
  }

  /** The workload that a Service or a route object of this name is meant for. */
  of({ namespace, name }: { namespace: string; name: string }): Workload {
    return this.#all.get(`${namespace}/${workloadName(name)}`)!;
  }

  create(namespace: string, name: string, replicas: number): void {
    const startMs = this.#scheduler.random.between(50, 1500);
    const times = { startMs, wokeAt: -Infinity, sleptAt: -Infinity, readyAt: Infinity };
    this.#all.set(`${namespace}/${name}`, {
      namespace,
      name,
      replicas: 0,
      pods: [],
      putToSleep: false,
      ...times,
    });
    this.#api.create(kinds.DEPLOYMENTS, { metadata: { namespace, name }, spec: { replicas } });
  }

  createService(namespace: string, name: string): void {
    const spec = {
      type: "ClusterIP",
      selector: { app: workloadName(name) },
      ports: [{ port: 80, targetPort: POD_PORT }],
    };
    this.#api.create(kinds.SERVICES, { metadata: { namespace, name }, spec });
  }

  /** Whether a request to this Service would reach a ready pod now. */
  answers(namespace: string, service: string): boolean {
    const slice = this.#api.get(kinds.ENDPOINT_SLICES, namespace, service);
    return slice?.ports.length > 0 && slice.endpoints.some(({ conditions }: any) => conditions.ready);
  }

  /** A new image also replaces the pods that are stuck on the old one. */
  setStart(workload: Workload, startMs: number): void {
    workload.startMs = startMs;
    for (const pod of workload.pods) if (pod.state === "starting") this.#stop(workload, pod);
    this.#soon(() => this.#sync(workload));
  }

  #follow({ now, before, by }: Change): void {
    const { kind, metadata } = now ?? before;
    if (kind === "Service" && (now ?? before).spec.selector)
      this.#soon(() => this.#publishSlice(this.of(metadata), metadata.name));
    if (kind !== "Deployment" || now.spec.replicas === before?.spec.replicas) return;
    const workload = this.of(metadata);
    if (workload.replicas === 0 && now.spec.replicas > 0) {
      workload.wokeAt = this.#scheduler.now;
      if (!workload.pods.some(({ state }) => state === "ready")) workload.readyAt = Infinity;
    }
    workload.replicas = now.spec.replicas;
    if (workload.replicas === 0) workload.sleptAt = this.#scheduler.now;
    workload.putToSleep = workload.replicas === 0 && by !== undefined;
    this.#soon(() => this.#sync(workload));
  }

  #sync(workload: Workload): void {
    const live = workload.pods.filter(({ state }) => state !== "terminating");
    for (const pod of live.slice(workload.replicas)) this.#stop(workload, pod);
    for (let i = live.length; i < workload.replicas; i++) this.#start(workload);
    this.#publish(workload);
  }

  #start(workload: Workload): void {
    const pod: AppPod = {
      address: `10.1.0.${++this.#serial}`,
      state: "starting",
      isStuck: workload.startMs === Infinity,
    };
    workload.pods.push(pod);
    if (pod.isStuck) return;
    this.#scheduler.after(workload.startMs, () => {
      if (pod.state !== "starting") return;
      pod.state = "ready";
      workload.readyAt = Math.min(workload.readyAt, this.#scheduler.now);
      this.#publish(workload);
    });
  }

  #stop(workload: Workload, pod: AppPod): void {
    pod.state = "terminating";
    this.#scheduler.after(this.#scheduler.random.between(50, 1500), () => {
      workload.pods = workload.pods.filter((other) => other !== pod);
      this.#publish(workload);
    });
  }

  /** The status write makes a scaler's version of `/scale` stale. */
  #publish(workload: Workload): void {
    const { namespace, name, pods } = workload;
    const count = (...states: string[]): number => pods.filter(({ state }) => states.includes(state)).length;
    const status = { replicas: count("starting", "ready"), readyReplicas: count("ready") };
    this.#api.patch({ kind: "Deployment", metadata: { namespace, name } }, { status }, { status: true });
    for (const service of [name, name + SECOND_SERVICE]) this.#publishSlice(workload, service);
  }

  #publishSlice({ namespace, name: app, pods }: Workload, name: string): void {
    const target = { kind: "EndpointSlice", metadata: { namespace, name } };
    const service = this.#api.get(kinds.SERVICES, namespace, name);
    if (!service) return this.#api.delete(target);
    const endpoints = (service.spec.selector.app === app ? pods : []).map(({ address, state }) => ({
      addresses: [address],
      conditions: { ready: state === "ready", terminating: state === "terminating" },
    }));
    // A slice lists a port only if its pods have it.
    const hasPort = endpoints.length > 0 && service.spec.ports[0].targetPort === POD_PORT;
    const content = { addressType: "IPv4", endpoints, ports: hasPort ? [{ name: "", port: 8080 }] : [] };
    const metadata = { ...target.metadata, labels: { [SERVICE_NAME_LABEL]: name } };
    if (this.#api.get(kinds.ENDPOINT_SLICES, namespace, name)) this.#api.patch(target, content);
    else this.#api.create(kinds.ENDPOINT_SLICES, { metadata, ...content });
    this.#published.emit();
  }

  #soon(run: () => void): void {
    this.#scheduler.after(this.#scheduler.random.between(1, 100), run);
  }
}
