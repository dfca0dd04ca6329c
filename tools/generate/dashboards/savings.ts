import * as queries from "../../../services/cli/savings/queries.ts";
import type { Board, Figure } from "./builders.ts";

const { APP, WORKLOAD } = queries;
const SCOPE: queries.QueryScope = { namespaces: '"$namespace"', seconds: "${__range_s}", step: "$step" };
const APP_LABELS = { route_namespace: "Namespace", app_name: "Name", app_kind: "Kind" };
const UNKNOWN = "unknown";

const allSteps = `scalar(count_over_time(${queries.atEachStep("vector(1)", SCOPE)}))`;

function hours(steps: string): string {
  return `(${steps} / ${allSteps} * ${SCOPE.seconds} / 3600)`;
}

const observed = queries.observedSteps(SCOPE);
const asleep = `(${queries.asleepSteps(SCOPE)} or 0 * ${queries.everSeen(SCOPE)})`;
const replicaHours = hours(queries.savedReplicaSteps(SCOPE));
const mostSaved = queries.mostSavedReplicas(SCOPE);
const cores = queries.podRequests("cpu", SCOPE);
const gibibytes = `${queries.podRequests("memory", SCOPE)} / 2 ^ 30`;
// The added label lets `or` keep both of a workload's prices.
const podPrice = `sum by (${WORKLOAD}) (label_replace(${cores} * $cpu_price, "resource", "cpu", "", "") or ${gibibytes} * $memory_price)`;

function figures(by: string): Record<string, Figure> {
  const total = (perPod: string): string =>
    `sum by (${by}) (${replicaHours} * on (${WORKLOAD}) group_left () (${perPod})) > 0`;
  // A sum is zero only if nothing was at zero replicas. If no request is known, it has no value.
  const nothingSaved = `max by (${by}) (${mostSaved}) == 0`;
  return {
    "Hours asleep": { query: hours(`sum by (${by}) ${asleep}`), absent: "no data" },
    "Share asleep": {
      query: `sum by (${by}) ${asleep} / sum by (${by}) (${observed})`,
      unit: "percentunit",
      absent: "no data",
    },
    "Core-hours": { query: `${total(cores)} or ${nothingSaved}`, absent: UNKNOWN },
    "GiB-hours": { query: `${total(gibibytes)} or ${nothingSaved}`, absent: UNKNOWN },
    Cost: { query: total(podPrice), absent: "-" },
    "Unknown requests": {
      query: `count by (${by}) (${mostSaved} > 0 unless on (${WORKLOAD}) (${cores} and ${gibibytes}))`,
      absent: "0",
    },
  };
}

const DESCRIPTIONS: Record<string, string> = {
  "Hours asleep": "Added up over all apps. Time without data does not count.",
  "Core-hours": "The CPU that the sleeping replicas would have requested. It needs kube-state-metrics.",
  "GiB-hours": "The memory that the sleeping replicas would have requested. It needs kube-state-metrics.",
  Cost: "At the prices above. Money is saved only if the cluster also removes nodes.",
  "Unknown requests":
    "Workloads that the CPU or memory leaves out, because kube-state-metrics has seen no pod of theirs with such a request.",
};

const keptAwake = queries.keptAwakeSteps(SCOPE);
const sleepless = `(${keptAwake} unless on (${APP}) ${queries.everAsleep(SCOPE)})`;

export const savings: Board = {
  uid: "shardgate-savings",
  title: "Shardgate / Savings",
  description: "What sleeping apps have saved in the time range, and which apps never slept.",
  period: "7d",
  variables: { namespace: "label_values(shardgate_scaler_app_state, route_namespace)" },
  inputs: {
    cpu_price: { label: "Price of a core-hour", value: "0" },
    memory_price: { label: "Price of a GiB-hour", value: "0" },
    // As for `shardgate savings --since 7d`. A prime number of seconds does not keep time with any regular check.
    step: { label: "Step", value: "607s" },
  },
  rows: {
    Total: [
      ...Object.entries(figures("")).flatMap(([title, figure]) => {
        const description = DESCRIPTIONS[title];
        return description ? [{ title, description, ...figure }] : [];
      }),
      {
        title: "Coverage",
        description: "The share of the time range for which Prometheus has data on any app.",
        query: `count_over_time(${queries.atEachStep(queries.anyData(SCOPE), SCOPE)}) / ${allSteps}`,
        unit: "percentunit",
        absent: "no data",
      },
    ],
    "Over time": [
      {
        title: "Replicas saved",
        description: "The replicas that the workloads at zero would wake to.",
        queries: { Replicas: `sum(${queries.savedReplicas(SCOPE)})` },
      },
    ],
    Namespaces: [
      {
        title: "By namespace",
        description: "Hours are added up over a namespace's apps, deleted ones included.",
        labels: { route_namespace: "Namespace" },
        columns: figures("route_namespace"),
      },
    ],
    Apps: [
      {
        title: "By app",
        description:
          "An Environment is one app. Coverage is the share of the time range with data on the app.",
        labels: APP_LABELS,
        columns: {
          ...figures(APP),
          Coverage: { query: `${observed} / ${allSteps}`, unit: "percentunit", absent: "no data" },
        },
      },
    ],
    "Never slept": [
      {
        title: "What kept them awake",
        description:
          'For Requests, "shardgate savings" shows the last one. The annotations shardgate.dev/ignore-user-agents, ignore-paths and ignore-cidrs stop checks and bots from counting.',
        labels: { ...APP_LABELS, reason: "Reason" },
        columns: {
          Hours: { query: hours(sleepless), absent: "no data" },
          Share: {
            query: `${sleepless} / on (${APP}) group_left () sum by (${APP}) (${keptAwake})`,
            unit: "percentunit",
            absent: "no data",
          },
        },
      },
    ],
  },
};
