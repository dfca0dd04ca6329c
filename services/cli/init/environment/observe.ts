/** Reads what an Environment could be made of into a plain value. */
import type { EnvironmentResource } from "../../../../shared/api/environment.ts";
import { DEPLOYMENTS, SCALED_OBJECTS, SERVICES, STATEFUL_SETS } from "../../../../shared/api/resources.ts";
import type { RouteResource } from "../../../../shared/api/route-resource.ts";
import type { ScaledObject } from "../../../../shared/kube/autoscalers.ts";
import type { Service } from "../../../../shared/kube/backends.ts";
import type { Peer } from "../../../../shared/model/peer.ts";
import { type Cluster, ignoreForbidden } from "../../cluster/cluster.ts";
import { listEnvironments } from "../../cluster/environments.ts";
import { listObjects } from "../../cluster/objects.ts";
import type { PodWorkload } from "../../cluster/pod-workload.ts";
import { readShards } from "../../cluster/shards.ts";

export interface NamespaceContents {
  readonly namespace: string;
  readonly workloads: readonly PodWorkload[];
  readonly services: readonly Service[];
  readonly routes: readonly RouteResource[];
  readonly environments: readonly EnvironmentResource[];
  /** This and `shards` are undefined if the user may not list them. */
  readonly scaledObjects: readonly ScaledObject[] | undefined;
  readonly shards: readonly Peer[] | undefined;
}

export async function observeContents(cluster: Cluster, namespace: string): Promise<NamespaceContents> {
  const scope = { namespace };
  const [statefulSets, deployments, services, routes, environments, scaledObjects, shards] =
    await Promise.all([
      cluster.list<PodWorkload>(STATEFUL_SETS, scope),
      cluster.list<PodWorkload>(DEPLOYMENTS, scope),
      cluster.list<Service>(SERVICES, scope),
      listObjects(cluster, scope),
      listEnvironments(cluster, namespace),
      cluster.listIfServed<ScaledObject>(SCALED_OBJECTS, scope).catch(ignoreForbidden),
      readShards(cluster).catch(ignoreForbidden),
    ]);
  const workloads = [...statefulSets, ...deployments];
  return { namespace, workloads, services, routes, environments, scaledObjects, shards };
}
