/** The parts of the Gateway API's HTTPRoute that Shardgate writes or reads. */
import type { Condition, KubeObject } from "./meta.ts";

export interface ParentRef {
  name: string;
  namespace?: string | undefined;
  sectionName?: string | undefined;
  port?: number | undefined;
  group?: string | undefined;
  kind?: string | undefined;
}

export interface HttpRouteTimeouts {
  request?: string | undefined;
  backendRequest?: string | undefined;
}

export interface BackendRef {
  group: string;
  kind: string;
  namespace: string;
  name: string;
  port: number;
  weight?: number;
}

export interface HttpRouteMatch {
  path?: { type: string; value: string };
  headers?: { type: string; name: string; value: string }[];
}

export interface HttpRouteRule {
  matches?: HttpRouteMatch[];
  backendRefs?: BackendRef[];
  filters?: object[];
  timeouts?: HttpRouteTimeouts;
}

export interface HttpRoute extends KubeObject {
  spec: { parentRefs?: ParentRef[]; hostnames?: string[]; rules?: HttpRouteRule[] };
  status?: { parents?: { parentRef: ParentRef; conditions?: Condition[] }[] };
}
