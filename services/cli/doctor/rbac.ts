import { Readable } from "node:stream";
import { componentName, COMPONENTS, SYSTEM_NAMESPACE, type Component } from "../../../shared/api/names.ts";
import * as kinds from "../../../shared/api/resources.ts";
import type { Config } from "../../../shared/config/schema.ts";
import { PODS } from "../../../shared/kube/pods.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { hostOf, type InstalledShard } from "../cluster/shards.ts";
import { APP_RESOURCES } from "../cluster/target.ts";
import { count, some } from "../terminal/text.ts";
import { failed, ok, type Outcome } from "./check.ts";

/** One request that a component must be allowed. Without a namespace, it is cluster-wide. */
export interface Permission {
  readonly component: Component;
  readonly verb: string;
  readonly group: string;
  readonly resource: string;
  readonly subresource?: string | undefined;
  readonly name?: string | undefined;
  readonly namespace?: string | undefined;
}

const WATCH = ["list", "watch"];
const MANAGE = [...WATCH, "create", "patch", "delete"];

/** Asks the API server about each ServiceAccount, so that a deleted binding and an edited role both show. */
export async function checkRbac(
  cluster: Cluster,
  shard: InstalledShard,
  config: Config,
  progress: (message: string) => void,
): Promise<Outcome[]> {
  const hasEnvironments = shard.knowsEnvironments && (await cluster.serves(kinds.ENVIRONMENTS));
  const needed = neededPermissions(config, shard.namespace).filter(
    ({ resource }) => hasEnvironments || resource !== kinds.ENVIRONMENTS.plural,
  );
  let reviewed = 0;
  const isDenied = async (permission: Permission): Promise<boolean> => {
    progress(`permission ${++reviewed} of ${needed.length}`);
    return !(await isAllowed(cluster, shard, permission));
  };
  const denied: Permission[] = await Readable.from(needed).filter(isDenied, { concurrency: 16 }).toArray();
  if (denied.length === 0) return [ok(`${count(needed.length, "permission")} granted`)];

  const release = shard.object.metadata.labels?.["app.kubernetes.io/instance"] ?? shard.name;
  const remedy = `restore the roles: "helm upgrade ${release} CHART -n ${shard.namespace} --reuse-values", or a sync`;
  const byComponent = Map.groupBy(denied, ({ component }) => component);
  return [...byComponent].map(([component, missing]) =>
    failed(`the ${component} may not ${some(missing.map(describe))}`, remedy),
  );
}

/** The permissions that the shard cannot work without. A test compares them with the chart's roles. */
export function neededPermissions(
  { shard, selector, gateway, scaling, frontServices }: Config,
  own: string,
): Permission[] {
  const needed: Permission[] = [];
  const served = selector.namespaces ?? [undefined];
  const system = [SYSTEM_NAMESPACE];
  const need = (
    component: Component,
    verbs: readonly string[],
    { apiVersion, plural }: Omit<kinds.Resource, "kind">,
    namespaces: readonly (string | undefined)[],
    part: Pick<Permission, "subresource" | "name"> = {},
  ): void => {
    const group = kinds.groupOf(apiVersion);
    for (const namespace of namespaces)
      for (const verb of verbs) needed.push({ component, verb, group, resource: plural, namespace, ...part });
  };

  for (const component of COMPONENTS) {
    need(component, WATCH, kinds.SHARDS, system);
    for (const kind of APP_RESOURCES) need(component, WATCH, kind, served);
    if (!selector.namespaceSelector) continue;
    if (!selector.namespaces) need(component, WATCH, kinds.NAMESPACES, served);
    for (const name of selector.namespaces ?? [])
      need(component, ["get"], kinds.NAMESPACES, [name], { name });
  }

  for (const kind of APP_RESOURCES) {
    need("controller", ["patch"], kind, served);
    need("controller", ["patch"], kind, served, { subresource: "status" });
  }
  need("controller", WATCH, kinds.SERVICES, served);
  need("controller", WATCH, kinds.TRAFFIC_SPLITS, served);
  need("controller", WATCH, kinds.ENDPOINT_SLICES, [own]);
  need("controller", [...WATCH, "create"], kinds.LEASES, system);
  need("controller", ["patch"], kinds.LEASES, system, { name: componentName(shard.name, "controller") });
  need("controller", ["patch"], kinds.SHARDS, system, { subresource: "status", name: shard.name });
  if (gateway.parentRefs.length > 0) {
    need("controller", MANAGE, kinds.HTTP_ROUTES, served);
    need("controller", MANAGE, kinds.REFERENCE_GRANTS, [own]);
  }
  if (frontServices.enabled) need("controller", MANAGE, kinds.ENDPOINT_SLICES, served);
  if (scaling.mode === "keda") need("controller", MANAGE, kinds.SCALED_OBJECTS, served);

  for (const kind of [kinds.SERVICES, kinds.ENDPOINT_SLICES, kinds.TRAFFIC_SPLITS])
    need("interceptor", WATCH, kind, served);

  need("scaler", ["patch"], kinds.ENVIRONMENTS, served, { subresource: "status" });
  need("scaler", WATCH, kinds.ENDPOINT_SLICES, [...served, own]);
  for (const kind of [kinds.HPAS, kinds.SERVICES, kinds.HTTP_ROUTES, kinds.GRPC_ROUTES])
    need("scaler", WATCH, kind, served);
  need("scaler", ["patch"], kinds.LEASES, [own], { name: componentName(shard.name, "scaler") });
  const extra = scaling.extraWorkloads.map(({ apiGroup, resource }) => ({
    apiVersion: `${apiGroup}/v1`,
    plural: resource,
  }));
  for (const kind of [kinds.DEPLOYMENTS, kinds.STATEFUL_SETS, ...extra])
    need("scaler", ["get", "patch"], kind, served, { subresource: "scale" });
  if (scaling.chooseVictims) need("scaler", ["patch"], PODS, served);
  return needed;
}

async function isAllowed(
  { kube }: Cluster,
  shard: InstalledShard,
  { component, ...request }: Permission,
): Promise<boolean> {
  const spec = {
    user: `system:serviceaccount:${shard.namespace}:${componentName(shard.name, hostOf(shard, component))}`,
    groups: ["system:serviceaccounts", `system:serviceaccounts:${shard.namespace}`, "system:authenticated"],
    resourceAttributes: request,
  };
  const path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
  const review = await kube.call<{ status: { allowed: boolean } }>({ method: "POST", path, body: { spec } });
  return review.status.allowed;
}

function describe({ verb, resource, subresource, namespace }: Permission): string {
  return `${verb} ${resource}${subresource ? `/${subresource}` : ""} ${namespace ? `in ${namespace}` : "cluster-wide"}`;
}
