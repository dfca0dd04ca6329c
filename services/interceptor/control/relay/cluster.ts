/** Connects relaying to the API server. */
import { componentName } from "../../../../shared/api/names.ts";
import { ENDPOINT_SLICES, ROUTE_RESOURCES } from "../../../../shared/api/resources.ts";
import type { RouteResource } from "../../../../shared/api/route-resource.ts";
import { type EndpointSlice, SERVICE_NAME_LABEL, sourcesIn } from "../../../../shared/kube/backends.ts";
import { Informer, type InformerContext } from "../../../../shared/kube/informer.ts";
import { Store } from "../../../../shared/kube/store.ts";
import type { ShardInformers } from "../../../../shared/ownership/shard-informers.ts";
import { interceptorPods } from "../../../../shared/protocol/interceptor-pods.ts";
import { messageOf } from "../../../../shared/runtime/log.ts";
import type { DepartedMatch } from "./departures.ts";
import { proxyAddress, type RelayCluster } from "./relays.ts";
import { askSiblings } from "./siblings.ts";

/** The longest that copying the departures delays an interceptor's start. */
const COPY_TIMEOUT_MS = 5000;

export function relayCluster(context: InformerContext, { view, peers }: ShardInformers): RelayCluster {
  const { name, selector } = view.identity;
  return {
    shard: name,
    peers: () => peers.all,
    namespaceLabels: (namespace) => view.namespaceLabels(namespace),
    addressOf: proxyAddress,
    watchObjects(namespace, signal) {
      if (selector.namespaces?.includes(namespace) === false) return undefined;
      // Only a label selector hides other shards' objects from the shard's own watches.
      if (!selector.labels) return view.stores.objects;
      const sources = ROUTE_RESOURCES.flatMap((resource) => sourcesIn([namespace], resource));
      return new Informer<RouteResource>({ ...context, signal }, sources);
    },
  };
}

/** Gives the departures that the shard's other interceptors remember. It never fails, as traffic must start anyway. */
export async function departuresOfSiblings(
  { kube, log, signal: stopping, namespace }: InformerContext & { readonly namespace: string },
  shard: string,
): Promise<DepartedMatch[]> {
  const signal = AbortSignal.any([stopping, AbortSignal.timeout(COPY_TIMEOUT_MS)]);
  const labelSelector = `${SERVICE_NAME_LABEL}=${componentName(shard, "interceptor")}`;
  const slices = new Store<EndpointSlice>();
  try {
    for (const slice of await kube.list<EndpointSlice>(ENDPOINT_SLICES, { namespace, labelSelector }, signal))
      slices.set(slice);
  } catch (error) {
    log.warn({ detail: messageOf(error) }, "could not find the other interceptors to copy their departures");
  }
  return askSiblings(interceptorPods(slices), log, signal);
}
