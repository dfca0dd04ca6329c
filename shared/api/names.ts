/** Labels, annotations, names and ports that other shards, other versions and the charts rely on. */
import type { KubeObject } from "./meta.ts";

export const SYSTEM_NAMESPACE = "shardgate-system";

export const OWNER_LABEL = "shardgate.dev/owner";
const SERVES_PREFIX = "serves.shardgate.dev/";
/** On a generated HTTPRoute, once for each shard that it sends traffic to and once for its writer. */
export const ROUTES_PREFIX = "routes.shardgate.dev/";
/** On a child: its parent's uid, so that a new owner can find it. */
export const PARENT_LABEL = "shardgate.dev/parent-uid";
/** On a namespace grant: the shard that keeps it, and the tenant namespace that it stands for. */
export const SHARD_LABEL = "shardgate.dev/shard";
export const TENANT_LABEL = "shardgate.dev/tenant-namespace";

/** Users set these on a route object. */
export const SKIP_ROUTE_ANNOTATION = "shardgate.dev/skip-httproute";
export const PARENT_REFS_ANNOTATION = "shardgate.dev/parent-refs";
export const ALLOW_DIRECT_ROUTES = "shardgate.dev/allow-direct-routes";
export const FRONT_SERVICE_ANNOTATION = "shardgate.dev/front-service";
export const ACTIVITY_ANNOTATION = "shardgate.dev/activity";
/**
 * A route object's owner sets these three on it. They have a prefix of their own, because a shard reports any
 * `shardgate.dev/` annotation that it does not know, and its peers may be of a later release.
 */
export const POOL_KEY_ANNOTATION = "internal.shardgate.dev/pool-key";
export const LAST_VALID_SPEC_ANNOTATION = "internal.shardgate.dev/last-valid-spec";
export const LAST_FRONT_SERVICE_ANNOTATION = "internal.shardgate.dev/last-front-service";
/** On a front slice: the transition time of the `Idle` condition for which it lists the interceptors. */
export const IDLE_SINCE_ANNOTATION = "internal.shardgate.dev/idle-since";
/** Set on a split's member by its owner: `<shard>/<split id>`, once that shard can take the split's traffic. */
export const SPLIT_READY_ANNOTATION = "shardgate.dev/split-ready";
/** Limits that readiness to copies. It stays on a mirror that has become a backend until its interceptors know. */
export const SPLIT_MIRROR_ANNOTATION = "internal.shardgate.dev/split-mirror";
/** On a child: which fields were last written, so that one that is no longer wanted can be removed. */
export const APPLIED_ANNOTATION = "shardgate.dev/applied";
/** On a child: its generation when it was last rewritten to remove fields that someone had added. */
export const REWRITTEN_ANNOTATION = "shardgate.dev/rewritten-at";
/** On an HTTPRoute that carries a split: its id, and `Kind/name=shard` for each member that gets traffic. */
export const SPLIT_ANNOTATION = "shardgate.dev/split";
export const MEMBERS_ANNOTATION = "shardgate.dev/split-members";
/** On a namespace grant, just before its shard deletes it. */
export const RETIRING_ANNOTATION = "shardgate.dev/retiring";

/** The CLI and the hooks set these two on a Shard. Helm renders neither, so a GitOps sync leaves them alone. */
export const DRAIN_ANNOTATION = "shardgate.dev/drain";
export const NEXT_SELECTOR_ANNOTATION = "shardgate.dev/next-selector";
/**
 * On a Shard: the port of its proxy Service on which a gateway speaks HTTP/2. Older shards have no such port.
 * It is an annotation so that a shard can be upgraded before the Shard CRD is.
 */
export const H2C_PORT_ANNOTATION = "shardgate.dev/h2c-port";
/** On a Shard whose release knows Environments. One without it takes each route object by that object's own labels. */
export const ENVIRONMENTS_ANNOTATION = "shardgate.dev/environments";
/** On a Shard whose NetworkPolicy keeps gateways from the mirror port. The interceptors then make its mirrors' copies. */
export const MIRROR_PORT_CLOSED_ANNOTATION = "shardgate.dev/mirror-port-closed";
/** On a Shard whose release keeps limits per pod, and so has the slots port on its proxy Service. */
export const SLOTS_ANNOTATION = "shardgate.dev/slots";
/** On a Shard whose components run in one process, as the interceptor's Deployment and ServiceAccount. */
export const COMPACT_ANNOTATION = "shardgate.dev/compact";
/** On an Environment, so that its workloads are woken before their saved counts are deleted with it. */
export const WAKE_FINALIZER = "shardgate.dev/wake-workloads";

/** The reason of a condition on an object that no shard selects. */
export const UNCLAIMED = "Unclaimed";
/** The reason of a Shard's Degraded condition while its controller cannot use Redis. */
export const REDIS_UNAVAILABLE = "RedisUnavailable";

export const PROXY_PORT = 8080;
export const MIRROR_PORT = 8081;
export const SLOTS_PORT = 8083;
export const TLS_PORT = 8443;
export const ADMIN_PORT = 9090;
export const SCALER_PORT = 9090;
/** Where the scaler's Service leads in a compact shard, whose interceptor has the usual port. */
export const COMPACT_SCALER_PORT = 9092;
/** The interceptors' ports for front Services. They lie below those of NodePorts and of outgoing connections. */
export const FRONT_PORTS = { first: 20_000, last: 29_999 } as const;

export const COMPONENTS = ["controller", "interceptor", "scaler"] as const;
export type Component = (typeof COMPONENTS)[number];

/** The name of a component's Deployment, ServiceAccount, Service and Lease. */
export function componentName(shard: string, component: Component | "proxy"): string {
  return `shardgate-${shard}-${component}`;
}

/** Whether a label or an annotation is one of Shardgate's. */
export function isOurKey(key: string): boolean {
  return /^([^/]+\.)?shardgate\.dev\//.test(key);
}

export function servesLabel(shard: string): string {
  return SERVES_PREFIX + shard;
}

export function ownerOf(object: KubeObject): string | undefined {
  return object.metadata.labels?.[OWNER_LABEL] || undefined;
}

/** The shards whose interceptors serve this object: its owner, and during a handover the one before. */
export function servingShards(object: KubeObject): string[] {
  return Object.keys(object.metadata.labels ?? {})
    .filter((label) => label.startsWith(SERVES_PREFIX))
    .map((label) => label.slice(SERVES_PREFIX.length));
}

export function isAnnotated(object: KubeObject, annotation: string): boolean {
  return object.metadata.annotations?.[annotation]?.trim().toLowerCase() === "true";
}
