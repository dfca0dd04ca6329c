/** Plain objects for tests of pure logic. */
import type { ObjectMeta } from "../../shared/api/meta.ts";
import { OWNER_LABEL, servesLabel } from "../../shared/api/names.ts";
import type { HttpScaledObject } from "../../shared/api/route-resource.ts";
import type { SelectorSpec } from "../../shared/api/shard.ts";
import type { Peer } from "../../shared/model/peer.ts";
import { parseSelector } from "../../shared/api/shard.ts";

export function peer(name: string, fields: Partial<Peer> = {}, selector: SelectorSpec = { all: true }): Peer {
  const proxy = { namespace: `shard-${name}`, service: `shardgate-${name}-proxy` };
  const defaults = { priority: 0, pool: "", createdAt: 0, ready: true, draining: false, alive: true };
  return { name, selector: parseSelector(selector), proxy, ...defaults, ...fields };
}

export function routeResource(
  name: string,
  metadata: Partial<ObjectMeta> = {},
  spec: object = {},
): HttpScaledObject {
  return {
    apiVersion: "http.keda.sh/v1alpha1",
    kind: "HTTPScaledObject",
    metadata: { name, namespace: "store", uid: `uid-${name}`, generation: 1, ...metadata },
    spec: { hosts: [`${name}.example.com`], scaleTargetRef: { name, service: name, port: 8080 }, ...spec },
  };
}

export function ownedBy(shard: string): Record<string, string> {
  return { [OWNER_LABEL]: shard, [servesLabel(shard)]: "true" };
}
