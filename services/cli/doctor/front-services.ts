import { DEPLOYMENTS, STATEFUL_SETS } from "../../../shared/api/resources.ts";
import { frontsOwnService } from "../../../shared/model/front-service.ts";
import { routeInForce } from "../../../shared/model/last-valid-spec.ts";
import type { Cluster } from "../cluster/cluster.ts";
import type { ObjectInNamespace } from "../cluster/objects.ts";
import type { PodWorkload } from "../cluster/pod-workload.ts";
import { hasPreStop, PRE_STOP } from "../cluster/pre-stop.ts";
import { some } from "../terminal/text.ts";
import { ok, type Outcome, warning } from "./check.ts";

export async function checkPreStop(
  { kube }: Cluster,
  objects: readonly ObjectInNamespace[],
): Promise<Outcome[]> {
  const routes = objects.flatMap(({ object }) => routeInForce(object) ?? []).filter(frontsOwnService);
  if (routes.length === 0) return [];
  const abrupt = new Set<string>();
  for (const {
    namespace,
    scaling: { workload },
  } of routes) {
    const resource = [DEPLOYMENTS, STATEFUL_SETS].find(({ kind }) => kind === workload?.kind);
    const object = resource && workload && (await kube.get<PodWorkload>(resource, namespace, workload.name));
    if (object && !hasPreStop(object)) abrupt.add(`${namespace}/${object.metadata.name}`);
  }
  if (abrupt.size === 0) return [ok("each app behind its own Service has a preStop hook")];
  const fault = `a request can fail as these apps go to sleep, because their pods stop at once: ${some([...abrupt])}`;
  return [warning(fault, `give each one's container the lifecycle ${JSON.stringify(PRE_STOP)}`)];
}
