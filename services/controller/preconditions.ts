/** What a write assumes about other objects is read from the API server just before it, because the caches may lag. */
import { type KubeObject, namespaceOf } from "../../shared/api/meta.ts";
import { ownerOf, servesLabel } from "../../shared/api/names.ts";
import { ENDPOINT_SLICES, ROUTE_RESOURCES, routeResourceOf } from "../../shared/api/resources.ts";
import type { RouteResource } from "../../shared/api/route-resource.ts";
import { ignoreNotFound } from "../../shared/kube/error.ts";
import { type Precondition, type ReconcileContext, StaleError } from "./reconcilers/reconciler.ts";

/** Call this after the child was read. If another shard claims the parent later and writes the child, our write gets 409. */
export async function confirm(
  context: ReconcileContext,
  precondition: Precondition | undefined,
): Promise<void> {
  const { kube, signal, cluster } = context;
  const shard = cluster.config.shard.name;
  switch (precondition?.type) {
    case undefined:
      return;
    case "OwnsParent":
      return confirmOwner(context, precondition.parent, shard);
    case "HasSuccessor": {
      const { parent, slice } = precondition;
      const { name, resourceVersion } = slice.metadata;
      const scope = { namespace: namespaceOf(slice), fieldSelector: `metadata.name=${name}` };
      const [live] = await kube.list(ENDPOINT_SLICES, scope, signal);
      if (live?.metadata.resourceVersion !== resourceVersion) throw new StaleError("changed meanwhile");
      return confirmOwner(context, parent, ownerOf(slice));
    }
    case "ServesNothingIn": {
      const scope = { namespace: precondition.namespace, labelSelector: servesLabel(shard) };
      for (const resource of ROUTE_RESOURCES) {
        const served = await kube.list(resource, scope, signal).catch(ignoreNotFound);
        if (served?.length) throw new StaleError("claimed meanwhile");
      }
    }
  }
}

async function confirmOwner(
  { kube, signal }: ReconcileContext,
  parent: RouteResource,
  shard: string | undefined,
): Promise<void> {
  const { name, uid, generation } = parent.metadata;
  const live = await kube.get<KubeObject>(routeResourceOf(parent.kind), namespaceOf(parent), name, {
    signal,
  });
  const same = live && live.metadata.uid === uid && live.metadata.generation === generation;
  if (!same || ownerOf(live) !== shard) throw new StaleError("changed or claimed meanwhile");
}
