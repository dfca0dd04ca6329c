/** Turns a history and the pods' requests into the figures that `shardgate savings` prints. */
import type { AppReport } from "../../../shared/protocol/app-report.ts";
import type { ObjectRef } from "../cluster/objects.ts";
import { formatTime } from "../terminal/time.ts";
import type { AppHistory, History, WorkloadHistory } from "./history.ts";
import { hoursOf } from "./period.ts";
import type { ResourceName } from "./queries.ts";
import { RESOURCES, workloadKey, type PodRequest, type Requests } from "./requests.ts";

/** For an hour of one core, and of one GiB. */
export type Prices = { readonly [resource in ResourceName]?: number | undefined };

/** An amount is null if none of it is known. */
export interface Saved {
  readonly replicaHours: number;
  readonly cpuCoreHours: number | null;
  readonly memoryGiBHours: number | null;
  /** Absent without prices. */
  readonly cost?: number | null | undefined;
  /** The resources whose amount leaves out a workload, because its request is unknown. */
  readonly incomplete: readonly ResourceName[];
}

export interface Totals extends Saved {
  /** The time with data. For several Apps, this and the next are sums. */
  readonly observedHours: number;
  readonly asleepHours: number;
}

export interface WorkloadSavings extends Saved {
  readonly apiVersion: string;
  readonly kind: string;
  readonly name: string;
  /** Of one pod. Null if unknown, or if the workload saved nothing. */
  readonly requests: Readonly<Record<ResourceName, PodRequest | null>>;
}

export interface AppSavings extends ObjectRef, Totals {
  /** At the end of the period. This and `shard` are null if no scaler reports the App any more. */
  readonly state: string | null;
  readonly shard: string | null;
  /** The share of the period for which there is data, from 0 to 1. */
  readonly coverage: number;
  readonly keptAwake: readonly KeptAwake[];
  readonly workloads: readonly WorkloadSavings[];
}

export interface KeptAwake {
  readonly reason: string;
  readonly hours: number;
  /** Of the time for which the App was kept awake, from 0 to 1. */
  readonly share: number;
}

export interface SleeplessApp
  extends ObjectRef, Pick<AppSavings, "state" | "shard" | "observedHours" | "keptAwake"> {
  lastRequest?: AppReport["lastRequest"];
}

export interface SavingsReport {
  readonly prometheus: string;
  readonly from: string;
  readonly to: string;
  readonly hours: number;
  readonly stepSeconds: number;
  /** The share of the period for which there is data on any App, from 0 to 1. */
  readonly coverage: number;
  /** The first step with data. */
  readonly dataFrom: string | null;
  readonly prices: Prices;
  readonly total: Totals & { readonly apps: number };
  readonly namespaces: readonly (Totals & { readonly namespace: string; readonly apps: number })[];
  readonly apps: readonly AppSavings[];
  readonly neverSlept: readonly SleeplessApp[];
}

const GIB = 2 ** 30;
export const AMOUNT_FIELDS = { cpu: "cpuCoreHours", memory: "memoryGiBHours" } as const;

export function buildReport(
  prometheus: string,
  { period, sampled, timesWithData, apps: histories }: History,
  requests: Requests,
  prices: Prices,
): SavingsReport {
  const hours = period.seconds / 3600;
  const apps = histories.map((app) => appSavings(app, hours, requests, prices));
  const totalsOf = (some: readonly AppSavings[]): Totals & { apps: number } => ({
    apps: some.length,
    observedHours: sum(some.map((app) => app.observedHours)),
    asleepHours: sum(some.map((app) => app.asleepHours)),
    ...addUp(some, prices),
  });
  const namespaces = Array.from(
    Map.groupBy(apps, (app) => app.namespace),
    ([namespace, some]) => ({ namespace, ...totalsOf(some) }),
  );
  const neverSlept = apps
    .filter((_, i) => !histories[i]?.slept)
    .map(({ namespace, kind, name, state, shard, observedHours, keptAwake }) => ({
      namespace,
      kind,
      name,
      state,
      shard,
      observedHours,
      keptAwake,
    }));
  const [first] = timesWithData;
  return {
    prometheus,
    from: timeOf(period.end - period.seconds),
    to: timeOf(period.end),
    hours,
    stepSeconds: sampled.stepSeconds,
    coverage: round(hoursOf(timesWithData.length, sampled) / hours),
    dataFrom: first === undefined ? null : timeOf(first),
    prices,
    total: totalsOf(apps),
    namespaces: namespaces.sort((a, b) => bySavings(a, b) || byName(a, b)),
    apps: apps.sort((a, b) => bySavings(a, b) || byName(a, b)),
    // The Apps that still exist come first, since something can be done about them.
    neverSlept: neverSlept.sort(
      (a, b) => Number(!a.state) - Number(!b.state) || b.observedHours - a.observedHours || byName(a, b),
    ),
  };
}

