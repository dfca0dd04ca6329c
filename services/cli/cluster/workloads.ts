/** The counts and the readiness of an App's workloads. */
import { ENDPOINT_SLICES, SERVICES } from "../../../shared/api/resources.ts";
import {
  type EndpointSlice,
  isFrontSlice,
  type Service,
  SERVICE_NAME_LABEL,
  servingAddresses,
} from "../../../shared/kube/backends.ts";
import type { ScaleClient } from "../../../shared/kube/scale.ts";
import type { Step } from "../../../shared/model/environment.ts";
import type { Cluster } from "./cluster.ts";

export interface Workloads {
  /** The names of the Services that have a ready pod which is not stopping, and of those that lead out of the cluster. */
  readonly readyServices: ReadonlySet<string>;
  /** By the step's key. Undefined if the workload cannot be read. */
  readonly replicas: ReadonlyMap<string, number | undefined>;
}

export async function readWorkloads(
  cluster: Cluster,
  scales: ScaleClient,
  namespace: string,
  steps: readonly Step[],
): Promise<Workloads> {
  const [slices, services, replicas] = await Promise.all([
    cluster.list<EndpointSlice>(ENDPOINT_SLICES, { namespace }),
    cluster.list<Service>(SERVICES, { namespace }),
    Promise.all(
      steps.map(async ({ key, workload }) => [key, await scales.replicasIfScalable(workload)] as const),
    ),
  ]);
  return { readyServices: readyServicesOf(services, slices), replicas: new Map(replicas) };
}

export function readyServicesOf(services: readonly Service[], slices: readonly EndpointSlice[]): Set<string> {
  const withPods = slices.filter((slice) => !isFrontSlice(slice) && servingAddresses(slice).length > 0);
  const external = services.filter(({ spec }) => spec.type === "ExternalName");
  return new Set([
    ...withPods.flatMap(({ metadata }) => metadata.labels?.[SERVICE_NAME_LABEL] ?? []),
    ...external.map(({ metadata }) => metadata.name),
  ]);
}

/** Tells whether a Service can serve. The pods of a workload that has just been set to zero look ready for a moment more. */
export function readinessOf(
  steps: readonly Step[],
  { readyServices, replicas }: Workloads,
): (service: string) => boolean {
  return (service) =>
    readyServices.has(service) &&
    steps.some((step) => step.service === service && replicas.get(step.key) !== 0);
}
