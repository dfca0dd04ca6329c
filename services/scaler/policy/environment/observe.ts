/** Turns what the scaler's caches say about an Environment's workloads and members into one plain value. */
import type { EnvironmentStatus } from "../../../../shared/api/environment.ts";
import { type Key, type Problem, splitKey } from "../../../../shared/api/meta.ts";
import { checkWorkload } from "../../../../shared/api/scaling.ts";
import { Faults } from "../../../../shared/api/spec-error.ts";
import { type ScaledObject, workloadKey } from "../../../../shared/kube/autoscalers.ts";
import { type EndpointSlice, servingAddresses } from "../../../../shared/kube/backends.ts";
import type { DirectRoute } from "../../../../shared/kube/direct-routes.ts";
import type { StayAwake } from "../../../../shared/model/app-state.ts";
import type { Environment, Step } from "../../../../shared/model/environment.ts";
import { describeUnseenTraffic } from "../../../../shared/model/unseen-traffic.ts";
import { type EnvironmentFault, UNREADABLE } from "../../../../shared/model/environment-faults.ts";
import { leastReplicas } from "../../../../shared/model/app.ts";
import { wakeWrite } from "../decide.ts";
import { type ObservedApp, podsIn } from "../observed-app.ts";
import type { ScaleCache } from "../scale-cache.ts";
import type { ObservedEnvironment, ObservedStep } from "./observed.ts";

export interface StepFacts {
  readonly step: Step;
  readonly cache: ScaleCache;
  /** The App of the route objects that name the workload, if this shard serves any. */
  readonly app: ObservedApp | undefined;
  /** The rest is about its Service. */
  readonly serviceExists: boolean;
  readonly slices: readonly EndpointSlice[];
  readonly directRoutes: readonly DirectRoute[];
  readonly scaledObjects: readonly ScaledObject[];
}

export interface MemberFacts {
  readonly key: Key;
  readonly owner: string | undefined;
  /** Undefined if this shard does not serve it. */
  readonly app: ObservedApp | undefined;
}

export interface EnvironmentFacts {
  readonly shard: string;
  readonly environment: Environment;
  readonly status: EnvironmentStatus;
  readonly steps: readonly StepFacts[];
  readonly members: readonly MemberFacts[];
  /** Whether an object that is not in the caches can be taken not to exist. */
  readonly synced: boolean;
}

type Observation = Pick<
  ObservedEnvironment,
  "steps" | "keepAwakeUntil" | "stayAwake" | "fault" | "unseenTraffic" | "canScaleDown" | "synced"
>;

/** The listed steps, and one for each workload that has a saved count but is no longer listed. */
export function stepsWithSaved(
  { steps, namespace }: Environment,
  { savedReplicas = [] }: EnvironmentStatus,
): Step[] {
  const unlisted = savedReplicas.flatMap(({ apiVersion, kind, name }, i): Step[] => {
    const field = `status.savedReplicas[${i}]`;
    const workload = new Faults().attempt(() => checkWorkload(field, apiVersion, kind, name), undefined);
    const key = workloadKey(namespace, workload);
    if (!workload || steps.some((step) => step.key === key)) return [];
    return [
      {
        key,
        field,
        workload: { ...workload, namespace },
        service: undefined,
        replicas: undefined,
        needs: [],
      },
    ];
  });
  return [...steps, ...unlisted];
}

export function observeEnvironment(facts: EnvironmentFacts): Observation {
  const { environment, members, synced } = facts;
  const apps = members.flatMap(({ app }) => app ?? []);
  const directRoute = findDirectRoute(facts);
  const unseen = directRoute
    ? ({ type: "DirectRoute", directRoute } as const)
    : apps.flatMap((app) => app.unseenTraffic)[0];
  const isScalable = ({ owned, workload, settings, role }: ObservedApp): boolean =>
    owned && (!workload || !settings || (role === "scale" && !settings.pausedScaleIn));
  return {
    steps: facts.steps.map((step) => observeStep(step, facts)),
    keepAwakeUntil: Math.max(...apps.map(({ initialCooldownEndsAt }) => initialCooldownEndsAt)),
    stayAwake: whyStayAwake(environment, apps) ?? (directRoute && "DirectRoute"),
    fault: facts.steps.map((step) => findStepFault(step, synced)).find(Boolean) ?? findMemberFault(facts),
    unseenTraffic: unseen && describeUnseenTraffic(unseen, environment.namespace),
    synced,
    canScaleDown: synced && members.every(({ app }) => app && isScalable(app)),
  };
}

