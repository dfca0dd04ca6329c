import type { KubeObject } from "../api/meta.ts";

/** Interceptors read only the ConfigMaps that have this label. */
export const RESPONSE_BODY_LABEL = "http.keda.sh/response-body";

export interface ConfigMap extends KubeObject {
  data?: Record<string, string>;
  /** The values are in base64. */
  binaryData?: Record<string, string>;
}
