/** The `BackendReady` condition. It is present only while a request would not be served, or may not be. */
import type { Problem } from "../../../shared/api/meta.ts";
import type { RouteObject } from "../../../shared/api/route-object.ts";
import { annotationOfPause, PAUSED_SCALE_OUT_ANNOTATION } from "../../../shared/api/scaling.ts";
import type { DesiredCondition } from "../../../shared/kube/conditions.ts";
import type { Scale } from "../../../shared/kube/scale.ts";
import type { AppSettings } from "../../../shared/model/app.ts";
import type { BackendReason } from "../../../shared/model/backend-ready.ts";
import type { ObservedApp } from "./observed-app.ts";
import { findMissingTargetPort, findSelectorMismatch } from "./service-checks.ts";
import type { StartProblem } from "./start-monitor.ts";

export interface BackendHealth {
  readonly scale: Scale | undefined;
  /** Why the workload cannot be read or written. */
  readonly problem: Problem | undefined;
  readonly start: StartProblem | undefined;
}

/** `reported` is the condition that the route object has now. */
export function describeBackend(
  app: ObservedApp,
  route: RouteObject,
  { scale, problem, start }: BackendHealth,
  reported: Problem | undefined,
): DesiredCondition | undefined {
  const asleep = scale?.replicas === 0;
  const pausedBy = asleep && app.settings ? pauseAnnotationOf(app.settings) : undefined;
  // The most specific cause comes first.
  const causes: [BackendReason, string | undefined][] = [
    [
      "PausedAtZero",
      pausedBy &&
        `scaling is paused with no replica, so no request can wake the app; remove the annotation ${pausedBy}`,
    ],
    ["CannotWake", asleep ? problem?.message : undefined],
    ["SelectorMismatch", findSelectorMismatch(app, route, scale?.selector)],
    ["TargetPortNotFound", findMissingTargetPort(app, route, reported)],
  ];
  if (start) causes.push([start, describeStart(app, start)]);
  const [reason, message] = causes.find(([, text]) => text) ?? [];
  return reason && message
    ? { status: reason === "SlowStart" ? "Unknown" : "False", reason, message }
    : undefined;
}

/** The annotation that keeps the count from rising, if there is one. */
export function pauseAnnotationOf({ pause, pausedScaleOut }: AppSettings): string | undefined {
  if (pause) return annotationOfPause(pause);
  return pausedScaleOut ? PAUSED_SCALE_OUT_ANNOTATION : undefined;
}

export function describeStart({ workload }: Pick<ObservedApp, "workload">, start: StartProblem): string {
  const name = workload ? `${workload.kind} ${workload.name}` : "the app";
  const remedy =
    "look at its Events and its pods' for a quota, a bad image or a failing probe, and at the Service's selector";
  switch (start) {
    case "SlowStart":
      return `${name} has had no ready pod for a while; unless it is slow to start, ${remedy}`;
    case "NeverReady":
      return `${name} has replicas but no ready pod; ${remedy}`;
    case "StartFailed":
      return `the last start of ${name} ended without a ready pod; send a request to start it again, and ${remedy}`;
    case "Unreachable":
      return `${name} has a ready pod, but requests cannot connect to it; check that it listens on the Service's targetPort, and that NetworkPolicies admit the shard's interceptors`;
  }
}
