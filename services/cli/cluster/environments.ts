import type { EnvironmentResource } from "../../../shared/api/environment.ts";
import { type Key, keyOf } from "../../../shared/api/meta.ts";
import { ownerOf } from "../../../shared/api/names.ts";
import { ENVIRONMENTS } from "../../../shared/api/resources.ts";
import type { RouteResource } from "../../../shared/api/route-resource.ts";
import { type Environment, environmentsOf } from "../../../shared/model/environment.ts";
import type { Peer } from "../../../shared/model/peer.ts";
import { isInForce } from "../../../shared/ownership/shard-view.ts";
import type { Cluster } from "./cluster.ts";

/** An Environment as the API server gives it, and what the shards make of it. */
export interface BuiltEnvironment {
  readonly object: EnvironmentResource;
  readonly model: Environment;
}

export function listEnvironments(
  cluster: Cluster,
  namespace: string | undefined,
): Promise<EnvironmentResource[]> {
  return cluster.listIfServed<EnvironmentResource>(ENVIRONMENTS, { namespace });
}

/** `routes` must have every route object of the Environments' namespaces. The order of `objects` is kept. */
export function buildAll(
  objects: readonly EnvironmentResource[],
  routes: readonly RouteResource[],
): BuiltEnvironment[] {
  const models = new Map(environmentsOf(objects, routes).map((model) => [model.key, model]));
  return objects.map((object) => ({ object, model: models.get(keyOf(object))! }));
}

export function byMember<T extends BuiltEnvironment>(environments: readonly T[]): Map<Key, T> {
  return new Map(environments.flatMap((one) => one.model.members.map(({ key }) => [key, one])));
}

/** A user who may not list the shards has to trust the owner label, which only a shard that knows Environments writes. */
export function inForce({ object, model }: BuiltEnvironment, shards: readonly Peer[] | undefined): boolean {
  return isInForce(model, object, shards ?? [{ name: ownerOf(object) ?? "", knowsEnvironments: true }]);
}
