import { RETIRING_ANNOTATION, SHARD_LABEL, TENANT_LABEL } from "../../../shared/api/names.ts";
import { HTTP_ROUTES, REFERENCE_GRANTS, type Resource } from "../../../shared/api/resources.ts";
import type { Peer } from "../../../shared/model/peer.ts";
import type { Child } from "./compare.ts";

/** What records that a shard has objects in a namespace: a ReferenceGrant for its proxy alone, or an empty Lease. */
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
