/** Reads what the scalers reported during a period, in a fixed number of queries. */
import type { ObjectRef } from "../cluster/objects.ts";
import { hoursOf, zoomIn, type Period } from "./period.ts";
import type { Prometheus, Series } from "./prometheus.ts";
import * as queries from "./queries.ts";

export interface WorkloadHistory extends ObjectRef {
  readonly apiVersion: string;
  /** The replicas that it would have had, times the hours for which it was at zero. */
  readonly replicaHours: number;
}

export interface AppHistory extends ObjectRef {
  /** At the end of the period. Null if no scaler reports the App any more. */
  state: string | null;
  /** The shard that reports that state. */
  shard: string | null;
  observedHours: number;
  asleepHours: number;
  slept: boolean;
  readonly keptAwake: { readonly reason: string; readonly hours: number }[];
  readonly workloads: WorkloadHistory[];
}

export interface History {
  readonly period: Period;
  /** The part of the period whose steps were looked at. There is no data before it. */
  readonly sampled: Period;
  /** The steps at which there is data for any App, in Unix seconds. */
  readonly timesWithData: readonly number[];
  readonly apps: readonly AppHistory[];
}

export function scopeOf(period: Period, namespaces?: readonly string[]): queries.QueryScope {
  return {
    namespaces: queries.matchNames(namespaces),
    seconds: period.seconds,
    step: `${period.stepSeconds}s`,
  };
}

export interface HistoryOptions {
  readonly namespace?: string | undefined;
  /** Keeps the period's step even if its data begins late. */
  readonly keepStep?: boolean;
}

/** The queries run one after another, because each can take much of Prometheus's memory. */
export async function readHistory(
  prometheus: Pick<Prometheus, "query">,
  period: Period,
  { namespace, keepStep }: HistoryOptions = {},
): Promise<History> {
  const namespaces = namespace ? [namespace] : undefined;
  const ask = (query: string): Promise<Series[]> => prometheus.query(query, period.end);
  const timesIn = async (part: Period): Promise<readonly number[]> => {
    const partScope = scopeOf(part, namespaces);
    return (await ask(queries.atEachStep(queries.anyData(partScope), partScope)))[0]?.times ?? [];
  };
  const times = await timesIn(period);
  const sampled = keepStep ? period : zoomIn(period, times[0]);
  const timesWithData = sampled === period ? times : await timesIn(sampled);

  const scope = scopeOf(sampled, namespaces);
  const apps = new Map<string, AppHistory>();
  const appOf = (labels: Series["labels"]): AppHistory => {
    const { route_namespace = "", app_kind: kind = "", app_name: name = "" } = labels;
    const key = `${kind}/${route_namespace}/${name}`;
    const app = apps.get(key) ?? {
      namespace: route_namespace,
      kind,
      name,
      state: null,
      shard: null,
      observedHours: 0,
      asleepHours: 0,
      slept: false,
      keptAwake: [],
      workloads: [],
    };
    apps.set(key, app);
    return app;
  };

  for (const { labels, value } of await ask(queries.observedSteps(scope)))
    appOf(labels).observedHours = hoursOf(value, sampled);
  for (const { labels, value } of await ask(queries.asleepSteps(scope)))
    Object.assign(appOf(labels), { asleepHours: hoursOf(value, sampled), slept: true });
  for (const { labels } of await ask(queries.everAsleep(scopeOf(period, namespaces))))
    appOf(labels).slept = true;
  for (const { labels } of await ask(queries.presentStates(scope))) {
    const app = appOf(labels);
    if (app.state === null || app.state === "Asleep")
      Object.assign(app, { state: labels.state ?? null, shard: labels.shard ?? null });
  }
  for (const { labels, value } of await ask(queries.keptAwakeSteps(scope)))
    appOf(labels).keptAwake.push({ reason: labels.reason ?? "", hours: hoursOf(value, sampled) });
  for (const { labels, value } of await ask(queries.savedReplicaSteps(scope))) {
    const app = appOf(labels);
    app.workloads.push({
      apiVersion: labels.workload_api_version ?? "",
      kind: labels.workload_kind ?? "",
      namespace: app.namespace,
      name: labels.workload_name ?? "",
      replicaHours: hoursOf(value, sampled),
    });
  }
  return { period, sampled, timesWithData, apps: [...apps.values()] };
}
