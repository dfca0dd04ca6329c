/** The scaling part of a route object, from its spec and its annotations. */
import { type Command, parseCommands } from "./command.ts";
import type { KubeObject, Problem } from "./meta.ts";
import { ALLOW_DIRECT_ROUTES, isAnnotated } from "./names.ts";
import type { HttpScaledObject, InterceptorRoute, RouteResource } from "./route-resource.ts";
import { annotationField, Faults, quote, specDuration, SpecError } from "./spec-error.ts";

/** An InterceptorRoute has no fields for its workload and bounds, so these annotations stand in. */
export const SCALE_TARGET_ANNOTATION = "shardgate.dev/scale-target";
const MIN_ANNOTATION = "shardgate.dev/min-replicas";
const MAX_ANNOTATION = "shardgate.dev/max-replicas";
const SCALEDOWN_ANNOTATION = "shardgate.dev/scaledown-period";
const INITIAL_COOLDOWN_ANNOTATION = "shardgate.dev/initial-cooldown-period";
/** For each of those annotations, the field that an HTTPScaledObject has in its place. */
export const SPEC_FIELDS: Readonly<Record<string, string>> = {
  [SCALE_TARGET_ANNOTATION]: "spec.scaleTargetRef",
  [MIN_ANNOTATION]: "spec.replicas.min",
  [MAX_ANNOTATION]: "spec.replicas.max",
  [SCALEDOWN_ANNOTATION]: "spec.scaledownPeriod",
  [INITIAL_COOLDOWN_ANNOTATION]: "spec.initialCooldownPeriod",
};

/** Both kinds take these two. */
export const MAX_CONCURRENCY_ANNOTATION = "shardgate.dev/max-concurrency-per-pod";
export const WAKE_REPLICAS_ANNOTATION = "shardgate.dev/wake-replicas";

/** These are KEDA's annotations, because the add-on's users already pause with them. They mean the same in both modes. */
export const PAUSED_ANNOTATION = "autoscaling.keda.sh/paused";
export const PAUSED_REPLICAS_ANNOTATION = "autoscaling.keda.sh/paused-replicas";
export const PAUSED_SCALE_IN_ANNOTATION = "autoscaling.keda.sh/paused-scale-in";
export const PAUSED_SCALE_OUT_ANNOTATION = "autoscaling.keda.sh/paused-scale-out";
export const FORCE_ACTIVATION_ANNOTATION = "autoscaling.keda.sh/force-activation";
export const SKIP_ANNOTATION = "httpscaledobject.keda.sh/skip-scaledobject-creation";
export const ORPHAN_ANNOTATION = "httpscaledobject.keda.sh/orphan-scaledobject";

const MAX_WINDOW_MS = 3_600_000;
const MAX_INT32 = 2 ** 31 - 1;
const DEFAULT_TARGET = 100;
export const DEFAULT_SCALEDOWN_MS = 300_000;
const DEFAULT_BOUNDS: Bounds = { min: 0, max: 100, scaledownMs: DEFAULT_SCALEDOWN_MS, initialCooldownMs: 0 };

const API_VERSION = /^([a-z0-9]([-a-z0-9.]*[a-z0-9])?\/)?v[a-z0-9]+$/;
const KIND = /^[a-z][a-z0-9]*$/i;
const NAME = /^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$/;

export interface WorkloadRef {
  readonly apiVersion: string;
  readonly kind: string;
  readonly name: string;
}

/** The load that one replica should carry. */
export type Target =
  | { readonly metric: "concurrency"; readonly value: number }
  | {
      readonly metric: "rate";
      readonly value: number;
      readonly windowMs: number;
      readonly granularityMs: number;
    };

interface Bounds {
  readonly min: number;
  readonly max: number;
  readonly scaledownMs: number;
  readonly initialCooldownMs: number;
}

/** How a route object wants its app scaled. */
export interface Scaling extends Bounds {
  readonly workload: WorkloadRef | undefined;
  /** There is at least one. Of several, the one that needs more replicas wins. */
  readonly targets: readonly Target[];
  /** The most requests that one pod may have open. */
  readonly maxConcurrency?: number | undefined;
  /** The count that a wake-up asks for, within the bounds. */
  readonly wakeReplicas?: number | undefined;
  /** Without `replicas`, the pause keeps the present count. */
  readonly pause: { readonly replicas?: number } | undefined;
  /** The count is never lowered. */
  readonly pausedScaleIn: boolean;
  /** The count is never raised, not even from zero. */
  readonly pausedScaleOut: boolean;
  /** The app never sleeps. */
  readonly forceActivation: boolean;
  /** The app may sleep although a route or Service leads to it past the interceptors. */
  readonly allowDirectRoutes: boolean;
  /** The user scales the workload by other means. `orphan` leaves them the generated ScaledObject. */
  readonly optOut: "skip" | "orphan" | undefined;
  readonly commands: readonly Command[];
  /** A fault in these settings. The object is not Ready and its app is only woken, but its traffic is served. */
  readonly problem?: Problem | undefined;
}