function appSavings(app: AppHistory, periodHours: number, requests: Requests, prices: Prices): AppSavings {
  const workloads = app.workloads
    .map((workload) => workloadSavings(workload, requests, prices))
    .sort((a, b) => bySavings(a, b) || a.name.localeCompare(b.name));
  const awakeHours = app.keptAwake.reduce((total, { hours }) => total + hours, 0);
  return {
    namespace: app.namespace,
    kind: app.kind,
    name: app.name,
    state: app.state,
    shard: app.shard,
    coverage: round(app.observedHours / periodHours),
    observedHours: round(app.observedHours),
    asleepHours: round(app.asleepHours),
    ...addUp(workloads, prices),
    keptAwake: app.keptAwake
      .map(({ reason, hours }) => ({ reason, hours: round(hours), share: round(hours / awakeHours) }))
      .sort((a, b) => b.hours - a.hours || a.reason.localeCompare(b.reason)),
    workloads,
  };
}

function workloadSavings(workload: WorkloadHistory, all: Requests, prices: Prices): WorkloadSavings {
  const { apiVersion, kind, name, replicaHours } = workload;
  const requestOf = (resource: ResourceName): PodRequest | null =>
    (replicaHours > 0 && all[resource].get(workloadKey(workload))) || null;
  const requests = { cpu: requestOf("cpu"), memory: requestOf("memory") };
  const amountOf = (request: PodRequest | null, unit: number): number | null =>
    replicaHours === 0 ? 0 : request && round((replicaHours * request.amount) / unit);
  const saved = {
    replicaHours: round(replicaHours),
    cpuCoreHours: amountOf(requests.cpu, 1),
    memoryGiBHours: amountOf(requests.memory, GIB),
    incomplete: RESOURCES.filter((resource) => replicaHours > 0 && !requests[resource]),
  };
  return { apiVersion, kind, name, ...addUp([saved], prices), requests };
}

function addUp(parts: readonly Saved[], prices: Prices): Saved {
  const amounts = {
    cpuCoreHours: sumOfKnown(parts.map((part) => part.cpuCoreHours)),
    memoryGiBHours: sumOfKnown(parts.map((part) => part.memoryGiBHours)),
  };
  const costs = RESOURCES.flatMap((resource) => {
    const [price, amount] = [prices[resource], amounts[AMOUNT_FIELDS[resource]]];
    return price === undefined ? [] : [amount === null ? null : amount * price];
  });
  return {
    replicaHours: sum(parts.map((part) => part.replicaHours)),
    ...amounts,
    cost: costs.length > 0 ? sumOfKnown(costs) : undefined,
    incomplete: RESOURCES.filter((resource) => parts.some((part) => part.incomplete.includes(resource))),
  };
}

/** An unknown amount beside nothing but zeros is still unknown, and must not be shown as zero. */
function sumOfKnown(amounts: readonly (number | null)[]): number | null {
  const total = sum(amounts.map((amount) => amount ?? 0));
  return total === 0 && amounts.includes(null) ? null : total;
}

function sum(amounts: readonly number[]): number {
  return round(amounts.reduce((total, amount) => total + amount, 0));
}

/** Drops the noise of binary fractions, as in 0.30000000000000004, and keeps amounts that are merely small. */
function round(amount: number): number {
  return Number(amount.toPrecision(9));
}

function bySavings(a: Saved, b: Saved): number {
  const fields = ["cost", "cpuCoreHours", "memoryGiBHours", "replicaHours"] as const;
  return fields.map((field) => (b[field] ?? 0) - (a[field] ?? 0)).find((difference) => difference !== 0) ?? 0;
}

function byName(a: Partial<ObjectRef>, b: Partial<ObjectRef>): number {
  return `${a.namespace} ${a.name} ${a.kind}` < `${b.namespace} ${b.name} ${b.kind}` ? -1 : 1;
}

function timeOf(unixSeconds: number): string {
  return formatTime(unixSeconds * 1000);
}
