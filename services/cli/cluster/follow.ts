import { pino } from "pino";
import type { KubeObject } from "../../../shared/api/meta.ts";
import type { Resource } from "../../../shared/api/resources.ts";
import type { Scope } from "../../../shared/kube/client.ts";
import { Informer } from "../../../shared/kube/informer.ts";
import type { Cluster } from "./cluster.ts";

/** From now on, a repeated list is answered from a watch, for as long as that watch works. */
export function followLists(cluster: Cluster, signal: AbortSignal): void {
  const context = { kube: cluster.kube, log: pino({ enabled: false }), signal };
  const caches = new Map<string, Informer<KubeObject>>();
  const { list } = cluster;

  cluster.list = async <T extends KubeObject>(resource: Resource, scope?: Scope): Promise<T[]> => {
    const id = JSON.stringify([resource.plural, scope]);
    const cache = caches.get(id);
    if (cache?.isSynced(scope?.namespace) && cache.watches.every(({ problem }) => !problem))
      return cache.values().toArray() as T[];
    const objects = await list<T>(resource, scope);
    if (!caches.has(id)) caches.set(id, new Informer(context, [{ resource, ...scope }]));
    return objects;
  };
}
