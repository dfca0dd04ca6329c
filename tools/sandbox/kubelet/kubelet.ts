import type { KubernetesObject, V1Pod } from "@kubernetes/client-node";
import type { Api } from "../api.ts";
import { KUBELET_PORT, NODE_IP, NODE_NAME, type Layout } from "../layout.ts";
import { PodNetwork } from "../network.ts";
import type { Controllable } from "../program.ts";
import { PodWorker, type Node } from "./pod.ts";

const NODE_LABELS: Record<string, string> = {
  "kubernetes.io/hostname": NODE_NAME,
  "kubernetes.io/os": "linux",
};
const TOKEN_RENEWAL_MS = 5 * 60_000;

/** Stands in for the scheduler and the kubelet of a one-node cluster, running pods as local processes. */
export class Kubelet {
  readonly #node: Node;
  readonly #workers = new Map<string | undefined, { pod: V1Pod; worker: PodWorker }>();

  constructor(api: Api, layout: Layout) {
    this.#node = { api, layout, network: new PodNetwork() };
  }

  async run(signal: AbortSignal): Promise<void> {
    const { api } = this.#node;
    await api.request("POST", "/api/v1/nodes", {
      metadata: { name: NODE_NAME, labels: NODE_LABELS },
      status: {
        addresses: [{ type: "InternalIP", address: NODE_IP }],
        daemonEndpoints: { kubeletEndpoint: { Port: KUBELET_PORT } },
        conditions: [{ type: "Ready", status: "True" }],
      },
    });
    const refresh = ({ metadata }: KubernetesObject): void => {
      for (const { pod, worker } of this.#workers.values()) {
        if (pod.metadata?.namespace === metadata?.namespace) worker.refresh(metadata?.name);
      }
    };
    const renewal = setInterval(
      () => this.#workers.forEach(({ worker }) => worker.refresh()),
      TOKEN_RENEWAL_MS,
    );
    await Promise.all([
      api.watch<V1Pod>("/api/v1/pods", (pod, exists) => this.#sync(pod, exists), signal),
      api.watch("/api/v1/configmaps", refresh, signal),
      api.watch("/api/v1/secrets?fieldSelector=type!%3Dhelm.sh/release.v1", refresh, signal),
    ]);
    clearInterval(renewal);
  }

  find(namespace: string, name: string): Controllable | undefined {
    return this.#workers
      .values()
      .find(({ pod: { metadata } }) => metadata?.namespace === namespace && metadata.name === name)?.worker;
  }

  #sync(pod: V1Pod, exists: boolean): void {
    const { uid, name, deletionTimestamp, deletionGracePeriodSeconds = 0 } = pod.metadata ?? {};
    if (exists && !this.#workers.has(uid) && fitsNode(pod)) {
      const worker = new PodWorker(this.#node, pod);
      this.#workers.set(uid, { pod, worker });
      worker.run().catch((error: unknown) => console.error(`pod ${name}:`, error));
    }
    if (!exists || deletionTimestamp)
      this.#workers.get(uid)?.worker.delete(exists ? deletionGracePeriodSeconds : 0);
    if (!exists) this.#workers.delete(uid);
  }
}

function fitsNode({ spec }: V1Pod): boolean {
  const { nodeName = NODE_NAME, nodeSelector = {}, schedulingGates = [] } = spec!;
  return (
    nodeName === NODE_NAME &&
    schedulingGates.length === 0 &&
    Object.entries(nodeSelector).every(([key, value]) => NODE_LABELS[key] === value)
  );
}
