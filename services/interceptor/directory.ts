import { splitKey } from "../../shared/api/meta.ts";
import { CONFIG_MAPS, SERVICES } from "../../shared/api/resources.ts";
import {
  type EndpointSlice,
  type Service,
  serviceOfSlice,
  slicesByService,
  sourcesIn,
  watchEndpointSlices,
  watchServices,
} from "../../shared/kube/backends.ts";
import type { Index, Store } from "../../shared/kube/store.ts";
import { Informer, type InformerContext } from "../../shared/kube/informer.ts";
import { type ConfigMap, RESPONSE_BODY_LABEL } from "./proxy/static-response.ts";
import type { ServiceDirectory } from "./control/backends.ts";

export interface Stores {
  readonly services: Store<Service>;
  readonly slices: Store<EndpointSlice>;
  readonly configMaps: Store<ConfigMap>;
}

export function watchReferred(
  context: InformerContext,
  namespaces: readonly string[] | undefined,
): { services: Informer<Service>; slices: Informer<EndpointSlice>; configMaps: Informer<ConfigMap> } {
  return {
    services: watchServices(context, namespaces),
    slices: watchEndpointSlices(context, namespaces),
    configMaps: new Informer<ConfigMap>(
      context,
      sourcesIn(namespaces, CONFIG_MAPS, `${RESPONSE_BODY_LABEL}=true`),
    ),
  };
}

/** The objects that route objects refer to, as the request path looks them up. */
export class Directory implements ServiceDirectory {
  readonly slices: Index<EndpointSlice>;
  readonly #stores: Stores;

  constructor(stores: Stores) {
    this.#stores = stores;
    this.slices = slicesByService(stores.slices);
  }

  service(qualified: string): Service | undefined {
    const [namespace = "", name = ""] = qualified.split("/");
    return this.#stores.services.find(SERVICES, namespace, name);
  }

  findConfigMap(namespace: string, name: string): ConfigMap | undefined {
    return this.#stores.configMaps.find(CONFIG_MAPS, namespace, name);
  }

  /** Calls back with `namespace/name` when that Service or one of its slices changes. */
  onServiceChange(listener: (service: string) => void): void {
    this.#stores.services.onChange((_now, _before, key) => {
      const { namespace, name } = splitKey(key);
      listener(`${namespace}/${name}`);
    });
    this.#stores.slices.onChange((now, before) => {
      const services = [now, before].flatMap((slice) => (slice ? serviceOfSlice(slice) : []));
      for (const service of new Set(services)) listener(service);
    });
  }
}
