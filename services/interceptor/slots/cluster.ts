/** Connects the slots to the API server's caches and to the slots port. */
import { isAnnotated, SLOTS_ANNOTATION, SLOTS_PORT, SYSTEM_NAMESPACE } from "../../../shared/api/names.ts";
import { SHARDS } from "../../../shared/api/resources.ts";
import type { Shard } from "../../../shared/api/shard.ts";
import type { EndpointSlice } from "../../../shared/kube/backends.ts";
import type { Store } from "../../../shared/kube/store.ts";
import { getFromAdmin } from "../../../shared/protocol/admin-client.ts";
import { interceptorPods } from "../../../shared/protocol/interceptor-pods.ts";
import type { AdminRoutes } from "../../../shared/runtime/admin-server.ts";
import { roster, type Roster, ROSTER_PATH, SLOTS_PATH } from "./slot-stream.ts";
import type { Slots, SlotsCluster } from "./slots.ts";

const ROSTER_TIMEOUT_MS = 2000;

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

async function fetchRoster(address: string, port: number): Promise<Roster> {
  const options = { path: ROSTER_PATH, agent: false, signal: AbortSignal.timeout(ROSTER_TIMEOUT_MS) };
  const { body } = await getFromAdmin({ address, adminPort: port, ready: true, terminating: false }, options);
  return roster.parse(body);
}

export function slotRoutes(slots: Slots, cluster: SlotsCluster): AdminRoutes {
  return {
    [SLOTS_PATH]: ({ url = "" }, response) => {
      const query = new URLSearchParams(url.split("?")[1]);
      slots.serve(query.get("shard") ?? "", query.get("id") ?? "", response);
    },
    [ROSTER_PATH]: async (_request, response) => {
      const body = JSON.stringify(await cluster.rosterOf(cluster.shard));
      response.writeHead(200, { "content-type": "application/json" }).end(body);
    },
  };
}
