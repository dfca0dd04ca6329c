import { keyOf, makeKey, splitKey, type Key } from "../../../../shared/api/meta.ts";
import { NAMESPACES } from "../../../../shared/api/resources.ts";
import type { Peer } from "../../../../shared/model/peer.ts";
import { namespaceGrantResource } from "../../../../shared/ownership/shard-informers.ts";
import type { Cluster } from "../../cache/cluster.ts";
import type { ReconcileContext } from "../reconciler.ts";
import type { ObservedGrant, ObservedNamespace } from "./plan.ts";

/** The key under which a namespace's grant is reconciled. */
export function namespaceKey(namespace: string): Key {
  return makeKey(NAMESPACES.kind, namespace, namespace);
}

export function observeNamespace(
  { cluster }: ReconcileContext,
  key: Key,
  self: Peer,
): ObservedNamespace | undefined {
  const { view, ownership, config } = cluster;
  const { namespace } = splitKey(key);
  const grant = observeGrant(cluster, namespace, self);
  if (!grant) return undefined;
  const hasRoutes = view.stores.objects
    .inNamespace(namespace)
    .some(
      (object) => view.ownsOrDrains(object) || ownership.get(keyOf(object))?.handover.state === "Claiming",
    );
  const hasEnvironments = view.environments.store
    .inNamespace(namespace)
    .some(
      (object) => view.owns(object) || ownership.getEnvironment(keyOf(object))?.handover.state === "Claiming",
    );
  return {
    grant,
    hasObjects: hasRoutes || hasEnvironments,
    readable: config.selector.namespaces?.includes(namespace) ?? true,
  };
}

/** Undefined for a shard that needs no namespace grants. */
export function observeGrant(
  { config, view, routes }: Cluster,
  namespace: string,
  self: Peer,
): ObservedGrant | undefined {
  const resource = namespaceGrantResource(config);
  return (
    resource && {
      resource,
      self,
      namespace,
      cached: view.namespaceGrantsOf(namespace),
      inUse: routes.anySendHere(namespace),
    }
  );
}
