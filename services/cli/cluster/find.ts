import type { RouteResource } from "../../../shared/api/route-resource.ts";
import type { CommonOptions } from "../context.ts";
import type { Cluster } from "./cluster.ts";
import { listObjects } from "./objects.ts";
import type { Target } from "./target.ts";

/** Gives several objects if both kinds have the name, or if several namespaces do under `-A`. */
export async function findByName(
  cluster: Cluster,
  target: NonNullable<Target["object"]>,
  options: CommonOptions,
): Promise<RouteResource[]> {
  const { kinds, name } = target;
  const namespace = namespaceOfTarget(target, options);
  if (!namespace && options.allNamespaces) {
    const all = await listObjects(cluster, { fieldSelector: `metadata.name=${name}` });
    return all.filter((object) => kinds.some(({ kind }) => kind === object.kind));
  }
  const where = namespace ?? cluster.namespace;
  const found = await Promise.all(kinds.map((kind) => cluster.kube.get<RouteResource>(kind, where, name)));
  return found.filter((object) => object !== undefined);
}

/** Gives undefined if neither the target nor `-n` names a namespace, and throws if they disagree. */
export function namespaceOfTarget(
  { namespace }: NonNullable<Target["object"]>,
  options: CommonOptions,
): string | undefined {
  if (namespace && options.namespace && namespace !== options.namespace)
    throw new Error(
      `the target is in namespace ${namespace}, but -n says ${options.namespace}; leave one out`,
    );
  return namespace ?? options.namespace;
}

export function notFound(cluster: Cluster, object: Target["object"], options: CommonOptions): Error {
  const where =
    object?.namespace ?? options.namespace ?? (options.allNamespaces ? undefined : cluster.namespace);
  return new Error(
    `there is no ${object?.kinds.map(({ kind }) => kind).join(" or ")} ${object?.name} in ${where ? `namespace ${where}` : "any namespace"}; "shardgate status -o wide" lists them all`,
  );
}
