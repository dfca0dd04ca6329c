/** Connects the slots to the API server's caches. */
import { isAnnotated, SLOTS_ANNOTATION, SLOTS_PORT, SYSTEM_NAMESPACE } from "../../../shared/api/names.ts";
import { SHARDS } from "../../../shared/api/resources.ts";
import type { Shard } from "../../../shared/api/shard.ts";
import type { EndpointSlice } from "../../../shared/kube/backends.ts";
import type { Store } from "../../../shared/kube/store.ts";
import { interceptorPods } from "../../../shared/protocol/interceptor-pods.ts";
import { fetchRoster } from "./slots-port.ts";
import type { SlotsCluster } from "./slots.ts";

/** `interceptors` has the slices of the shard's own interceptors. */
export function slotsCluster(
  self: string,
  interceptors: Store<EndpointSlice>,
  shards: Store<Shard>,
): SlotsCluster {
  const find = (name: string): Shard | undefined => shards.find(SHARDS, SYSTEM_NAMESPACE, name);
  return {
    shard: self,
    keepsLimits(name) {
      const shard = find(name);
      return shard !== undefined && isAnnotated(shard, SLOTS_ANNOTATION);
    },
    async rosterOf(name) {
      if (name !== self) {
        const proxy = find(name)?.spec.proxy;
        return proxy ? fetchRoster(`${proxy.service}.${proxy.namespace}.svc`, SLOTS_PORT) : [];
      }
      const pods = interceptorPods(interceptors);
      // This interceptor is one of them, so an empty list only shows that the slices could not be read.
      if (pods.length === 0) throw new Error("the shard's interceptors are not listed yet");
      return pods.map(({ address, ready }) => ({ address, port: SLOTS_PORT, ready }));
    },
  };
}