export function parseScaling(resource: RouteResource): Scaling {
  // Each part falls back alone, so that an app with a bad window still has a workload to wake.
  const faults = new Faults();
  const flag = (name: string): boolean => faults.attempt(() => annotatedFlag(resource, name), false);
  const inSpec = resource.kind === "HTTPScaledObject";
  return {
    workload: faults.attempt(
      () => (inSpec ? specWorkload(resource) : annotatedWorkload(resource)),
      undefined,
    ),
    ...faults.attempt(() => (inSpec ? specBounds(resource) : annotatedBounds(resource)), DEFAULT_BOUNDS),
    targets: faults.attempt(() => parseTargets(resource), [{ metric: "concurrency", value: DEFAULT_TARGET }]),
    // As with Knative's containerConcurrency, 0 means no limit.
    maxConcurrency: faults.attempt(
      () => annotatedCount(resource, MAX_CONCURRENCY_ANNOTATION) || undefined,
      undefined,
    ),
    wakeReplicas: faults.attempt(() => parseWakeReplicas(resource), undefined),
    pause: faults.attempt(() => parsePause(resource), undefined),
    pausedScaleIn: flag(PAUSED_SCALE_IN_ANNOTATION),
    pausedScaleOut: flag(PAUSED_SCALE_OUT_ANNOTATION),
    forceActivation: flag(FORCE_ACTIVATION_ANNOTATION),
    allowDirectRoutes: flag(ALLOW_DIRECT_ROUTES),
    optOut: parseOptOut(resource),
    commands: faults.attempt(() => parseCommands(resource), []),
    problem: faults.first,
  };
}

function specWorkload({ spec }: HttpScaledObject): WorkloadRef | undefined {
  const { apiVersion, kind, name } = spec?.scaleTargetRef ?? {};
  return name?.trim() ? checkWorkload("spec.scaleTargetRef", apiVersion, kind, name) : undefined;
}

/** The annotation is `name`, `Kind/name` or `group/version/Kind/name`. */
function annotatedWorkload(resource: InterceptorRoute): WorkloadRef | undefined {
  const parts = annotation(resource, SCALE_TARGET_ANNOTATION)?.split("/");
  if (parts === undefined) return undefined;
  const [name = "", kind] = [parts.pop(), parts.pop()];
  return checkWorkload(annotationField(SCALE_TARGET_ANNOTATION), parts.join("/"), kind, name);
}

/** The API version, kind and name become a path in the Kubernetes API, so each is checked strictly. */
export function checkWorkload(field: string, apiVersion = "", kind = "", name: string): WorkloadRef {
  const workload = {
    apiVersion: apiVersion.trim() || "apps/v1",
    kind: kind.trim() || "Deployment",
    name: name.trim(),
  };
  if (API_VERSION.test(workload.apiVersion) && KIND.test(workload.kind) && NAME.test(workload.name)) {
    return workload;
  }
  const spelled = quote(Object.values(workload).join("/"));
  throw new SpecError(field, `${spelled} names no workload; a valid one is apps/v1/Deployment/shop`);
}

function specBounds({ spec }: HttpScaledObject): Bounds {
  const { min = DEFAULT_BOUNDS.min, max = DEFAULT_BOUNDS.max } = spec?.replicas ?? {};
  const { scaledownPeriod = DEFAULT_BOUNDS.scaledownMs / 1000, initialCooldownPeriod = 0 } = spec ?? {};
  return {
    ...checkReplicas("spec.replicas.min", min, "spec.replicas.max", max),
    scaledownMs: atLeast("spec.scaledownPeriod", scaledownPeriod, 0) * 1000,
    initialCooldownMs: atLeast("spec.initialCooldownPeriod", initialCooldownPeriod, 0) * 1000,
  };
}

function annotatedBounds(resource: InterceptorRoute): Bounds {
  const min = annotatedCount(resource, MIN_ANNOTATION) ?? DEFAULT_BOUNDS.min;
  const max = annotatedCount(resource, MAX_ANNOTATION) ?? DEFAULT_BOUNDS.max;
  return {
    ...checkReplicas(annotationField(MIN_ANNOTATION), min, annotationField(MAX_ANNOTATION), max),
    scaledownMs: annotatedPeriod(resource, SCALEDOWN_ANNOTATION) ?? DEFAULT_BOUNDS.scaledownMs,
    initialCooldownMs: annotatedPeriod(resource, INITIAL_COOLDOWN_ANNOTATION) ?? 0,
  };
}

