/** Writes the series of scalers and of kube-state-metrics for a made-up past. Times are hours after `start`. */
import { STALE, type StoredSeries } from "./prometheus-server.ts";

type Labels = Record<string, string>;

export interface AppOfHistory {
  namespace: string;
  name: string;
  kind?: string;
  /** The replicas that each wakes to, by `Kind/name`. Without it, the App has one Deployment of its name and one replica. */
  workloads?: Record<string, number>;
}

export interface Scrapes {
  shard?: string;
  scaler?: string;
  intervalSeconds?: number;
  /** False if Prometheus itself stops at the end, and so cannot mark the series as stale. */
  marksStale?: boolean;
}

/** An App is `Asleep`, or else `Awake` for the given reason. */
export type Span = [from: number, to: number, asleepOrReason: string];

export interface PodOfHistory {
  namespace: string;
  name: string;
  /** `Kind/name`. A Deployment owns the pod through a ReplicaSet. */
  owner: string;
  from: number;
  to: number;
  containers: { cpu?: number; memory?: number; init?: "once" | "sidecar" }[];
}

export class SavingsHistory {
  readonly #start: number;
  readonly #series = new Map<string, Map<number, number | typeof STALE>>();

  /** `start` is in Unix seconds. */
  constructor(start: number) {
    this.#start = start;
  }

  get series(): StoredSeries[] {
    return Array.from(this.#series, ([labels, samples]) => ({
      labels: JSON.parse(labels),
      samples: [...samples].sort(([a], [b]) => a - b),
    }));
  }

  app(app: AppOfHistory, spans: Span[], scrapes: Scrapes = {}): this {
    const { namespace, name, kind = "HTTPScaledObject", workloads = { [`Deployment/${name}`]: 1 } } = app;
    const { shard = "general", scaler = "scaler-0" } = scrapes;
    const labels = { shard, pod: scaler, route_namespace: namespace, app_kind: kind, app_name: name };
    for (const [from, to, reason] of spans) {
      const add = (gauge: string, more: Labels, value = 1) =>
        this.#add(`shardgate_scaler_${gauge}`, { ...labels, ...more }, from, to, value, scrapes);
      const asleep = reason === "Asleep";
      add("app_state", { state: asleep ? "Asleep" : "Awake" });
      if (!asleep) add("kept_awake", { reason });
      for (const [workload, replicas] of Object.entries(workloads)) {
        const [workload_kind = "", workload_name = ""] = workload.split("/");
        const target = { workload_api_version: "apps/v1", workload_kind, workload_name };
        add("saved_replicas", target, asleep ? replicas : 0);
      }
    }
    return this;
  }

  /** Two replicas of kube-state-metrics report each pod. */
  pod({ namespace, name, owner, from, to, containers }: PodOfHistory): this {
    const [kind = "", ownerName = ""] = owner.split("/");
    const ownedBy = (owner_kind: string, owner_name: string) => ({
      owner_kind,
      owner_name,
      owner_is_controller: "true",
    });
    for (const instance of ["first", "second"]) {
      const add = (metric: string, labels: Labels, value = 1) =>
        this.#add(`kube_${metric}`, { instance, namespace, ...labels }, from, to, value, {
          intervalSeconds: 300,
        });
      const pod = { pod: name, uid: `${name}@${from}` };
      const replicaset = name.replace(/-\w+$/, "");
      add("pod_created", pod, this.#start + from * 3600);
      add("pod_owner", {
        ...pod,
        ...(kind === "Deployment" ? ownedBy("ReplicaSet", replicaset) : ownedBy(kind, ownerName)),
      });
      if (kind === "Deployment") add("replicaset_owner", { replicaset, ...ownedBy(kind, ownerName) });
      for (const [i, { init, ...requests }] of containers.entries()) {
        const container = { ...pod, container: `c${i}` };
        if (init)
          add("pod_init_container_info", {
            ...container,
            ...(init === "sidecar" && { restart_policy: "Always" }),
          });
        for (const [resource, amount] of Object.entries(requests)) {
          const labels = {
            ...container,
            node: "node-1",
            resource,
            unit: resource === "cpu" ? "core" : "byte",
          };
          add(`pod_${init ? "init_" : ""}container_resource_requests`, labels, amount);
        }
      }
    }
    return this;
  }

  /** The scrapes fall 7 s after the span's start, so that none is on a step. */
  #add(metric: string, labels: Labels, from: number, to: number, value: number, scrapes: Scrapes): void {
    const { intervalSeconds = 60, marksStale = true } = scrapes;
    const key = JSON.stringify({ __name__: metric, ...labels });
    const samples = this.#series.get(key) ?? new Map<number, number | typeof STALE>();
    this.#series.set(key, samples);
    const timeOf = (hours: number) => this.#start + Math.round(hours * 3600) + 7;
    for (let time = timeOf(from); time < timeOf(to); time += intervalSeconds) samples.set(time, value);
    if (marksStale && !samples.has(timeOf(to))) samples.set(timeOf(to), STALE);
  }
}
