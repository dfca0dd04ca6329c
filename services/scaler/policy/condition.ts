/** The scaler's conditions. `Scaling` is absent while the scaler simply scales, so that a healthy object costs no write. */
import type { Condition, Problem } from "../../../shared/api/meta.ts";
import type { RouteObject } from "../../../shared/api/route-object.ts";
import type { RouteResource } from "../../../shared/api/route-resource.ts";
import {
  FORCE_ACTIVATION_ANNOTATION,
  PAUSED_SCALE_IN_ANNOTATION,
  SCALE_TARGET_ANNOTATION,
} from "../../../shared/api/scaling.ts";
import { type DesiredCondition, findCondition, updateConditions } from "../../../shared/kube/conditions.ts";
import { AWAKE } from "../../../shared/model/app-state.ts";
import type { App, AppProblem } from "../../../shared/model/app.ts";
import { BACKEND_READY, BACKEND_REASONS } from "../../../shared/model/backend-ready.ts";
import { IDLE } from "../../../shared/model/front-service.ts";
import { SCALING_IN, type ScaleInWait, scalingInCondition } from "../../../shared/model/scale-in.ts";
import type { ServedRoute } from "../../../shared/model/served-route.ts";
import { describeUnseenTraffic } from "../../../shared/model/unseen-traffic.ts";
import type { StateAndReason } from "./app-summary.ts";
import { awakeCondition } from "./awake-condition.ts";
import {
  type BackendHealth,
  describeBackend,
  describeStart,
  pauseAnnotationOf,
} from "./backend-condition.ts";
import type { ObservedApp } from "./observed-app.ts";

const SCALING = "Scaling";
const IS_IDLE: DesiredCondition = {
  status: "True",
  reason: "NoRequests",
  message: "the app is asleep, or about to be",
};

export interface WorkloadHealth extends BackendHealth {
  readonly contested: boolean;
  /** Whether the App's fronted route objects should have the `Idle` condition. */
  readonly idle?: boolean;
  readonly scaleIn?: ScaleInWait | undefined;
  readonly awake?: StateAndReason | undefined;
}

export interface ConditionUpdate {
  readonly resource: RouteResource;
  /** All of the object's conditions, as they should be. */
  readonly conditions: Condition[];
  /** Set if the update reports a new fault of the workload, which also gets an Event. */
  readonly warning: Problem | undefined;
}

/** Returns an update for each owned route object whose condition is out of date, and so usually none. */
export function planConditions(app: ObservedApp, health: WorkloadHealth, date: Date): ConditionUpdate[] {
  return app.served.flatMap((served) => {
    const { resource, route, owned } = served;
    const current = resource.status?.conditions;
    const ready = findCondition(current, "Ready");
    // A write before the controller's first status, or after its release, would conflict with the controller's own.
    if (!owned || !ready || ready.reason === "Unclaimed") return [];

    // The controller reads the workload too, so a `Ready` that is false already gives the problem.
    const controllerIsContent =
      ready.status === "True" || BACKEND_REASONS.some((reason) => reason === ready.reason);
    const reportable = { ...health, problem: app.role && controllerIsContent ? health.problem : undefined };
    const fault = describeHealth(app, reportable) ?? findUnseenTraffic(app);
    const backend = describeBackend(app, route, reportable, findCondition(current, BACKEND_READY));
    const desired: DesiredCondition | undefined = fault
      ? { status: "False", ...fault }
      : describeWriter(app, route);
    const conditions = updateConditions(
      current,
      {
        [SCALING]: desired,
        [BACKEND_READY]: backend,
        [IDLE]: health.idle && route.front.service ? IS_IDLE : undefined,
        [SCALING_IN]: health.scaleIn && scalingInCondition(health.scaleIn),
        [AWAKE]: describeState(served, health),
      },
      resource.metadata.generation,
      date,
    );
    const isNew = fault?.reason !== findCondition(current, SCALING)?.reason;
    return conditions ? { resource, conditions, warning: isNew ? fault : undefined } : [];
  });
}

/** A member repeats its Environment's condition. */
function describeState(
  { resource, environment, environmentStatus }: ServedRoute,
  { awake }: WorkloadHealth,
): DesiredCondition | undefined {
  const reported = findCondition(resource.status?.conditions, AWAKE);
  if (environment) return findCondition(environmentStatus?.conditions, AWAKE) ?? reported;
  return awake && awakeCondition(awake.state, awake.reason, reported);
}

