/** Stands in for the scheduler and the kubelet of a one-node cluster, and runs pods as local processes. */
import type { KubernetesObject, V1Pod } from "@kubernetes/client-node";
import type { Api } from "../api.ts";
import { KUBELET_PORT, NODE_IP, NODE_NAME, type Layout } from "../layout.ts";
import { PodWorker } from "./pod.ts";

const NODE_LABELS: Record<string, string> = {
  "kubernetes.io/hostname": NODE_NAME,
  "kubernetes.io/os": "linux",
};
const TOKEN_RENEWAL_MS = 5 * 60_000;

/** By the pod's uid. */
const workers = new Map<string | undefined, PodWorker>();

export async function runKubelet(api: Api, layout: Layout, signal: AbortSignal): Promise<void> {
  await api.request("POST", "/api/v1/nodes", {
    metadata: { name: NODE_NAME, labels: NODE_LABELS },
    status: {
      addresses: [{ type: "InternalIP", address: NODE_IP }],
      daemonEndpoints: { kubeletEndpoint: { Port: KUBELET_PORT } },
      conditions: [{ type: "Ready", status: "True" }],
    },
  });
  const syncPod = (pod: V1Pod, exists: boolean): void => {
    const { uid, name, deletionTimestamp, deletionGracePeriodSeconds = 0 } = pod.metadata ?? {};
    if (exists && !workers.has(uid) && fitsNode(pod)) {
      const worker = new PodWorker(api, layout, pod);
      workers.set(uid, worker);
      worker.run().catch((error: unknown) => console.error(`pod ${name}:`, error));
    }
    if (!exists || deletionTimestamp) workers.get(uid)?.delete(exists ? deletionGracePeriodSeconds : 0);
    if (!exists) workers.delete(uid);
  };
  const refreshVolumes = ({ metadata }: KubernetesObject): void => {
    for (const worker of workers.values()) {
      if (worker.namespace === metadata?.namespace) worker.refresh(metadata.name);
    }
  };
  const renewal = setInterval(() => workers.forEach((worker) => worker.refresh()), TOKEN_RENEWAL_MS);
  await Promise.all([
    api.watch("/api/v1/pods", syncPod, signal),
    api.watch("/api/v1/configmaps", refreshVolumes, signal),
    api.watch("/api/v1/secrets?fieldSelector=type!%3Dhelm.sh/release.v1", refreshVolumes, signal),
  ]);
  clearInterval(renewal);
}

export function findPod(namespace: string, name: string): PodWorker | undefined {
  return workers.values().find((worker) => worker.namespace === namespace && worker.name === name);
}

function fitsNode({ spec }: V1Pod): boolean {
  const { nodeName = NODE_NAME, nodeSelector = {}, schedulingGates = [] } = spec!;
  return (
    nodeName === NODE_NAME &&
    schedulingGates.length === 0 &&
    Object.entries(nodeSelector).every(([key, value]) => NODE_LABELS[key] === value)
  );
}
