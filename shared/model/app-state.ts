/** What an App is doing, and why its replicas change. Both are data; only `describeReason` turns them into text. */
import { APP_STATES } from "../api/environment.ts";
import type { Condition, Problem } from "../api/meta.ts";
import type { Target } from "../api/scaling.ts";
import { findCondition } from "../kube/conditions.ts";
import type { App } from "./app.ts";

export type AppState = (typeof APP_STATES)[number];

/** The condition of a route object or an Environment whose reason is its App's state, and whose message says why. */
export const AWAKE = "Awake";

/** The state that the scaler last reported. Undefined for an object that no scaler has looked at. */
export function reportedState(object: {
  status?: { conditions?: Condition[] | undefined };
}): AppState | undefined {
  const reason = findCondition(object.status?.conditions, AWAKE)?.reason;
  return APP_STATES.find((state) => state === reason);
}

/** What the EndpointSlices of an App's Services show, without terminating pods. Undefined if there are no slices. */
export type Pods = "none" | "unready" | "ready" | undefined;

/** Why an App must have a replica, whatever its traffic. */
export type StayAwake = "ForceActivation" | "DirectRoute" | "Release";

export type ScaleReason =
  | { readonly type: "Request" | "Pause" | StayAwake }
  | { readonly type: "RecentRequest"; readonly agoMs: number }
  | { readonly type: "StartTimeout" }
  | { readonly type: "Minimum" | "Maximum"; readonly bound: number }
  | { readonly type: "Idle"; readonly periodMs: number }
  | {
      readonly type: "HighLoad" | "LowLoad";
      readonly target: Target;
      readonly window: "stable" | "panic";
      readonly load: number;
    };

export function appState({ settings }: Pick<App, "settings">, replicas: number, pods: Pods): AppState {
  return settings?.pause ? "Paused" : workloadState(replicas, pods);
}

/** A workload whose pods cannot be seen is taken to have reached its count. */
export function workloadState(replicas: number, pods: Pods): Exclude<AppState, "Paused"> {
  if (replicas === 0) return hasPods(pods) ? "Sleeping" : "Asleep";
  return pods === "none" || pods === "unready" ? "Waking" : "Awake";
}

export function hasPods(pods: Pods): boolean {
  return pods === "ready" || pods === "unready";
}

/** Renders a reason as an Event's reason and message. */
export function describeReason(reason: ScaleReason): Problem {
  switch (reason.type) {
    case "Request":
      return { reason: "Woken", message: "a request arrived" };
    case "RecentRequest":
      return {
        reason: "Woken",
        message: `it is within its idle period, as its last request ended ${Math.round(reason.agoMs / 1000)} s ago`,
      };
    case "ForceActivation":
      return { reason: "Woken", message: "its activation is forced" };
    case "DirectRoute":
      return { reason: "Woken", message: "it may get requests that cannot wake it" };
    case "StartTimeout":
      return { reason: "Idle", message: "no pod became ready in time, and no request is waiting" };
    case "Pause":
      return { reason: "Paused", message: "scaling is paused at that count" };
    case "Release":
      return { reason: "Released", message: "no route object is left to wake it" };
    case "Minimum":
      return { reason: "ScaledUp", message: `the minimum is ${reason.bound}` };
    case "Maximum":
      return { reason: "ScaledDown", message: `the maximum is ${reason.bound}` };
    case "Idle":
      return { reason: "Idle", message: `no request for ${reason.periodMs / 1000} s` };
    case "HighLoad":
    case "LowLoad": {
      const { type, target, window, load } = reason;
      const message = `${target.metric} is ${load.toFixed(1)} over the ${window} window, with a target of ${target.value} per replica`;
      return { reason: type === "HighLoad" ? "ScaledUp" : "ScaledDown", message };
    }
  }
}
