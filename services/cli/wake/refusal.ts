/** Why a command would do nothing, and what would undo a sleep at once. It is pure. */
import { type Key, keyOf, splitKey } from "../../../shared/api/meta.ts";
import { ownerOf } from "../../../shared/api/names.ts";
import {
  annotationOfPause,
  FORCE_ACTIVATION_ANNOTATION,
  ORPHAN_ANNOTATION,
  parseScaling,
  PAUSED_ANNOTATION,
  PAUSED_SCALE_IN_ANNOTATION,
  PAUSED_SCALE_OUT_ANNOTATION,
  SCALE_TARGET_ANNOTATION,
  SKIP_ANNOTATION,
} from "../../../shared/api/scaling.ts";
import type { Goal } from "../../../shared/api/schedule.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import type { App } from "../../../shared/model/app.ts";
import { reportedState } from "../../../shared/model/app-state.ts";
import type { Environment } from "../../../shared/model/environment.ts";
import { ONLY_WOKEN, UNREADABLE } from "../../../shared/model/environment-faults.ts";
import { overrideAt } from "../../../shared/model/override.ts";
import type { Peer } from "../../../shared/model/peer.ts";
import { isReportedUnclaimed } from "../../../shared/ownership/handover.ts";
import type { AppObject } from "../cluster/objects.ts";
import type { CommandedApp } from "./resolve.ts";

export interface Refusal {
  readonly message: string;
  /** Whether it is also true, for a moment, of an object that has just been created. */
  readonly mayPass?: boolean;
}

/** Reasons of the Scaling condition for traffic that could not wake the App, which therefore stays up. */
const BYPASSED = ["DirectRoute", "FrontServiceRemoved"];

export function findRefusal(
  commanded: CommandedApp,
  goal: Goal,
  shards: readonly Peer[] | undefined,
): Refusal | undefined {
  const { object, environment, app } = commanded;
  if (object.metadata.deletionTimestamp) return { message: "it is being deleted" };
  const message = environment ? environmentFault(environment, commanded, goal) : appFault(app, goal);
  return message ? { message } : (reportedFault(commanded, goal) ?? ownerFault(object, shards));
}

/** Says what wakes the App again as soon as a sleep without a duration ends. */
export function findRewake(
  { object, environment, routes, app }: CommandedApp,
  now: number,
): string | undefined {
  const schedule = environment?.schedule;
  const window = overrideAt({ commands: [], schedule }, now);
  if (window) return window.goal === "awake" ? "it is in an awake window of its schedule" : undefined;
  if (environment && routes.length === 0 && !schedule?.windows.some(({ goal }) => goal === "awake"))
    return "it has no route object and no awake window that could wake it later";
  if (app?.settings?.min) return `it has a minimum of ${app.settings.min}`;

  const forced = routes.find((route) => parseScaling(route).forceActivation);
  if (forced)
    return `${forced.kind} ${forced.metadata.name} has the annotation ${FORCE_ACTIVATION_ANNOTATION}`;
  const reasons = [object, ...routes].map(
    ({ status }) => findCondition(status?.conditions, "Scaling")?.reason,
  );
  return BYPASSED.some((reason) => reasons.includes(reason))
    ? "it may get requests that cannot wake it"
    : undefined;
}

function environmentFault(
  { problem, pausedBy }: Environment,
  { routes }: CommandedApp,
  goal: Goal,
): string | undefined {
  if (problem) return `it is refused (${problem.message})`;
  if (pausedBy) {
    const member = routes.find((route) => keyOf(route) === pausedBy);
    const pause = member && parseScaling(member).pause;
    return paused(pausedBy, pause ? annotationOfPause(pause) : PAUSED_ANNOTATION);
  }
  const member = goal === "asleep" ? routes.find((route) => parseScaling(route).pausedScaleIn) : undefined;
  return member && paused(keyOf(member), PAUSED_SCALE_IN_ANNOTATION);
}

function paused(key: Key, annotation: string): string {
  const { kind, name } = splitKey(key);
  return `it is paused; remove the annotation ${annotation} from ${kind} ${name}`;
}

function reportedFault({ object, environment }: CommandedApp, goal: Goal): Refusal | undefined {
  if (environment && goal !== "asleep") return undefined;
  const reasons: readonly string[] = environment ? [...ONLY_WOKEN, "Conflict"] : UNREADABLE;
  const ready = findCondition(object.status?.conditions, "Ready");
  return ready && reasons.includes(ready.reason)
    ? { message: `${ready.reason}: ${ready.message}`, mayPass: true }
    : undefined;
}

function appFault(app: App | undefined, goal: Goal): string | undefined {
  if (!app) return 'its spec is not valid; "shardgate explain" gives the reason';
  const { writer, settings, workload, routes } = app;
  if (writer.kind === "foreign")
    return `your ScaledObject ${writer.scaledObject.metadata.name} scales its workload; pause that instead`;
  if (!settings) {
    const annotation = routes[0]?.scaling.optOut === "orphan" ? ORPHAN_ANNOTATION : SKIP_ANNOTATION;
    return `it has opted out of scaling; remove the annotation ${annotation}`;
  }
  if (!workload)
    return `it names no workload; set spec.scaleTargetRef.name, or on an InterceptorRoute the annotation ${SCALE_TARGET_ANNOTATION}`;

  const pausedBy = (annotation: string): string => paused(settings.from.key, annotation);
  if (settings.pause) return pausedBy(annotationOfPause(settings.pause));
  if (goal === "awake") return settings.pausedScaleOut ? pausedBy(PAUSED_SCALE_OUT_ANNOTATION) : undefined;
  if (settings.pausedScaleIn) return pausedBy(PAUSED_SCALE_IN_ANNOTATION);
  return settings.problem && `it is only woken until its settings are mended (${settings.problem.message})`;
}

function ownerFault(object: AppObject, shards: readonly Peer[] | undefined): Refusal | undefined {
  const owner = ownerOf(object);
  if (!owner || isReportedUnclaimed(object))
    return { message: 'no shard owns it; "shardgate explain" says why', mayPass: true };
  const older = `shard ${owner} runs a release without wake and sleep`;
  if (!shards) {
    // A tenant may not read the Shards, but only a release that knows commands reports a state.
    if (reportedState(object)) return undefined;
    const message = `it has no Awake condition, so either ${older} or its scaler is down; ask that shard's operator`;
    return { message, mayPass: true };
  }
  const shard = shards.find(({ name }) => name === owner);
  if (!shard) return { message: `its owner, shard ${owner}, is not installed`, mayPass: true };
  return shard.knowsEnvironments ? undefined : { message: `${older}; upgrade that shard` };
}
