/** Reads what `wake` and `sleep` need to know about a namespace. A tenant's `view` role is enough for all of it. */
import type { EnvironmentResource } from "../../../shared/api/environment.ts";
import { SCALED_OBJECTS } from "../../../shared/api/resources.ts";
import type { RouteResource } from "../../../shared/api/route-resource.ts";
import type { ScaledObject } from "../../../shared/kube/autoscalers.ts";
import type { Peer } from "../../../shared/model/peer.ts";
import { type Cluster, ignoreForbidden } from "../cluster/cluster.ts";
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
