/** Reads what `wake` and `sleep` need to know about a namespace. A tenant's `view` role is enough for all of it. */
import type { EnvironmentResource } from "../../../shared/api/environment.ts";
import { ENDPOINT_SLICES, SCALED_OBJECTS, SERVICES } from "../../../shared/api/resources.ts";
import type { RouteResource } from "../../../shared/api/route-resource.ts";
import type { ScaledObject } from "../../../shared/kube/autoscalers.ts";
import {
  type EndpointSlice,
  isFrontSlice,
  isReady,
  type Service,
  SERVICE_NAME_LABEL,
} from "../../../shared/kube/backends.ts";
import { hasStatus } from "../../../shared/kube/error.ts";
import type { ScaleClient } from "../../../shared/kube/scale.ts";
import type { Step } from "../../../shared/model/environment.ts";
import type { Peer } from "../../../shared/model/peer.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { listEnvironments } from "../cluster/environments.ts";
import { listObjects } from "../cluster/objects.ts";
import { readShards } from "../cluster/shards.ts";

export interface NamespaceObjects {
  readonly routes: readonly RouteResource[];
  readonly environments: readonly EnvironmentResource[];
}

/** What a tenant often may not read. It only makes a refusal more exact, so no warning tells of its absence. */
export interface Surroundings {
  readonly shards: readonly Peer[] | undefined;
  readonly scaledObjects: readonly ScaledObject[];
}

export interface Workloads {
  /** The names of the Services that have a ready pod which is not stopping, and of those that lead out of the cluster. */
  readonly readyServices: ReadonlySet<string>;
  /** By the step's key. Undefined if the workload cannot be read. */
  readonly replicas: ReadonlyMap<string, number | undefined>;
}

export async function readObjects(cluster: Cluster, namespace: string): Promise<NamespaceObjects> {
  const [routes, environments] = await Promise.all([
    listObjects(cluster, { namespace }),
    listEnvironments(cluster, namespace),
  ]);
  return { routes, environments };
}

export async function readSurroundings(cluster: Cluster, namespace: string): Promise<Surroundings> {
  const [shards, scaledObjects = []] = await Promise.all([
    readShards(cluster).catch(ignoreForbidden),
    cluster.list<ScaledObject>(SCALED_OBJECTS, { namespace }).catch(ignoreForbidden),
  ]);
  return { shards, scaledObjects };
}

export async function readWorkloads(
  cluster: Cluster,
  scales: ScaleClient,
  namespace: string,
  steps: readonly Step[],
): Promise<Workloads> {
  const [slices, services, replicas] = await Promise.all([
    cluster.list<EndpointSlice>(ENDPOINT_SLICES, { namespace }),
    cluster.list<Service>(SERVICES, { namespace }),
    Promise.all(
      steps.map(async ({ key, workload }) => [key, await scales.replicasIfScalable(workload)] as const),
    ),
  ]);
  const withPods = slices.filter((slice) => !isFrontSlice(slice) && slice.endpoints?.some(isReady));
  const external = services.filter(({ spec }) => spec.type === "ExternalName");
  return {
    readyServices: new Set([
      ...withPods.flatMap(({ metadata }) => metadata.labels?.[SERVICE_NAME_LABEL] ?? []),
      ...external.map(({ metadata }) => metadata.name),
    ]),
    replicas: new Map(replicas),
  };
}

function ignoreForbidden(error: unknown): undefined {
  if (hasStatus(error, 403)) return undefined;
  throw error;
}
