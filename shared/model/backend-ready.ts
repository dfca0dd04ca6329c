import type { RouteResource } from "../api/route-resource.ts";
import { findCondition } from "../kube/conditions.ts";

/** The condition by which the scaler tells the controller that an app would not answer. `Ready` then repeats it. */
export const BACKEND_READY = "BackendReady";

export const BACKEND_REASONS = [
  "CannotWake",
  "PausedAtZero",
  "SelectorMismatch",
  "TargetPortNotFound",
  "StartFailed",
  "NeverReady",
  "SlowStart",
  "Unreachable",
] as const;

export type BackendReason = (typeof BACKEND_REASONS)[number];

/** Undefined if the scaler reports nothing, or a reason of a later release. */
export function backendReasonOf({ status }: RouteResource): BackendReason | undefined {
  const reported = findCondition(status?.conditions, BACKEND_READY)?.reason;
  return BACKEND_REASONS.find((reason) => reason === reported);
}
