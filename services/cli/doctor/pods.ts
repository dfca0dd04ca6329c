import type { KubeObject } from "../../../shared/api/meta.ts";
import { COMPONENTS, componentName, type Component } from "../../../shared/api/names.ts";
import { DEPLOYMENTS } from "../../../shared/api/resources.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { hostOf, readScalerLeader, type InstalledShard } from "../cluster/shards.ts";
import { failed, ok, skipped, warning, type Outcome } from "./check.ts";

interface Deployment extends KubeObject {
  spec: { replicas?: number };
  status?: { readyReplicas?: number };
}

export async function checkPods(cluster: Cluster, shard: InstalledShard): Promise<Outcome[]> {
  const read = async (component: Component): Promise<{ ready: number; wanted: number; text: string }> => {
    const name = componentName(shard.name, component);
    const deployment = await cluster.kube.get<Deployment>(DEPLOYMENTS, shard.namespace, name);
    const [ready, wanted] = [deployment?.status?.readyReplicas ?? 0, deployment?.spec.replicas ?? 0];
    return { ready, wanted, text: `${component} ${deployment ? `${ready}/${wanted}` : "missing"}` };
  };
  const counts = await Promise.all(COMPONENTS.filter((each) => hostOf(shard, each) === each).map(read));
  const message = `ready: ${counts.map(({ text }) => text).join(", ")}`;
  const remedy = `see "kubectl describe deployments,pods -n ${shard.namespace}"; "helm upgrade" restores a Deployment`;
  if (counts.some(({ ready }) => ready === 0)) return [failed(message, remedy)];
  return [counts.some(({ ready, wanted }) => ready < wanted) ? warning(message, remedy) : ok(message)];
}

export async function checkLeaders(cluster: Cluster, shard: InstalledShard): Promise<Outcome[]> {
  const leaders = [
    ["controller", shard.leader, "changes wait"],
    ["scaler", await readScalerLeader(cluster, shard), "apps are only woken"],
  ] as const;
  const faults = leaders.flatMap(([component, leader, effect]) => {
    const logs = `kubectl logs -n ${shard.namespace} deployment/${componentName(shard.name, hostOf(shard, component))}`;
    return leader === null ? failed(`no ${component} leads, so ${effect}`, `see "${logs}"`) : [];
  });
  if (faults.length > 0) return faults;
  const names = leaders.map(([, leader]) => leader);
  return [names.includes(undefined) ? skipped("you may not read the Leases") : ok(names.join(", "))];
}
