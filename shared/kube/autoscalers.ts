/** The other things that can scale a workload: HorizontalPodAutoscalers and KEDA's ScaledObjects. */
import { type KubeObject, makeKey, namespaceOf } from "../api/meta.ts";
import type { RouteKind } from "../api/route-object.ts";
import type { WorkloadRef } from "../api/scaling.ts";
import type { Index, Store } from "./store.ts";

type ScaleTargetRef = Partial<WorkloadRef>;

export interface Hpa extends KubeObject {
  spec?: { scaleTargetRef?: ScaleTargetRef; minReplicas?: number };
  status?: { currentReplicas?: number };
}

export interface ScaledObject extends KubeObject {
  spec?: {
    scaleTargetRef?: ScaleTargetRef;
    pollingInterval?: number;
    cooldownPeriod?: number;
    initialCooldownPeriod?: number;
    minReplicaCount?: number;
    maxReplicaCount?: number;
    advanced?: { restoreToOriginalReplicaCount?: boolean; scalingModifiers?: { formula?: string } };
    triggers?: { type?: string; metricType?: string; metadata?: Record<string, string> }[];
  };
  status?: { lastActiveTime?: string };
}

/** The key in a trigger's metadata that names a route object of each kind. */
export const TRIGGER_KEYS: Readonly<Record<RouteKind, string>> = {
  InterceptorRoute: "interceptorRoute",
  HTTPScaledObject: "httpScaledObject",
};

/** Identifies a workload however it is spelled: the API version and the kind's letter case make no difference. */
export function workloadKey(namespace: string, { apiVersion, kind, name }: ScaleTargetRef = {}): string {
  const group = (apiVersion || "apps/v1").replace(/\/?[^/]*$/, "");
  return `${(kind || "Deployment").toLowerCase()}.${group}/${namespace}/${name}`;
}

export function scaledWorkloadKey(autoscaler: Hpa | ScaledObject): string {
  return workloadKey(namespaceOf(autoscaler), autoscaler.spec?.scaleTargetRef);
}

/** The key of the autoscaler's workload and, for a ScaledObject, the keys of the route objects that its triggers name. */
export function scaledKeys(autoscaler: Hpa | ScaledObject): string[] {
  const named = ((autoscaler as ScaledObject).spec?.triggers ?? []).flatMap(({ metadata = {} }) =>
    Object.entries(TRIGGER_KEYS).flatMap(([kind, field]) => {
      const name = metadata[field]?.trim();
      return name ? [makeKey(kind, namespaceOf(autoscaler), name)] : [];
    }),
  );
  return [scaledWorkloadKey(autoscaler), ...named];
}

/** The cached HPAs and ScaledObjects, indexed by what they scale. */
export class Autoscalers {
  readonly hpas: Store<Hpa>;
  readonly scaledObjects: Store<ScaledObject>;
  readonly #hpasOf: Index<Hpa>;
  readonly #scaledObjectsOf: Index<ScaledObject>;

  constructor(hpas: Store<Hpa>, scaledObjects: Store<ScaledObject>) {
    this.hpas = hpas;
    this.scaledObjects = scaledObjects;
    this.#hpasOf = this.hpas.index(scaledKeys);
    this.#scaledObjectsOf = this.scaledObjects.index(scaledKeys);
  }

  /**
   * Calls the listener with the new and the old version of an autoscaler that has changed. Changes of status are left
   * out, because KEDA and the HPA controller make them all the time.
   */
  onChange(listener: (autoscaler: Hpa | ScaledObject) => void): void {
    for (const store of [this.hpas, this.scaledObjects]) {
      store.onChange((now, before) => {
        if (now && before && withoutStatus(now) === withoutStatus(before)) return;
        for (const autoscaler of [now, before]) if (autoscaler) listener(autoscaler);
      });
    }
  }

  /** The autoscalers that scale the workload with this key, or that have a trigger for the route object with it. */
  of(key: string): { hpas: Hpa[]; scaledObjects: ScaledObject[] } {
    return { hpas: this.#hpasOf(key), scaledObjects: this.#scaledObjectsOf(key) };
  }

  isSynced(namespace: string): boolean {
    return this.hpas.isSynced(namespace) && this.scaledObjects.isSynced(namespace);
  }
}

export function slimScaledObject(object: ScaledObject): ScaledObject {
  return { ...object, status: { lastActiveTime: object.status?.lastActiveTime } };
}

export function slimHpa({ kind, metadata, spec, status }: Hpa): Hpa {
  const { name, namespace, resourceVersion, ownerReferences, deletionTimestamp } = metadata;
  return {
    kind,
    metadata: { name, namespace, resourceVersion, ownerReferences, deletionTimestamp },
    spec: { scaleTargetRef: spec?.scaleTargetRef, minReplicas: spec?.minReplicas },
    status: { currentReplicas: status?.currentReplicas },
  };
}

function withoutStatus({ metadata, spec }: Hpa | ScaledObject): string {
  return JSON.stringify([{ ...metadata, resourceVersion: undefined }, spec]);
}
