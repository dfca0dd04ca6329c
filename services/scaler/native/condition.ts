/** The `Scaling` condition. It is absent while the scaler simply scales, so that a healthy object costs no write. */
import type { Problem } from "../../../shared/api/meta.ts";
import {
  PAUSED_ANNOTATION,
  PAUSED_REPLICAS_ANNOTATION,
  SCALE_TARGET_ANNOTATION,
} from "../../../shared/api/scaling.ts";
import { findCondition, type DesiredCondition } from "../../../shared/kube/conditions.ts";
import type { ServedRoute } from "../../../shared/model/served-route.ts";
import type { Situation } from "../situation.ts";

export const SCALING = "Scaling";
export const CONTESTED = "ReplicasContested";
export const NEVER_READY = "NeverReady";

export interface Troubles {
  /** Why the workload cannot be read or written. */
  readonly problem: Problem | undefined;
  readonly contested: boolean;
  readonly neverReady: boolean;
}

/** Something is wrong, and deserves an Event too. Messages hold no figure that changes with time. */
export function troubleOf(
  { resource }: ServedRoute,
  { workload, duty }: Situation,
  troubles: Troubles,
): DesiredCondition | undefined {
  const subject = `${workload?.kind} ${workload?.name}`;
  // The controller looks at the workload too, and `Ready` has said it already.
  const ready = findCondition(resource.status?.conditions, "Ready")?.status === "True";
  if (troubles.problem && duty && ready) return { status: "False", ...troubles.problem };
  if (troubles.contested) {
    const message = `someone keeps resetting the replicas of ${subject}, so it is only woken; remove "replicas" from the manifest that is applied to it, or keep its route objects in one shard`;
    return { status: "False", reason: CONTESTED, message };
  }
  if (troubles.neverReady) {
    const message = `${subject} has replicas but no ready pod; look at its Events and its pods' for a quota, a bad image or a failing probe, and at the Service's selector`;
    return { status: "False", reason: NEVER_READY, message };
  }
  return undefined;
}

/** Nothing is wrong with the workload, but this object's settings are not what scales it. */
export function remarkOn(
  { route }: ServedRoute,
  { workload, writer }: Situation,
  countsElsewhere: boolean,
): DesiredCondition | undefined {
  if (writer.kind === "foreign") {
    const message = `ScaledObject ${writer.scaledObject.metadata.name} scales the workload, so this shard only serves KEDA its metrics`;
    return { status: "True", reason: "ScaledByScaledObject", message };
  }
  if (route.scaling.optOut || route.scaling.problem || writer.kind === "nobody") return undefined;
  if (!workload) {
    const field =
      route.kind === "InterceptorRoute"
        ? `the annotation ${SCALE_TARGET_ANNOTATION}`
        : "spec.scaleTargetRef.name";
    const message = `nothing scales this app; name its workload in ${field}, or write a ScaledObject with a trigger for this object`;
    return countsElsewhere ? undefined : { status: "False", reason: "NoWorkload", message };
  }
  if (writer.route.key !== route.key) {
    const message = `${writer.route.kind} ${writer.route.name} is older and names the same workload, so its settings apply, to the traffic of both`;
    return { status: "True", reason: "SharedWorkload", message };
  }
  if (route.scaling.pause) {
    const annotation =
      route.scaling.pause.replicas === undefined ? PAUSED_ANNOTATION : PAUSED_REPLICAS_ANNOTATION;
    return {
      status: "False",
      reason: "Paused",
      message: `scaling is paused; remove the annotation ${annotation} to resume`,
    };
  }
  if (writer.kind === "hpa") {
    const message = `HorizontalPodAutoscaler ${writer.hpa.metadata.name} sets the count, so this shard only moves it between zero and that one's minimum`;
    return { status: "True", reason: "ScaledByHPA", message };
  }
  return undefined;
}

/** What a member's condition says now, if it gives this reason. */
export function reportedReason({ members }: Situation, reason: string): Problem | undefined {
  const conditions = members.map(({ resource }) => findCondition(resource.status?.conditions, SCALING));
  const found = conditions.find((condition) => condition?.reason === reason);
  return found && { reason, message: found.message };
}
