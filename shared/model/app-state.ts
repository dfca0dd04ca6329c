/** What an App is doing, and why its replicas change. Both are data; only `describeReason` turns them into text. */
import { APP_STATES } from "../api/environment.ts";
import type { Condition, Problem } from "../api/meta.ts";
import type { Goal } from "../api/schedule.ts";
import type { Target, WorkloadRef } from "../api/scaling.ts";
import { findCondition } from "../kube/conditions.ts";
import type { App } from "./app.ts";
import { type ClientRequest, describeRequest } from "./client-request.ts";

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
export type StayAwake =
  "ForceActivation" | "DirectRoute" | "Release" | "NoRoutes" | "Command" | "Environment";

export type ScaleReason =
  | { readonly type: "Request"; readonly client?: ClientRequest | undefined }
  | { readonly type: "Pause" | "Returned" | Exclude<StayAwake, "Command" | "Environment"> }
  /** Without a goal it is `awake`. `Found` stands for a state whose cause this process has not seen. */
  | { readonly type: "Command" | "Schedule" | "Environment" | "Found"; readonly goal?: Goal }
  | { readonly type: "Restarted"; readonly workload: WorkloadRef }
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
      return {
        reason: "Woken",
        message: `a request arrived${reason.client ? `, ${describeRequest(reason.client)}` : ""}`,
      };
    case "Command":
    case "Schedule":
    case "Environment":
    case "Found": {
      const { type, goal = "awake" } = reason;
      const message = {
        Command: `a command keeps it ${goal}`,
        Schedule: `its schedule keeps it ${goal}`,
        Environment: goal === "awake" ? "its Environment is awake" : "its Environment is going to sleep",
        Found: goal === "awake" ? "it has replicas" : "it has no replicas",
      }[type];
      return { reason: goal === "awake" ? "Woken" : "PutToSleep", message };
    }
    case "Restarted":
      return {
        reason: "Woken",
        message: `${reason.workload.kind} ${reason.workload.name} was given replicas`,
      };
    case "Returned":
      return { reason: "Released", message: "no Environment is left to wake it" };
    case "NoRoutes":
      return { reason: "Woken", message: "it has no route object and no awake window that could wake it" };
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
