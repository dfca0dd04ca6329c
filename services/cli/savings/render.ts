import { describeRequest } from "../../../shared/model/client-request.ts";
import { count, NONE, notable, paragraphs, shortTable, some, strong, UNKNOWN } from "../terminal/text.ts";
import type { KeptAwake, Saved, SavingsReport, SleeplessApp, Totals } from "./report.ts";
import { RESOURCES } from "./requests.ts";

/** What to do about each reason of the metric `shardgate_scaler_kept_awake`. */
const REMEDIES: Readonly<Record<string, string>> = {
  Requests:
    "if they are checks or bots, annotate the route object with shardgate.dev/ignore-user-agents, shardgate.dev/ignore-paths or shardgate.dev/ignore-cidrs; for a forgotten tab, with shardgate.dev/idle-connection-after",
  Starting: "its pods do not get ready; see the workload's Events",
  Minimum: "set the minimum of replicas to 0",
  Command: "remove the annotation shardgate.dev/awake-until",
  Schedule: "shorten the Environment's spec.schedule.awake",
  Pause: "remove the pause annotation",
  ForceActivation: "remove the annotation autoscaling.keda.sh/force-activation",
};
const OTHER_REMEDY = '"shardgate explain" gives the cause';

export function renderSavings(report: SavingsReport, wide: boolean): string[] {
  const { apps, namespaces, neverSlept, prices, total } = report;
  if (apps.length === 0) {
    return [
      `Prometheus at ${report.prometheus} has no data on any such app from ${report.from} to ${report.to}.`,
      "Check that it scrapes the scalers (serviceMonitor.enabled), and that their release exports shardgate_scaler_app_state.",
    ];
  }
  const heads = ["HOURS ASLEEP", "CORE-HOURS", "GIB-HOURS", ...(total.cost === undefined ? [] : ["COST"])];
  const cells = (totals: Totals): string[] => [asleepCell(totals), ...savedCells(totals, prices)];
  return paragraphs(
    summary(report),
    namespaces.length > 1
      ? shortTable(
          ["NAMESPACE", "APPS", ...heads],
          namespaces.map((one) => [one.namespace, String(one.apps), ...cells(one)]),
          wide,
        )
      : [],
    shortTable(
      ["NAMESPACE", "NAME", "KIND", "NOW", "COVERAGE", ...heads, ...(wide ? ["KEPT AWAKE BY"] : [])],
      apps.map((app) => [
        app.namespace,
        app.name,
        app.kind,
        app.state ?? NONE,
        percent(app.coverage),
        ...cells(app),
        ...(wide ? [reasonsCell(app.keptAwake)] : []),
      ]),
      wide,
    ),
    unknownRequests(report),
    neverSlept.length > 0 ? sleeplessTable(neverSlept, wide) : [],
    remedies(neverSlept),
  );
}

function summary({
  from,
  to,
  prometheus,
  coverage,
  dataFrom,
  stepSeconds,
  total,
  prices,
}: SavingsReport): string[] {
  const [cpu, memory, cost] = savedCells(total, prices);
  const startsLate = dataFrom !== null && Date.parse(dataFrom) - Date.parse(from) > stepSeconds * 1000;
  const gaps = `There is data for ${percent(coverage)} of this time${startsLate ? `, and none before ${dataFrom}` : ""}. The rest does not count as asleep.`;
  return [
    `From ${from} to ${to}, by Prometheus at ${prometheus}.`,
    ...(coverage < 1 ? [notable(gaps)] : []),
    strong(
      `${count(total.apps, "app")} slept for ${figure(total.asleepHours)} of ${figure(total.observedHours)} hours, which freed ${cpu} core-hours and ${memory} GiB-hours of requests${cost ? `, worth ${cost}` : ""}.`,
    ),
  ];
}

function asleepCell({ asleepHours, observedHours }: Totals): string {
  return observedHours > 0 ? `${figure(asleepHours)} (${percent(asleepHours / observedHours)})` : "0";
}

/** A plus sign marks an amount that leaves out a workload. */
function savedCells(saved: Saved, prices: SavingsReport["prices"]): string[] {
  const cell = (amount: number | null, incomplete: boolean, format = figure): string =>
    amount === null ? UNKNOWN : format(amount) + (incomplete ? "+" : "");
  const [cpu = false, memory = false] = RESOURCES.map((resource) => saved.incomplete.includes(resource));
  const costIncomplete = saved.incomplete.some((resource) => prices[resource] !== undefined);
  return [
    cell(saved.cpuCoreHours, cpu),
    cell(saved.memoryGiBHours, memory),
    ...(saved.cost === undefined ? [] : [cell(saved.cost, costIncomplete, (cost) => figure(cost, 2))]),
  ];
}

function unknownRequests({ apps }: SavingsReport): string[] {
  const names = apps.flatMap(({ namespace, workloads }) =>
    workloads.filter(({ incomplete }) => incomplete.length > 0).map(({ name }) => `${namespace}/${name}`),
  );
  if (names.length === 0) return [];
  return [
    `A request is unknown for ${count(names.length, "workload")}: ${some(names)}. An amount with "+" leaves those out.`,
    "Set resources.requests in the pod template. For a deleted workload, Prometheus needs kube-state-metrics.",
  ];
}

function sleeplessTable(apps: readonly SleeplessApp[], wide: boolean): string[] {
  const rows = apps.map(({ namespace, name, kind, state, observedHours, keptAwake, lastRequest }) => [
    namespace,
    name,
    kind,
    state ?? NONE,
    figure(observedHours),
    reasonsCell(keptAwake),
    lastRequest?.client ? describeRequest(lastRequest.client) : (lastRequest?.at ?? ""),
  ]);
  const heads = ["NAMESPACE", "NAME", "KIND", "NOW", "HOURS", "KEPT AWAKE BY", "LAST REQUEST"];
  return [`${count(apps.length, "app")} never slept:`, ...shortTable(heads, rows, wide)];
}

function remedies(apps: readonly SleeplessApp[]): string[] {
  const reasons = new Set(
    apps.flatMap(({ keptAwake }) =>
      keptAwake.filter(({ share }) => share >= 0.2).map(({ reason }) => reason),
    ),
  );
  return Array.from(reasons, (reason) => `${reason}: ${REMEDIES[reason] ?? OTHER_REMEDY}.`);
}

function reasonsCell(keptAwake: readonly KeptAwake[]): string {
  return keptAwake.map(({ reason, share }) => `${reason} ${percent(share)}`).join(", ") || NONE;
}

/** Only nothing is 0%, and only all is 100%. */
function percent(share: number): string {
  if (share > 0 && share < 0.01) return "<1%";
  return share < 1 && share > 0.99 ? ">99%" : `${Math.round(share * 100)}%`;
}

/** An amount below 1 keeps two significant digits, so that it is not taken for zero. */
function figure(amount: number, decimals = 1): string {
  if (amount === 0) return "0";
  const digits = Math.max(decimals, amount < 1 ? 1 - Math.floor(Math.log10(amount)) : 0);
  return amount.toFixed(Math.min(digits, 20));
}
