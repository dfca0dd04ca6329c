import { keyOf, namespaceOf, type KubeObject, type StringMap } from "../../../shared/api/meta.ts";
import { NAMESPACES, ROUTE_RESOURCES } from "../../../shared/api/resources.ts";
import type { RouteResource } from "../../../shared/api/route-resource.ts";
import type { Scope } from "../../../shared/kube/client.ts";
import { hasStatus } from "../../../shared/kube/error.ts";
import type { Peer } from "../../../shared/model/peer.ts";
import { assign, type Assignment } from "../../../shared/ownership/assign.ts";
import type { CommonOptions } from "../context.ts";
import type { Cluster } from "./cluster.ts";

/** A route object with the labels of its Namespace, which a shard's selector may also test. */
export interface ObjectInNamespace {
  readonly object: RouteResource;
  /** Undefined if the user may not read the Namespace. */
  readonly namespaceLabels: StringMap | undefined;
}

export interface ObjectRef {
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
}

export function refOf(object: KubeObject): ObjectRef {
  return { kind: object.kind ?? "", namespace: namespaceOf(object), name: object.metadata.name };
}

/** Gives undefined if the answer depends on a Namespace's labels that the user may not read. */
export function assignmentOf(
  { object, namespaceLabels }: ObjectInNamespace,
  shards: readonly Peer[],
): Assignment | undefined {
  if (!namespaceLabels && shards.some(({ selector }) => selector?.namespaceSelector)) return undefined;
  return assign(object, namespaceLabels ?? {}, shards);
}

export async function listObjects(cluster: Cluster, scope: Scope = {}): Promise<RouteResource[]> {
  const lists = await Promise.all(ROUTE_RESOURCES.map((kind) => cluster.list<RouteResource>(kind, scope)));
  const order = (object: RouteResource): string =>
    `${namespaceOf(object)} ${object.metadata.name} ${keyOf(object)}`;
  return lists.flat().sort((a, b) => (order(a) < order(b) ? -1 : 1));
}

/** Lists the route objects of the chosen namespace. With none chosen, it tries all namespaces and then the context's. */
export async function listVisibleObjects(
  cluster: Cluster,
  { namespace, allNamespaces }: CommonOptions,
): Promise<RouteResource[]> {
  if (namespace || allNamespaces) return listObjects(cluster, { namespace });
  const all = await cluster.ifAllowed(
    listObjects(cluster),
    "list route objects in all namespaces",
    `only namespace ${cluster.namespace} is looked at; pick another with -n`,
  );
  return all ?? listObjects(cluster, { namespace: cluster.namespace });
}

export async function withNamespaceLabels(
  cluster: Cluster,
  objects: readonly RouteResource[],
): Promise<ObjectInNamespace[]> {
  const namespaces = await readNamespaces(cluster, [...new Set(objects.map(namespaceOf))]);
  const labels = new Map(namespaces.map(({ metadata }) => [metadata.name, metadata.labels ?? {}]));
  return objects.map((object) => ({ object, namespaceLabels: labels.get(namespaceOf(object)) }));
}

/** A tenant can get its own Namespace, but not list them. */
async function readNamespaces(cluster: Cluster, names: readonly string[]): Promise<KubeObject[]> {
  if (names.length > 1) {
    try {
      return await cluster.list(NAMESPACES);
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
    }
  }
  const found: KubeObject[] = [];
  for (const name of names) {
    const read = cluster.kube.get<KubeObject>(NAMESPACES, "", name);
    const namespace = await cluster.ifAllowed(read, "get namespaces", "a namespaceSelector cannot be judged");
    if (namespace) found.push(namespace);
  }
  return found;
}
