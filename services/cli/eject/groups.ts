import { keyOf, namespaceOf, type Key } from "../../../shared/api/meta.ts";
import { serviceNameOf, type RouteResource } from "../../../shared/api/route-resource.ts";
import { parseScaling } from "../../../shared/api/scaling.ts";
import type { TrafficSplit } from "../../../shared/api/traffic-split.ts";
import { workloadKey } from "../../../shared/kube/autoscalers.ts";
import { memberKeys } from "../../../shared/model/splits.ts";
import type { ObservedNamespace } from "./observe.ts";

/**
 * Gives the chosen route objects in the groups that must leave together, with the others that belong to those groups.
 * An object that stayed behind would put a shared workload to sleep, or would never be woken for its share of a split.
 */
export function groupsOf(chosen: readonly Key[], { objects, splits }: ObservedNamespace): RouteResource[][] {
  const links = new Map(objects.map((object) => [object, linksOf(object, splits)]));
  const linked = Map.groupBy(
    [...links].flatMap(([object, names]) => names.map((name) => ({ object, name }))),
    ({ name }) => name,
  );
  const waiting = new Set(chosen);
  const groups: RouteResource[][] = [];
  for (const first of objects) {
    if (!waiting.has(keyOf(first))) continue;
    const group = new Set([first]);
    // A Set's iteration also visits what is added meanwhile.
    for (const member of group) {
      waiting.delete(keyOf(member));
      for (const name of links.get(member) ?? [])
        for (const { object } of linked.get(name) ?? []) group.add(object);
    }
    groups.push([...group]);
  }
  return groups;
}

/** The keys of a split's backends, without its mirrors. */
export function backendKeys(split: TrafficSplit): Key[] {
  return memberKeys(split).slice(0, split.status?.accepted?.backends.length);
}

/** Names for the Service, the workload and the split that an object may share with others. */
function linksOf(object: RouteResource, splits: readonly TrafficSplit[]): string[] {
  const { workload } = parseScaling(object);
  const service = serviceNameOf(object);
  return [
    ...(service ? [`Service/${service}`] : []),
    ...(workload ? [workloadKey(namespaceOf(object), workload)] : []),
    ...splits.filter((split) => backendKeys(split).includes(keyOf(object))).map(keyOf),
  ];
}
