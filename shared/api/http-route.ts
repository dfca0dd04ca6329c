/** The parts of the Gateway API's HTTPRoute that Shardgate writes or reads. */
import type { Condition, KubeObject, Problem } from "./meta.ts";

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

/** Only a condition about the route's present generation counts. A gateway that has not answered yet is no refusal. */
export function refusalOf({ metadata, status }: HttpRoute): Problem | undefined {
  for (const { parentRef, conditions = [] } of status?.parents ?? []) {
    const refusal = conditions.find(
      ({ type, status: value, observedGeneration }) =>
        ["Accepted", "ResolvedRefs"].includes(type) &&
        value === "False" &&
        observedGeneration === metadata.generation,
    );
    if (!refusal) continue;
    const { reason, message } = refusal;
    return {
      reason,
      message: `Gateway ${parentRef.name} refuses HTTPRoute ${metadata.name} (${message || reason})`,
    };
  }
  return undefined;
}
