import { DEPLOYMENTS, STATEFUL_SETS } from "../../../shared/api/resources.ts";
import type { RouteObject } from "../../../shared/api/route-object.ts";
import { hasStatus } from "../../../shared/kube/error.ts";
import type { Cluster } from "../cluster/cluster.ts";

interface ManagedWorkload {
  metadata: { managedFields?: { manager?: string; operation?: string }[] };
}

/**
 * Names who applies the workload on the server's side. Whether their manifest has `replicas` cannot be told, because the
 * scaler's first write takes that field from them. Undefined too if the user may not read the workload.
 */
export async function readApplier(
  { kube }: Cluster,
  { namespace, scaling: { workload } }: RouteObject,
): Promise<string | undefined> {
  const resource = [DEPLOYMENTS, STATEFUL_SETS].find(
    ({ kind, apiVersion }) => kind === workload?.kind && apiVersion === workload.apiVersion,
  );
  if (!resource || !workload) return undefined;
  try {
    const object = await kube.get<ManagedWorkload>(resource, namespace, workload.name);
    return object?.metadata.managedFields?.find(({ operation }) => operation === "Apply")?.manager;
  } catch (error) {
    if (hasStatus(error, 403)) return undefined;
    throw error;
  }
}
