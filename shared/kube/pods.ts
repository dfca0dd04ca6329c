import type { Resource } from "../api/resources.ts";
import type { KubeApi } from "./client.ts";

export const PODS: Resource = { apiVersion: "v1", kind: "Pod", plural: "pods" };
export const DELETION_COST_ANNOTATION = "controller.kubernetes.io/pod-deletion-cost";

/** The only write that a shard makes to a Pod. Undefined removes the cost. */
export async function setDeletionCost(
  kube: KubeApi,
  namespace: string,
  name: string,
  cost: number | undefined,
): Promise<void> {
  const annotations = { [DELETION_COST_ANNOTATION]: cost === undefined ? null : String(cost) };
  await kube.patch(PODS, { metadata: { namespace, name } }, { metadata: { annotations } });
}
