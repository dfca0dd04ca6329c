import {
  controlledBy,
  type KubeObject,
  type ObjectMeta,
  type StringMap,
} from "../../../../shared/api/meta.ts";
import { isOurKey, OWNER_LABEL, PARENT_LABEL } from "../../../../shared/api/names.ts";
import { routeResourceOf } from "../../../../shared/api/resources.ts";
import type { Config } from "../../../../shared/config/schema.ts";
import type { Action, HandoverStage } from "../reconciler.ts";

/** Keys by which tools track or prune objects. On a child they would make the tool take it for its own, and delete it. */
const TRACKING_KEYS = [
  "app.kubernetes.io/instance",
  "app.kubernetes.io/managed-by",
  "applyset.kubernetes.io/*",
  "argocd.argoproj.io/*",
  "config.k8s.io/*",
  "config.kubernetes.io/*",
  "configmanagement.gke.io/*",
  "configsync.gke.io/*",
  "helm.sh/*",
  "helm.toolkit.fluxcd.io/*",
  "kapp.k14s.io/*",
  "kubectl.kubernetes.io/*",
  "kustomize.toolkit.fluxcd.io/*",
  "meta.helm.sh/*",
  "objectset.rio.cattle.io/*",
  "pulumi.com/*",
  "tanka.dev/*",
];

/** Changes the route object's own metadata. Null removes a label or an annotation. */
export function patchMetadata(object: KubeObject, metadata: object, handover?: HandoverStage): Action {
  return { type: "patch", resource: routeResourceOf(object.kind), object, patch: { metadata }, handover };
}

/** A child gets its parent's labels and annotations, then those in `extra`, and then the marks of its shard and parent. */
export function childMetadata(
  config: Pick<Config, "shard" | "controller">,
  parent: KubeObject,
  name: string,
  extra: { labels?: StringMap; annotations?: StringMap } = {},
): ObjectMeta {
  const { namespace, uid = "", labels, annotations } = parent.metadata;
  const excluded = [...TRACKING_KEYS, ...config.controller.excludeFromChildren];
  return {
    name,
    namespace,
    labels: {
      ...inherited(labels, excluded),
      ...extra.labels,
      [OWNER_LABEL]: config.shard.name,
      [PARENT_LABEL]: uid,
    },
    annotations: { ...inherited(annotations, excluded), ...extra.annotations },
    ownerReferences: [controlledBy(parent)],
  };
}

function inherited(from: StringMap = {}, excluded: readonly string[]): StringMap {
  const isExcluded = (key: string): boolean =>
    isOurKey(key) ||
    excluded.some((pattern) =>
      pattern.endsWith("*") ? key.startsWith(pattern.slice(0, -1)) : key === pattern,
    );
  return Object.fromEntries(Object.entries(from).filter(([key]) => !isExcluded(key)));
}
