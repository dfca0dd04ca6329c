/** Turns a generated HTTPRoute into one that is the user's own. */
import type { BackendRef, HttpRoute, HttpRouteRule } from "../../../shared/api/http-route.ts";
import type { StringMap } from "../../../shared/api/meta.ts";
import { isOurKey, MIRROR_PORT } from "../../../shared/api/names.ts";

export type LocalBackend = Omit<BackendRef, "namespace">;

interface Filter {
  readonly requestMirror?: { readonly backendRef?: Partial<BackendRef> };
}

/**
 * One merge patch that both repoints a route and disowns it. In two steps, the controller would either restore the
 * backends, or lose sight of a route that still needs its proxy.
 */
export function handOverPatch(
  route: HttpRoute,
  backends: readonly LocalBackend[],
): { metadata: object; spec: object } {
  const { labels, annotations, ownerReferences = [] } = route.metadata;
  const otherOwners = ownerReferences.filter(({ controller }) => !controller);
  return {
    metadata: {
      labels: withoutOurs(labels),
      annotations: withoutOurs(annotations),
      ownerReferences: otherOwners.length > 0 ? otherOwners : null,
    },
    spec: { rules: route.spec.rules?.map((rule) => directRule(rule, backends)) },
  };
}

/** Whether each gateway that has ever answered for the route has answered for its present spec. */
export function isAcknowledged({ metadata, spec, status }: HttpRoute): boolean {
  return (status?.parents ?? [])
    .filter(({ parentRef }) => spec.parentRefs?.some(({ name }) => name === parentRef.name))
    .flatMap(({ conditions = [] }) => conditions.filter(({ type }) => type === "Accepted"))
    .every(({ observedGeneration = Infinity }) => observedGeneration >= (metadata.generation ?? 0));
}

function directRule(rule: HttpRouteRule, backendRefs: readonly LocalBackend[]): object {
  const filters = rule.filters?.filter((filter: Filter) => !mirrorsToProxy(filter));
  return { ...rule, backendRefs, filters: filters?.length ? filters : undefined };
}

function mirrorsToProxy({ requestMirror }: Filter): boolean {
  const { namespace, port } = requestMirror?.backendRef ?? {};
  return namespace !== undefined && port === MIRROR_PORT;
}

function withoutOurs(map: StringMap = {}): Record<string, null> {
  const ours = Object.keys(map).filter(isOurKey);
  return Object.fromEntries(ours.map((key) => [key, null]));
}
