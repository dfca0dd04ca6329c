import { keyOf, type KubeObject } from "../../shared/api/meta.ts";
import type { Resource } from "../../shared/api/resources.ts";
import type { KubeApi } from "../../shared/kube/client.ts";
import type { Store } from "../../shared/kube/store.ts";
import { compareVersions } from "../../shared/kube/version.ts";
import { monotonic, pause } from "../../shared/runtime/clock.ts";

export type StoreOf = (resource: Resource) => Pick<Store<KubeObject>, "get"> | undefined;

const POLL_MS = 4;
const PATIENCE_MS = 1000;

/**
 * The API server for one pass: every request ends with the pass's signal, and its writes are remembered. A key's next
 * run often follows at once, and on a cache without those writes it would repeat them, only to be refused.
 */
export function passApi(
  kube: KubeApi,
  storeOf: StoreOf,
  signal: AbortSignal,
): { kube: KubeApi; settled: () => Promise<void> } {
  const pending: (() => boolean)[] = [];
  const expect = (
    resource: Resource,
    object: KubeObject,
    seen: (cached: KubeObject | undefined) => boolean,
  ): void => {
    const store = storeOf(resource);
    if (store) pending.push(() => seen(store.get(keyOf(object))));
  };
  const reaches = (cached: KubeObject, { metadata }: KubeObject): boolean =>
    compareVersions(cached.metadata.resourceVersion, metadata.resourceVersion) >= 0;

  return {
    kube: {
      get: (resource, namespace, name, options) =>
        kube.get(resource, namespace, name, { ...options, signal }),
      list: (resource, scope) => kube.list(resource, scope, signal),
      create: async (resource, object) => {
        const created = await kube.create(resource, object, { signal });
        expect(resource, created, (cached) => cached !== undefined && reaches(cached, created));
        return created;
      },
      patch: async (resource, object, changes, options) => {
        const patched = await kube.patch(resource, object, changes, { ...options, signal });
        // A patch may take the object out of the watch's filter.
        expect(resource, patched, (cached) => cached === undefined || reaches(cached, patched));
        return patched;
      },
      delete: async (resource, object) => {
        await kube.delete(resource, object, { signal });
        expect(
          resource,
          object,
          (cached) => cached?.metadata.resourceVersion !== object.metadata.resourceVersion,
        );
      },
    },
    settled: async () => {
      const deadline = monotonic() + PATIENCE_MS;
      while (!pending.every((seen) => seen()) && monotonic() < deadline && !signal.aborted)
        await pause(POLL_MS, signal);
    },
  };
}
