/**
 * A namespace grant says that a shard has objects in a tenant's namespace. With a gateway it is the ReferenceGrant that lets
 * HTTPRoutes of that namespace reach the shard's proxy Service. Without one it is an empty Lease.
 */
import type { KubeObject } from "../../../../shared/api/meta.ts";
import { RETIRING_ANNOTATION, SHARD_LABEL, TENANT_LABEL } from "../../../../shared/api/names.ts";
import { HTTP_ROUTES, REFERENCE_GRANTS, type Resource } from "../../../../shared/api/resources.ts";
import type { Peer } from "../../../../shared/model/peer.ts";
import { patchFor, type Child } from "../../compare.ts";
import type { Action, Plan } from "../reconciler.ts";

export interface ObservedGrant {
  readonly resource: Resource;
  readonly self: Peer;
  /** The tenant's namespace. The grant itself is in the shard's. */
  readonly namespace: string;
  /** The objects that are labelled as this namespace's grant. */
  readonly cached: readonly KubeObject[];
  /** Whether an HTTPRoute of the namespace sends traffic to this shard. */
  readonly inUse: boolean;
}

export interface ObservedNamespace {
  readonly grant: ObservedGrant;
  /** Whether the shard has a route object or an Environment of the namespace, or is about to claim one. */
  readonly hasObjects: boolean;
  /** False for a namespace that has left the shard's list, in which the shard has no Role any more. */
  readonly readable: boolean;
}

export function planNamespace({ grant, hasObjects, readable }: ObservedNamespace): Plan {
  if (hasObjects) return { actions: ensureGrant(grant) };
  return { actions: grant.inUse ? [] : deleteGrant(grant, readable) };
}

/** Empty if the cache has the grant as it should be. A namespace's first objects often come together, and share the write. */
export function ensureGrant(grant: ObservedGrant | undefined): Action[] {
  if (!grant) return [];
  const { resource, self, namespace, cached } = grant;
  const object = desiredNamespaceGrant(resource, self, namespace);
  const live = cached.find(({ metadata }) => metadata.name === object.metadata.name);
  return live && !patchFor(live, object) ? [] : [{ type: "apply", resource, object, live, shared: true }];
}

/** Checks the grant with the API server before a namespace's first route, because it may be in the middle of `deleteGrant`. */
export function confirmGrant({ resource, self, namespace, inUse }: ObservedGrant): Action[] {
  return inUse ? [] : [{ type: "apply", resource, object: desiredNamespaceGrant(resource, self, namespace) }];
}

/**
 * Another reconcile may be claiming an object of the namespace right now. This one annotates the grant and then looks for
 * claims, while that one claims and then looks at the grant. So at least one of them sees the other. If that one removes the
 * annotation, the resourceVersion changes and the deletion fails.
 */
function deleteGrant({ resource, self, namespace, cached }: ObservedGrant, readable: boolean): Action[] {
  const precondition = readable ? ({ type: "ServesNothingIn", namespace } as const) : undefined;
  return cached.flatMap((object): Action[] => {
    const write = { resource, object, precondition };
    const patch = patchFor(object, desiredNamespaceGrant(resource, self, namespace, { retiring: true }));
    return [...(patch ? [{ type: "patch", ...write, patch } as const] : []), { type: "delete", ...write }];
  });
}

export function desiredNamespaceGrant(
  resource: Resource,
  { name, proxy }: Peer,
  tenant: string,
  { retiring = false } = {},
): Child {
  const metadata = {
    // Neither part can hold a dot, so no two pairs give one name.
    name: `shardgate-${name}.${tenant}`,
    namespace: proxy.namespace,
    labels: { [SHARD_LABEL]: name, [TENANT_LABEL]: tenant },
    ...(retiring && { annotations: { [RETIRING_ANNOTATION]: "true" } }),
  };
  if (resource !== REFERENCE_GRANTS) return { metadata };
  return {
    metadata,
    spec: {
      from: [{ group: "gateway.networking.k8s.io", kind: HTTP_ROUTES.kind, namespace: tenant }],
      to: [{ group: "", kind: "Service", name: proxy.service }],
    },
  };
}