function observeStep(
  facts: StepFacts,
  { environment, status, members, synced }: EnvironmentFacts,
): ObservedStep {
  const { step, cache, app, slices, serviceExists } = facts;
  const { key, workload } = step;
  const saved = status.savedReplicas?.find(
    (entry) => workloadKey(workload.namespace, entry) === key,
  )?.replicas;
  const routes = environment.members.filter((member) => member.step === key);
  const isElsewhere =
    routes.length > 0 && routes.every((route) => !members.some((m) => m.key === route.key && m.app));
  const isNeeded = routes.length > 0 || environment.steps.some(({ needs }) => needs.includes(key));
  const settings = environment.steps.includes(step) ? app?.settings : undefined;
  const mayRise = !settings?.pause && !settings?.pausedScaleOut;
  return {
    ...step,
    // Waiting for a Service that does not exist would keep the rest down for nothing.
    service: serviceExists || !synced ? step.service : undefined,
    role: !environment.steps.includes(step)
      ? "return"
      : rivalOf(facts) || (isElsewhere && saved === undefined)
        ? "leave"
        : settings
          ? "autoscale"
          : "restore",
    count: cache.scale?.replicas,
    stale: cache.stale,
    readAt: cache.lastCallAt,
    reading: cache.reading,
    writing: cache.writing,
    saved,
    wakeTo: settings
      ? Number(mayRise) * wakeWrite(settings).replicas
      : (step.replicas ?? saved ?? Number(isNeeded)),
    idlesAt: settings && Number(mayRise) * leastReplicas(settings),
    isGuess: !settings && (step.replicas ?? saved) === undefined,
    pods: podsIn(slices),
    hasEndpoints: slices.some(({ endpoints }) => endpoints?.length),
    readyAddresses: slices.flatMap(servingAddresses),
    readProblem: cache.readProblem,
    writeProblem: inField(step, cache.writeProblem?.problem),
  };
}

/** The user's own ScaledObject. One that a shard has generated is about to be deleted. */
function rivalOf({ app, scaledObjects }: StepFacts): ScaledObject | undefined {
  if (!app) return scaledObjects[0];
  return app.writer.kind === "foreign" ? app.writer.scaledObject : undefined;
}

function findStepFault(facts: StepFacts, synced: boolean): EnvironmentFault | undefined {
  const { step, cache, serviceExists } = facts;
  const unread = inField(step, cache.readProblem);
  // `ScaleRefused` is kept for refused writes, with which the Environment still tries to sleep.
  if (unread)
    return {
      ...unread,
      reason: UNREADABLE.find((reason) => reason === unread.reason) ?? "WorkloadForbidden",
    };
  if (step.service !== undefined && !serviceExists && synced) {
    const message = `${step.field}.service: there is no Service ${step.service} in this namespace; create it, or correct the name`;
    return { reason: "ServiceNotFound", message };
  }
  const rival = rivalOf(facts)?.metadata.name;
  if (rival === undefined) return undefined;
  const message = `${step.field}: ScaledObject ${rival} also scales ${step.workload.kind} ${step.workload.name}; delete that, or remove the workload from this Environment`;
  return { reason: "ScaledByScaledObject", message };
}

function inField({ field }: Step, problem: Problem | undefined): Problem | undefined {
  return problem && { reason: problem.reason, message: `${field}: ${problem.message}` };
}

/** The requests of a member that this shard does not serve could not wake the Environment. */
function findMemberFault({ shard, members }: EnvironmentFacts): EnvironmentFault | undefined {
  const member = members.find(({ app, owner }) => !app && owner !== undefined);
  if (!member) return undefined;
  const { kind, name } = splitKey(member.key);
  if (member.owner === shard)
    return {
      reason: "RouteNotServed",
      message: `spec.routes: ${kind} ${name} is not served; see its Ready condition`,
    };
  const message = `spec.routes: shard ${member.owner} still has ${kind} ${name}; if this lasts, upgrade each older shard that selects that object`;
  return { reason: "SplitAcrossShards", message };
}

/** A member's App reports the direct routes to its own Service. These are the ones to the other workloads. */
function findDirectRoute({ environment, steps }: EnvironmentFacts): DirectRoute | undefined {
  if (environment.allowDirectRoutes) return undefined;
  const others = steps.filter(({ step }) => !environment.members.some((member) => member.step === step.key));
  return others.flatMap(({ directRoutes }) => directRoutes)[0];
}

/** Without members, only an `awake` window could wake it by itself. */
function whyStayAwake(
  { members, schedule }: Environment,
  apps: readonly ObservedApp[],
): StayAwake | undefined {
  if (members.length === 0 && !schedule?.windows.some(({ goal }) => goal === "awake")) return "NoRoutes";
  const reasons = apps.map(({ stayAwake }) => stayAwake);
  return (["Release", "DirectRoute", "ForceActivation"] as const).find((reason) => reasons.includes(reason));
}
