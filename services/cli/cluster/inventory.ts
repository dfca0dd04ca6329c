/** Route objects and Environments, with all that decides which shard takes each. */
import type { EnvironmentResource } from "../../../shared/api/environment.ts";
import { keyOf } from "../../../shared/api/meta.ts";
import type { RouteResource } from "../../../shared/api/route-resource.ts";
import type { CommonOptions } from "../context.ts";
import type { Cluster } from "./cluster.ts";
import { buildAll, type BuiltEnvironment, byMember, listEnvironments } from "./environments.ts";
import { listObjects, listVisible, type ObjectInNamespace, withNamespaceLabels } from "./objects.ts";

export interface EnvironmentInNamespace extends ObjectInNamespace<EnvironmentResource> {
  readonly environment: BuiltEnvironment;
}

export interface Inventory {
  /** Undefined if it covers all namespaces. */
  readonly namespace: string | undefined;
  readonly objects: readonly ObjectInNamespace[];
  readonly environments: readonly EnvironmentInNamespace[];
}

export async function readInventory(cluster: Cluster, namespace?: string): Promise<Inventory> {
  return complete(cluster, namespace, await listObjects(cluster, { namespace }));
}

/** With no namespace chosen, it tries all namespaces and then the context's. */
export async function readVisibleInventory(cluster: Cluster, options: CommonOptions): Promise<Inventory> {
  const { namespace, objects } = await listVisible(cluster, options);
  return complete(cluster, namespace, objects);
}

/** Warns, and gives an empty list, if the user may not list them. */
export async function listEnvironmentsIfAllowed(
  cluster: Cluster,
  namespace: string | undefined,
): Promise<EnvironmentResource[]> {
  const consequence = "each route object is taken to stand alone";
  return (
    (await cluster.ifAllowed(listEnvironments(cluster, namespace), "list environments", consequence)) ?? []
  );
}

async function complete(
  cluster: Cluster,
  namespace: string | undefined,
  routes: readonly RouteResource[],
): Promise<Inventory> {
  const resources = await listEnvironmentsIfAllowed(cluster, namespace);
  const built = buildAll(
    resources.toSorted((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1)),
    routes,
  );
  const parents = byMember(built);
  const labelled = await withNamespaceLabels(cluster, [...routes, ...resources]);
  const labels = new Map(labelled.map(({ object, namespaceLabels }) => [object, namespaceLabels]));
  return {
    namespace,
    objects: routes.map((object) => ({
      object,
      namespaceLabels: labels.get(object),
      environment: parents.get(keyOf(object)),
    })),
    environments: built.map((environment) => ({
      object: environment.object,
      namespaceLabels: labels.get(environment.object),
      environment,
    })),
  };
}
