import type { EndpointSlice, Service } from "../../../shared/kube/backends.ts";
import type { ConfigMap } from "../../../shared/kube/config-maps.ts";
import type { Store } from "../../../shared/kube/store.ts";

/** The objects that route objects refer to. */
export interface Stores {
  readonly services: Store<Service>;
  readonly slices: Store<EndpointSlice>;
  readonly configMaps: Store<ConfigMap>;
}
