import type { EnvironmentResource } from "../../../shared/api/environment.ts";
import { keyOf, namespaceOf, type KubeObject, type StringMap } from "../../../shared/api/meta.ts";
import { ENVIRONMENTS, NAMESPACES, ROUTE_RESOURCES } from "../../../shared/api/resources.ts";
import type { RouteResource } from "../../../shared/api/route-resource.ts";
import type { Scope } from "../../../shared/kube/client.ts";
import { hasStatus } from "../../../shared/kube/error.ts";
import type { Peer } from "../../../shared/model/peer.ts";
import {
  assign,
  type Assignment,
  environmentSubject,
  type Subject,
  subjectOfMember,
} from "../../../shared/ownership/assign.ts";
import type { CommonOptions } from "../context.ts";
import type { Cluster } from "./cluster.ts";
import type { BuiltEnvironment } from "./environments.ts";

export type AppObject = RouteResource | EnvironmentResource;

/** An object with the labels of its Namespace, which a shard's selector may also test. */
export interface ObjectInNamespace<T = RouteResource> {
  readonly object: T;
  /** Undefined if the user may not read the Namespace. */
  readonly namespaceLabels: StringMap | undefined;
  /** The Environment that the object is, or is a member of, whether or not that is in force. */
  readonly environment?: BuiltEnvironment | undefined;
}

export interface ObjectRef {
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
}

export function refOf(object: KubeObject): ObjectRef {
  return { kind: object.kind ?? "", namespace: namespaceOf(object), name: object.metadata.name };
}

export function isEnvironment(object: AppObject): object is EnvironmentResource {
  return object.kind === ENVIRONMENTS.kind;
}

/** What these shards would choose the object's owner by: its Environment, or the object itself. */
export function subjectOf(
  { object, namespaceLabels = {}, environment }: ObjectInNamespace<AppObject>,
  shards: readonly Peer[],
): Subject {
  const parent = environment && environmentSubject(environment.object, environment.model);
  if (isEnvironment(object)) return parent!;
  return parent ? subjectOfMember(object, parent, namespaceLabels, shards) : object;
}

/** Gives undefined if the answer depends on a Namespace's labels that the user may not read. */
export function assignmentOf(
  entry: ObjectInNamespace<AppObject>,
  shards: readonly Peer[],
): Assignment | undefined {
  const { namespaceLabels } = entry;
  if (!namespaceLabels && shards.some(({ selector }) => selector?.namespaceSelector)) return undefined;
  return assign(subjectOf(entry, shards), namespaceLabels ?? {}, shards);
}

export async function listObjects(cluster: Cluster, scope: Scope = {}): Promise<RouteResource[]> {
  const lists = await Promise.all(ROUTE_RESOURCES.map((kind) => cluster.list<RouteResource>(kind, scope)));
  const order = (object: RouteResource): string =>
    `${namespaceOf(object)} ${object.metadata.name} ${keyOf(object)}`;
  return lists.flat().sort((a, b) => (order(a) < order(b) ? -1 : 1));
}

/** Lists the route objects of the chosen namespace. With none chosen, it tries all namespaces and then the context's. */
export async function listVisible(
  cluster: Cluster,
  { namespace, allNamespaces }: CommonOptions,
): Promise<{ namespace: string | undefined; objects: RouteResource[] }> {
  if (namespace || allNamespaces) return { namespace, objects: await listObjects(cluster, { namespace }) };
  const all = await cluster.ifAllowed(
    listObjects(cluster),
    "list route objects in all namespaces",
    `only namespace ${cluster.namespace} is looked at; pick another with -n`,
  );
  return all
    ? { namespace: undefined, objects: all }
    : listVisible(cluster, { namespace: cluster.namespace });
}

export async function listVisibleObjects(cluster: Cluster, options: CommonOptions): Promise<RouteResource[]> {
  return (await listVisible(cluster, options)).objects;
}

export async function withNamespaceLabels<T extends KubeObject>(
  cluster: Cluster,
  objects: readonly T[],
): Promise<ObjectInNamespace<T>[]> {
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
