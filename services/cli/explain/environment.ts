/** What `explain` says of an Environment. */
import type { EnvironmentSpec } from "../../../shared/api/environment.ts";
import type { Condition, Problem } from "../../../shared/api/meta.ts";
import { workloadKey } from "../../../shared/kube/autoscalers.ts";
import { ScaleClient } from "../../../shared/kube/scale.ts";
import { type StepState, stepState } from "../../../shared/model/environment.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { inForce } from "../cluster/environments.ts";
import type { EnvironmentInNamespace } from "../cluster/inventory.ts";
import { type ObjectSummary, summarizeObject } from "../cluster/object-summary.ts";
import type { ObjectInNamespace } from "../cluster/objects.ts";
import type { InstalledShard } from "../cluster/shards.ts";
import { readinessOf, readWorkloads } from "../cluster/workloads.ts";
import { type Activity, readActivity } from "./activity.ts";
import { explainSelection, type SelectionResult } from "./selection.ts";

export interface EnvironmentExplanation extends Omit<ObjectSummary, "selectedBy"> {
  /** Why it is refused. */
  readonly problem: Problem | undefined;
  readonly activity: Activity | undefined;
  readonly shards: readonly SelectionResult[] | undefined;
  readonly steps: readonly StepSummary[];
  readonly members: readonly ObjectSummary[];
  readonly idleAfterSeconds: number;
  readonly schedule: EnvironmentSpec["schedule"];
  readonly usualWakeSeconds: number | undefined;
  readonly conditions: readonly Condition[];
}

export interface StepSummary {
  readonly kind: string;
  readonly name: string;
  readonly service: string | undefined;
  /** The names of all the workloads that it waits for. */
  readonly after: readonly string[];
  /** This and `replicas` are undefined if they cannot be read. */
  readonly state: StepState | "Stopped" | undefined;
  readonly replicas: number | undefined;
  /** The count that it returns to, if the spec or the status has one. */
  readonly wakesTo: number | undefined;
}

/** `routes` must include the Environment's members. */
export async function explainEnvironment(
  cluster: Cluster,
  subject: EnvironmentInNamespace,
  routes: readonly ObjectInNamespace[],
  shards: readonly InstalledShard[] | undefined,
): Promise<EnvironmentExplanation> {
  const { object, environment } = subject;
  const { selectedBy: _, ...summary } = summarizeObject(subject, shards);
  const owner = shards?.find(({ name }) => name === summary.owner);
  const [steps, activity] = await Promise.all([
    readSteps(cluster, subject),
    inForce(environment, shards) ? readActivity(cluster, object, environment, owner) : undefined,
  ]);
  return {
    ...summary,
    problem: environment.model.problem,
    activity,
    shards: shards && explainSelection(subject, shards),
    steps,
    members: routes
      .filter((route) => route.environment === environment)
      .map((route) => summarizeObject(route, shards)),
    idleAfterSeconds: environment.model.idleAfterMs / 1000,
    schedule: object.spec?.schedule,
    usualWakeSeconds: object.status?.usualWakeSeconds,
    conditions: object.status?.conditions ?? [],
  };
}

async function readSteps(
  cluster: Cluster,
  { object, environment: { model } }: EnvironmentInNamespace,
): Promise<StepSummary[]> {
  const { namespace, steps } = model;
  const workloads = await cluster.ifAllowed(
    readWorkloads(cluster, new ScaleClient(cluster.kube), namespace, steps),
    "list endpointslices and services",
    "the steps' states are unknown",
  );
  const { state, savedReplicas = [] } = object.status ?? {};
  return steps.map((step) => {
    const replicas = workloads?.replicas.get(step.key);
    const saved = savedReplicas.find((entry) => workloadKey(namespace, entry) === step.key);
    const isStopped = replicas === 0 && state !== "Waking";
    return {
      kind: step.workload.kind,
      name: step.workload.name,
      service: step.service,
      after: steps.filter(({ key }) => step.needs.includes(key)).map(({ workload }) => workload.name),
      state: isStopped ? "Stopped" : workloads && stepState(model, step, readinessOf(steps, workloads)),
      replicas,
      wakesTo: step.replicas ?? saved?.replicas,
    };
  });
}
