/** Connects relaying to the API server. */
import { ROUTE_RESOURCES } from "../../../../shared/api/resources.ts";
import type { RouteResource } from "../../../../shared/api/route-resource.ts";
import { sourcesIn } from "../../../../shared/kube/backends.ts";
import { Informer, type InformerContext } from "../../../../shared/kube/informer.ts";
import type { ShardInformers } from "../../../../shared/ownership/shard-informers.ts";
import { proxyAddress, type RelayCluster } from "./relays.ts";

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
