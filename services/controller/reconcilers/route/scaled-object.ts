/** The ScaledObject through which KEDA scales a route object's workload. It has the shape that the add-on gives it. */
import type { Problem } from "../../../../shared/api/meta.ts";
import {
  APPLIED_ANNOTATION,
  componentName,
  OWNER_LABEL,
  PARENT_LABEL,
  SCALER_PORT,
} from "../../../../shared/api/names.ts";
import { SCALED_OBJECTS } from "../../../../shared/api/resources.ts";
import type { RouteObject } from "../../../../shared/api/route-object.ts";
import {
  FORCE_ACTIVATION_ANNOTATION,
  PAUSED_ANNOTATION,
  PAUSED_REPLICAS_ANNOTATION,
  PAUSED_SCALE_IN_ANNOTATION,
  PAUSED_SCALE_OUT_ANNOTATION,
  type Scaling,
} from "../../../../shared/api/scaling.ts";
import { type ScaledObject, TRIGGER_KEYS } from "../../../../shared/kube/autoscalers.ts";
import type { Action, Refusal } from "../reconciler.ts";
import { childMetadata } from "./metadata.ts";
import type { ObservedRoute } from "./observed.ts";

export interface ScaledObjectPlan {
  readonly actions: readonly Action[];
  readonly problem?: Problem;
}

const POLLING_SECONDS = 15;
const AUTOSCALERS_UNKNOWN: Problem = {
  reason: "AutoscalersUnknown",
  message:
    "cannot read this namespace's ScaledObjects and HorizontalPodAutoscalers; the Shard's Degraded condition says why",
};

export function planScaledObject(observed: ObservedRoute, refusals: readonly Refusal[]): ScaledObjectPlan {
  const { config, spec, scaledObject: live, precondition } = observed;
  const refusal = refusals.find(({ resource }) => resource === SCALED_OBJECTS);
  if (refusal) return { actions: [], problem: refusal.problem };
  const keda = config.scaling.mode === "keda";
  // A faulty edit leaves the child as it is. A child that is being deleted brings another reconcile when it is gone.
  if (!spec || (keda && spec.route.scaling.problem) || live?.metadata.deletionTimestamp)
    return { actions: [] };
  if (keda && !spec.autoscalersSynced) return { actions: [], problem: AUTOSCALERS_UNKNOWN };

  if (spec.wantsScaledObject) {
    const object = desiredScaledObject(observed, spec.route);
    return { actions: [{ type: "apply", resource: SCALED_OBJECTS, object, live, precondition }] };
  }
  if (!live || spec.route.scaling.optOut !== "orphan") return { actions: deleteScaledObject(observed) };
  const metadata = {
    ownerReferences: live.metadata.ownerReferences?.filter(({ uid }) => uid !== spec.route.uid),
    labels: { [OWNER_LABEL]: null, [PARENT_LABEL]: null },
    annotations: { [APPLIED_ANNOTATION]: null },
  };
  return {
    actions: [{ type: "patch", resource: SCALED_OBJECTS, object: live, patch: { metadata }, precondition }],
  };
}

/** The app stays in use, so KEDA is first told not to restore the count that it found at the start, which is often zero. */
export function deleteScaledObject({ scaledObject: object, precondition }: ObservedRoute): Action[] {
  if (!object) return [];
  const write = { resource: SCALED_OBJECTS, object, precondition };
  const patch = { spec: { advanced: { restoreToOriginalReplicaCount: false } } };
  const restores = object.spec?.advanced?.restoreToOriginalReplicaCount;
  return [...(restores ? [{ type: "patch", ...write, patch } as const] : []), { type: "delete", ...write }];
}

function desiredScaledObject({ config, self, facts }: ObservedRoute, route: RouteObject): ScaledObject {
  const { scaling } = route;
  const service = config.scaler.service.name || componentName(config.shard.name, "scaler");
  const pauses = pauseAnnotations(scaling);
  const excludeFromChildren = [...config.controller.excludeFromChildren, ...Object.keys(pauses)];
  const inheriting = { shard: config.shard, controller: { ...config.controller, excludeFromChildren } };
  return {
    metadata: childMetadata(inheriting, facts.resource, route.name, {
      annotations: Object.fromEntries(
        Object.entries(pauses).flatMap(([name, value]) => (value === false ? [] : [[name, String(value)]])),
      ),
    }),
    spec: {
      scaleTargetRef: scaling.workload,
      pollingInterval: POLLING_SECONDS,
      cooldownPeriod: Math.ceil(scaling.scaledownMs / 1000),
      initialCooldownPeriod: Math.ceil(scaling.initialCooldownMs / 1000),
      minReplicaCount: scaling.min,
      maxReplicaCount: scaling.max,
      advanced: { restoreToOriginalReplicaCount: true },
      triggers: [
        {
          type: "external-push",
          metadata: {
            scalerAddress: `${service}.${self.proxy.namespace}:${SCALER_PORT}`,
            [TRIGGER_KEYS[route.kind]]: route.name,
          },
        },
      ],
    },
  };
}

/** KEDA is strict about how these are spelled, so the child does not inherit them as written. False leaves one out. */
function pauseAnnotations({ pause, ...scaling }: Scaling): Record<string, boolean | number> {
  return {
    [PAUSED_ANNOTATION]: pause !== undefined && pause.replicas === undefined,
    [PAUSED_REPLICAS_ANNOTATION]: pause?.replicas ?? false,
    [PAUSED_SCALE_IN_ANNOTATION]: scaling.pausedScaleIn,
    [PAUSED_SCALE_OUT_ANNOTATION]: scaling.pausedScaleOut,
    [FORCE_ACTIVATION_ANNOTATION]: scaling.forceActivation,
  };
}
