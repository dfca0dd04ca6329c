import type { KubeObject } from "../../../shared/api/meta.ts";
import { CONFIG_MAPS } from "../../../shared/api/resources.ts";
import {
  type EndpointSlice,
  type Service,
  sourcesIn,
  watchEndpointSlices,
  watchServices,
} from "../../../shared/kube/backends.ts";
import { Informer, type InformerContext } from "../../../shared/kube/informer.ts";
import type { Store } from "../../../shared/kube/store.ts";

export const RESPONSE_BODY_LABEL = "http.keda.sh/response-body";

export interface ConfigMap extends KubeObject {
  data?: Record<string, string>;
  /** The values are in base64. */
  binaryData?: Record<string, string>;
}

/** The objects that route objects refer to. */
export interface Stores {
  readonly services: Store<Service>;
  readonly slices: Store<EndpointSlice>;
  readonly configMaps: Store<ConfigMap>;
}

export function watchReferences(
  context: InformerContext,
  namespaces: readonly string[] | undefined,
): Stores & Record<keyof Stores, Pick<Informer<KubeObject>, "waitForCacheSync" | "watches">> {
  return {
    services: watchServices(context, namespaces),
    slices: watchEndpointSlices(context, namespaces),
    configMaps: new Informer<ConfigMap>(
      context,
      sourcesIn(namespaces, CONFIG_MAPS, `${RESPONSE_BODY_LABEL}=true`),
    ),
  };
}
