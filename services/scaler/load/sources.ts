import { controllerOf, makeKey, type OwnerReference } from "../../../shared/api/meta.ts";
import { ROUTE_RESOURCES } from "../../../shared/api/resources.ts";
import { type EndpointSlice, watchEndpointSlices } from "../../../shared/kube/backends.ts";
import type { Informer } from "../../../shared/kube/informer.ts";
import type { ServiceContext } from "../../../shared/service/run-service.ts";
import { interceptorPods, watchInterceptors } from "../../../shared/protocol/interceptor-pods.ts";
import type { ShardView } from "../../../shared/ownership/shard-view.ts";
import { type FindRoute, pollAddOn } from "./add-on.ts";
import type { LoadSource } from "./dialer.ts";
import { readLoadStream } from "./stream.ts";

/** The pods whose counts are believed: the shard's interceptors and, during a migration, the add-on's. */
export class LoadSources {
  readonly #own: Informer<EndpointSlice>;
  readonly #addOn: Informer<EndpointSlice>;
  readonly #find: FindRoute;

  constructor(context: ServiceContext, view: ShardView) {
    const { addOnInterceptors } = context.config.scaling;
    this.#own = watchInterceptors(context);
    this.#addOn = watchEndpointSlices(
      context,
      addOnInterceptors ? [context.namespace] : [],
      addOnInterceptors,
    );
    this.#find = (namespace, name) =>
      ROUTE_RESOURCES.map(({ kind }) => makeKey(kind, namespace, name)).find((key) => view.served(key));
  }

  async waitForCacheSync(): Promise<void> {
    await Promise.all([this.#own.waitForCacheSync(), this.#addOn.waitForCacheSync()]);
  }

  /** Calls the listener now and after each change. */
  subscribe(listener: (sources: LoadSource[]) => void): void {
    const poll: LoadSource["read"] = (pod, signal) => pollAddOn(pod, this.#find, signal);
    const tell = (): void =>
      listener([
        ...interceptorPods(this.#addOn).map((pod) => ({ pod, read: poll })),
        ...interceptorPods(this.#own).map((pod) => ({ pod, read: readLoadStream })),
      ]);
    this.#own.onChange(tell);
    this.#addOn.onChange(tell);
    tell();
  }

  /** The interceptors' Service. It belongs to the Helm release, so whatever it owns goes with the release. */
  service(): OwnerReference | undefined {
    const [slice] = this.#own.values();
    const owner = slice && controllerOf(slice);
    return owner && { apiVersion: owner.apiVersion, kind: owner.kind, name: owner.name, uid: owner.uid };
  }
}
