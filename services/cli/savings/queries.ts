/**
 * The PromQL of `shardgate savings` and of the Savings dashboard. Each query covers all Apps at once.
 *
 * Time is measured by looking at the gauges at regular steps, and not by counting their samples. So the scrape interval
 * does not matter, and an App that several scalers report counts once.
 */

/** A dashboard passes its variables for these. */
export interface QueryScope {
  /** A regular expression for the namespaces, as a PromQL string with its quotes. */
  readonly namespaces: string;
  /** The length of the period, in seconds. */
  readonly seconds: number | string;
  /** A PromQL duration. */
  readonly step: string;
}

export type ResourceName = "cpu" | "memory";

export const APP = "route_namespace, app_kind, app_name";
export const WORKLOAD = "route_namespace, workload_kind, workload_name";

/** How long before the period a pod is looked for, since a workload that slept all through the period had none in it. */
const POD_LOOKBACK = "14d";

/** A PromQL string that matches just these names. Without names, it matches any. */
export function matchNames(names?: readonly string[]): string {
  const escaped = names?.map((name) => name.replaceAll(/[\\.+*?()|[\]{}^$]/g, "\\$&"));
  return JSON.stringify(escaped?.join("|") ?? ".+");
}

function gauge(name: string, { namespaces }: QueryScope, ...matchers: string[]): string {
  return `shardgate_scaler_${name}{${[`route_namespace=~${namespaces}`, ...matchers].join(", ")}}`;
}

/** The values of an expression at each step of the period. */
export function atEachStep(expression: string, { seconds, step }: QueryScope): string {
  return `(${expression})[${seconds}s:${step}]`;
}

/** 1 while there is data for any App. */
export function anyData(scope: QueryScope): string {
  return `group(${gauge("app_state", scope)})`;
}

export function presentStates(scope: QueryScope): string {
  return `group by (${APP}, state, shard) (${gauge("app_state", scope)})`;
}

export function observedSteps(scope: QueryScope): string {
  return `count_over_time(${atEachStep(`group by (${APP}) (${gauge("app_state", scope)})`, scope)})`;
}

/** Around a change of leader or a handover, two scalers may disagree. The App then does not count as asleep. */
export function asleepSteps(scope: QueryScope): string {
  const apps = (matcher: string): string => `group by (${APP}) (${gauge("app_state", scope, matcher)})`;
  return `count_over_time(${atEachStep(`${apps('state="Asleep"')} unless ${apps('state!="Asleep"')}`, scope)})`;
}

/** 1 for each App that has a matching sample in the period, even if it fell between two steps. */
export function everSeen(scope: QueryScope, ...matchers: string[]): string {
  return `group by (${APP}) (count_over_time(${gauge("app_state", scope, ...matchers)}[${scope.seconds}s]))`;
}

export function everAsleep(scope: QueryScope): string {
  return everSeen(scope, 'state="Asleep"');
}

export function keptAwakeSteps(scope: QueryScope): string {
  return `count_over_time(${atEachStep(`group by (${APP}, reason) (${gauge("kept_awake", scope)})`, scope)})`;
}

/** If two scalers report a workload, the lower count is taken. */
export function savedReplicas(scope: QueryScope): string {
  return `min by (${APP}, workload_api_version, workload_kind, workload_name) (${gauge("saved_replicas", scope)})`;
}

/** The most replicas that each workload saved at one time. It costs Prometheus much less than a query with steps. */
export function mostSavedReplicas(scope: QueryScope): string {
  return `max by (${APP}, workload_kind, workload_name) (max_over_time(${gauge("saved_replicas", scope)}[${scope.seconds}s]))`;
}

export function savedReplicaSteps(scope: QueryScope): string {
  return `sum_over_time(${atEachStep(savedReplicas(scope), scope)})`;
}

/**
 * What the newest pod of each workload requested, in cores or bytes, from the history of kube-state-metrics. The labels
 * are those of WORKLOAD. Pods are told apart by their uid, because a StatefulSet uses a name again.
 */
export function podRequests(resource: ResourceName, { namespaces, seconds }: QueryScope): string {
  const pod = "namespace, pod, uid";
  const last = (metric: string, by: string, ...matchers: string[]): string => {
    const series = `${metric}{${[`namespace=~${namespaces}`, ...matchers].join(", ")}}`;
    return `max by (${by}) (last_over_time(${series}[${POD_LOOKBACK}${seconds}s]))`;
  };
  const requestsOf = (kind: string): string =>
    last(`kube_pod_${kind}_resource_requests`, `${pod}, container`, `resource="${resource}"`);
  const sidecars = last("kube_pod_init_container_info", `${pod}, container`, 'restart_policy="Always"');
  const running = `sum by (${pod}) (${requestsOf("container")} or (${requestsOf("init_container")} and ${sidecars}))`;
  // A pod reserves what its largest init container needs, if that is more than all that keep running.
  const requests = `max by (${pod}) (${running} or ${requestsOf("init_container")})`;

  const owners = (metric: string, of: string, ...matchers: string[]): string =>
    last(metric, `${of}, owner_kind, owner_name`, 'owner_is_controller="true"', ...matchers);
  const replicaSets = `topk by (namespace, replicaset) (1, ${owners("kube_replicaset_owner", "namespace, replicaset")})`;
  const podsOfReplicaSets = copyLabels(owners("kube_pod_owner", pod, 'owner_kind="ReplicaSet"'), {
    replicaset: "owner_name",
  });
  const indirect = `${podsOfReplicaSets} * on (namespace, replicaset) group_left (owner_kind, owner_name) ${replicaSets}`;
  const owned = `group by (${pod}, owner_kind, owner_name) (${indirect} or ${owners("kube_pod_owner", pod)})`;
  const created = `${owned} * on (${pod}) group_left () ${last("kube_pod_created", pod)}`;
  const newest = `group without () (topk by (namespace, owner_kind, owner_name) (1, ${created}))`;

  const labels = { route_namespace: "namespace", workload_kind: "owner_kind", workload_name: "owner_name" };
  return `max by (${WORKLOAD}) (${copyLabels(`${newest} * on (${pod}) group_left () ${requests}`, labels)})`;
}

/** `sources` gives, for each new label, the one whose value it gets. */
function copyLabels(expression: string, sources: Readonly<Record<string, string>>): string {
  return Object.entries(sources).reduce(
    (inner, [label, source]) => `label_replace(${inner}, "${label}", "$1", "${source}", "(.*)")`,
    expression,
  );
}