function checkReplicas(
  minField: string,
  min: number,
  maxField: string,
  max: number,
): Pick<Bounds, "min" | "max"> {
  if (min > max) throw new SpecError(minField, `${min} is above max (${max}); lower min or raise max`);
  return { min: atLeast(minField, min, 0), max: atLeast(maxField, max, 1) };
}

function parseTargets(resource: RouteResource): Target[] {
  const { concurrency, requestRate } = resource.spec?.scalingMetric ?? {};
  if (resource.kind === "HTTPScaledObject" && concurrency && requestRate) {
    throw new SpecError(
      "spec.scalingMetric",
      "set concurrency or requestRate; for both, use an InterceptorRoute",
    );
  }
  const targets: Target[] = [];
  if (concurrency) {
    const value = atLeast(
      "spec.scalingMetric.concurrency.targetValue",
      concurrency.targetValue ?? DEFAULT_TARGET,
      1,
    );
    targets.push({ metric: "concurrency", value });
  }
  if (requestRate) targets.push(rateTarget(requestRate));
  if (targets.length > 0) return targets;
  const pending = resource.kind === "HTTPScaledObject" ? resource.spec?.targetPendingRequests : undefined;
  return [
    { metric: "concurrency", value: atLeast("spec.targetPendingRequests", pending ?? DEFAULT_TARGET, 1) },
  ];
}

function rateTarget(spec: { targetValue?: number; window?: string; granularity?: string }): Target {
  const field = "spec.scalingMetric.requestRate";
  const windowMs = specDuration(`${field}.window`, spec.window) ?? 60_000;
  const granularityMs = specDuration(`${field}.granularity`, spec.granularity) ?? 1000;
  if (windowMs < 1000 || windowMs > MAX_WINDOW_MS)
    throw new SpecError(`${field}.window`, "set it from 1s to 1h");
  if (granularityMs === 0 || granularityMs > windowMs) {
    throw new SpecError(`${field}.granularity`, "set it above zero and no longer than the window");
  }
  const value = atLeast(`${field}.targetValue`, spec.targetValue ?? DEFAULT_TARGET, 1);
  return { metric: "rate", value, windowMs, granularityMs };
}

function parseWakeReplicas(resource: RouteResource): number | undefined {
  const count = annotatedCount(resource, WAKE_REPLICAS_ANNOTATION);
  return count === undefined ? undefined : atLeast(annotationField(WAKE_REPLICAS_ANNOTATION), count, 1);
}

function parsePause(resource: RouteResource): Scaling["pause"] {
  const replicas = annotatedCount(resource, PAUSED_REPLICAS_ANNOTATION);
  if (replicas !== undefined) return { replicas };
  return annotatedFlag(resource, PAUSED_ANNOTATION) ? {} : undefined;
}

/** The annotation that set a pause. */
export function annotationOfPause({ replicas }: NonNullable<Scaling["pause"]>): string {
  return replicas === undefined ? PAUSED_ANNOTATION : PAUSED_REPLICAS_ANNOTATION;
}

function parseOptOut(resource: RouteResource): Scaling["optOut"] {
  if (isAnnotated(resource, ORPHAN_ANNOTATION)) return "orphan";
  return isAnnotated(resource, SKIP_ANNOTATION) ? "skip" : undefined;
}

export function annotatedFlag(resource: KubeObject, name: string): boolean {
  const text = annotation(resource, name) ?? "false";
  if (/^(true|false)$/i.test(text)) return isAnnotated(resource, name);
  throw new SpecError(annotationField(name), `${quote(text)} is not valid; write "true" or "false"`);
}

function annotatedCount(resource: RouteResource, name: string): number | undefined {
  const text = annotation(resource, name);
  if (text === undefined) return undefined;
  if (/^\d+$/.test(text) && Number(text) <= MAX_INT32) return Number(text);
  throw new SpecError(
    annotationField(name),
    `${quote(text)} is not a count; write a whole number, such as "2"`,
  );
}

/** Accepts plain seconds, as in an HTTPScaledObject's fields, or a duration. */
function annotatedPeriod(resource: RouteResource, name: string): number | undefined {
  const text = annotation(resource, name);
  return specDuration(annotationField(name), text?.replace(/^\d+$/, "$&s"));
}

function annotation({ metadata }: KubeObject, name: string): string | undefined {
  return metadata.annotations?.[name]?.trim() || undefined;
}

function atLeast(field: string, value: number, least: number): number {
  if (value < least) throw new SpecError(field, `${value} is too low; set it to ${least} or more`);
  return value;
}
