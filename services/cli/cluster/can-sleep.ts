import type { ScaledObject } from "../../../shared/kube/autoscalers.ts";
import type { App } from "../../../shared/model/app.ts";

/** Whether anything would scale the App to zero for want of traffic. */
export function canSleep({ writer, workload, settings }: App): boolean {
  if (writer.kind === "foreign") return scalesToZero(writer.scaledObject);
  return workload !== undefined && settings?.min === 0 && !settings.pause;
}

export function scalesToZero({ spec = {} }: ScaledObject): boolean {
  return !spec.minReplicaCount || ("idleReplicaCount" in spec && spec.idleReplicaCount === 0);
}
