/** Finds what one pod of each workload requests: from its template, or else from the pods that Prometheus remembers. */
import type { V1PodSpec } from "@kubernetes/client-node";
import { namespaceOf, type KubeObject } from "../../../shared/api/meta.ts";
import { qualifiedName, type Resource } from "../../../shared/api/resources.ts";
import { Discovery } from "../../../shared/kube/discovery.ts";
import { hasStatus } from "../../../shared/kube/error.ts";
import { FairLimiter } from "../../../shared/runtime/fair-limiter.ts";
import { messageOf } from "../../../shared/runtime/log.ts";
import type { Cluster } from "../cluster/cluster.ts";
import type { ObjectRef } from "../cluster/objects.ts";
import { scopeOf, type History, type WorkloadHistory } from "./history.ts";
import { requestOf } from "./pod-requests.ts";
import type { Prometheus } from "./prometheus.ts";
import { podRequests, type ResourceName } from "./queries.ts";

export interface PodRequest {
  /** In cores or bytes. */
  readonly amount: number;
  readonly source: "template" | "kube-state-metrics";
}

/** For each resource, by `workloadKey`. A workload whose request is unknown is absent. */
export type Requests = Record<ResourceName, Map<string, PodRequest>>;

interface Workload extends KubeObject {
  readonly spec?: { readonly template?: { readonly spec?: V1PodSpec } };
}

export const RESOURCES: readonly ResourceName[] = ["cpu", "memory"];

/** The query repeats the namespaces eight times, and proxies refuse long URLs. With more than this, it reads them all. */
const MAX_NAMESPACES_LENGTH = 400;

export function workloadKey({ kind, namespace, name }: ObjectRef): string {
  return `${kind.toLowerCase()}/${namespace}/${name}`;
}

export async function readTemplateRequests(cluster: Cluster, history: History): Promise<Requests> {
  const requests: Requests = { cpu: new Map(), memory: new Map() };
  const discovery = new Discovery(cluster.kube);
  const byKind = Map.groupBy(savingWorkloads(history), ({ apiVersion, kind }) => `${apiVersion} ${kind}`);
  for (const [type, workloads] of byKind) {
    const [apiVersion = "", kind = ""] = type.split(" ");
    try {
      const resource = await discovery.find(apiVersion, kind);
      for (const object of resource ? await readWorkloads(cluster, resource, workloads) : []) {
        const key = workloadKey({ kind, namespace: namespaceOf(object), name: object.metadata.name });
        for (const name of RESOURCES) {
          const amount = requestOf(object.spec?.template?.spec, name);
          if (amount !== undefined) requests[name].set(key, { amount, source: "template" });
        }
      }
    } catch (error) {
      cluster.warn(`cannot read ${type} (${messageOf(error)}), so those requests may be unknown`);
    }
  }
  return requests;
}

/** Adds the requests that are still unknown, such as those of a deleted workload. */
export async function addRecordedRequests(
  requests: Requests,
  prometheus: Pick<Prometheus, "query">,
  history: History,
): Promise<void> {
  for (const resource of RESOURCES) {
    const known = requests[resource];
    const namespaces = namespacesOf(savingWorkloads(history).filter((one) => !known.has(workloadKey(one))));
    if (namespaces.length === 0) continue;
    const scope = scopeOf(
      history.period,
      namespaces.join().length > MAX_NAMESPACES_LENGTH ? undefined : namespaces,
    );
    for (const { labels, value } of await prometheus.query(
      podRequests(resource, scope),
      history.period.end,
    )) {
      const { route_namespace: namespace = "", workload_kind: kind = "", workload_name: name = "" } = labels;
      const key = workloadKey({ kind, namespace, name });
      if (!known.has(key)) known.set(key, { amount: value, source: "kube-state-metrics" });
    }
  }
}

function savingWorkloads({ apps }: History): WorkloadHistory[] {
  return apps.flatMap(({ workloads }) => workloads).filter(({ replicaHours }) => replicaHours > 0);
}

function namespacesOf(workloads: readonly WorkloadHistory[]): string[] {
  return [...new Set(workloads.map(({ namespace }) => namespace))];
}

/** Takes one list if the user may. A tenant may list only its own namespace, and the operator's role may only get. */
async function readWorkloads(
  cluster: Cluster,
  resource: Resource,
  wanted: readonly WorkloadHistory[],
): Promise<Workload[]> {
  const namespaces = namespacesOf(wanted);
  try {
    return await cluster.list<Workload>(resource, {
      namespace: namespaces.length > 1 ? undefined : namespaces[0],
    });
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
  }
  const limiter = new FairLimiter();
  const reads = wanted.map(({ namespace, name }) =>
    cluster.ifAllowed(
      limiter.run(namespace, () => cluster.kube.get<Workload>(resource, namespace, name)),
      `get ${qualifiedName(resource)} in ${namespaces.length > 1 ? "some namespaces" : namespace}`,
      "their requests may be unknown",
    ),
  );
  return (await Promise.all(reads)).filter((workload) => workload !== undefined);
}