/** The workload's health as the conditions' reasons give it. A problem with reading is left out, as a read finds it again. */
export function reportedHealth({ served }: ObservedApp): Pick<WorkloadHealth, "problem" | "contested"> {
  const conditions = served.map(({ resource }) => findCondition(resource.status?.conditions, SCALING));
  const find = (reason: string): Condition | undefined =>
    conditions.find((found) => found?.reason === reason);
  const refused = find("ScaleRefused");
  return {
    problem: refused && { reason: refused.reason, message: refused.message },
    contested: find("ReplicasContested") !== undefined,
  };
}

/** The messages contain no figure that changes with time, since each change would cost a write. */
function describeHealth(
  { workload }: App,
  { problem, contested, start }: WorkloadHealth,
): Problem | undefined {
  if (problem) return problem;
  const name = `${workload?.kind} ${workload?.name}`;
  if (contested) {
    const message = `someone keeps resetting the replicas of ${name}, so it is only woken; remove "replicas" from the manifest that is applied to it, or keep its route objects in one shard`;
    return { reason: "ReplicasContested", message };
  }
  return start === "NeverReady" ? { reason: start, message: describeStart({ workload }, start) } : undefined;
}

/** Unseen traffic makes no difference to an App that is paused, or that nobody scales. */
function findUnseenTraffic({
  namespace,
  workload,
  writer,
  settings,
  unseenTraffic: [unseen],
}: App): Problem | undefined {
  const isScaled = writer.kind === "foreign" || (workload && settings && !settings.pause);
  return unseen && isScaled ? describeUnseenTraffic(unseen, namespace) : undefined;
}

/** Says why a healthy workload is not simply scaled by this route object's settings. */
function describeWriter(app: App, route: RouteObject): DesiredCondition | undefined {
  const { writer, settings } = app;
  if (writer.kind === "foreign") {
    const message = `ScaledObject ${writer.scaledObject.metadata.name} scales the workload, so this shard only serves KEDA its metrics`;
    return { status: "True", reason: "ScaledByScaledObject", message };
  }
  const problem = app.problems.find((candidate) => candidate.route.key === route.key);
  if (problem) return describeProblem(problem);
  if (!app.workload || settings?.from.key !== route.key) return undefined;

  const pausedBy =
    pauseAnnotationOf(settings) ?? (settings.pausedScaleIn ? PAUSED_SCALE_IN_ANNOTATION : undefined);
  if (pausedBy) {
    const what = settings.pause ? "scaling" : settings.pausedScaleOut ? "scaling up" : "scaling down";
    return {
      status: "False",
      reason: "Paused",
      message: `${what} is paused; remove the annotation ${pausedBy} to resume`,
    };
  }
  if (settings.forceActivation) {
    const message = `the app is kept awake; remove the annotation ${FORCE_ACTIVATION_ANNOTATION} to let it sleep`;
    return { status: "True", reason: "ActivationForced", message };
  }
  if (writer.kind !== "hpa") return undefined;
  const message = `HorizontalPodAutoscaler ${writer.hpa.metadata.name} sets the count, so this shard only moves it between zero and that one's minimum`;
  return { status: "True", reason: "ScaledByHPA", message };
}

function describeProblem(problem: AppProblem): DesiredCondition | undefined {
  switch (problem.type) {
    case "InvalidSettings":
      // The controller reports these in `Ready`.
      return undefined;
    case "NoWorkload": {
      const inSpec = problem.route.kind === "HTTPScaledObject";
      const field = inSpec ? "spec.scaleTargetRef.name" : `the annotation ${SCALE_TARGET_ANNOTATION}`;
      const message = `nothing scales this app; name its workload in ${field}, or write a ScaledObject with a trigger for this object`;
      return { status: "False", reason: "NoWorkload", message };
    }
    case "SharedWorkload": {
      const { kind, name } = problem.settingsFrom;
      const message = `${kind} ${name} is older and names the same workload, so its settings apply, to the traffic of both`;
      return { status: "True", reason: "SharedWorkload", message };
    }
  }
}
