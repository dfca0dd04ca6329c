import {
  ENVIRONMENTS,
  HTTP_ROUTES,
  qualifiedName,
  REFERENCE_GRANTS,
  ROUTE_RESOURCES,
  SCALED_OBJECTS,
  SHARDS,
  TRAFFIC_SPLITS,
  type Resource,
} from "../../../shared/api/resources.ts";
import type { Config } from "../../../shared/config/schema.ts";
import { Discovery } from "../../../shared/kube/discovery.ts";
import { findSchemaProblem } from "../../../shared/model/http-route-schema.ts";
import { readSpecSchema } from "../../../shared/kube/openapi.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { failed, ok, type Outcome, warning } from "./check.ts";

interface Need {
  readonly resources: readonly Resource[];
  readonly neededBy?: (config: Config) => boolean;
  readonly remedy: string;
}

const NEEDS: readonly Need[] = [
  { resources: [SHARDS, TRAFFIC_SPLITS], remedy: "install the platform chart, with crds.shardgate=true" },
  {
    resources: ROUTE_RESOURCES,
    remedy: "install the platform chart with crds.routeObjects=true, or upgrade the KEDA HTTP add-on's CRDs",
  },
  {
    resources: [HTTP_ROUTES, REFERENCE_GRANTS],
    neededBy: ({ gateway }) => gateway.parentRefs.length > 0,
    remedy: "install the Gateway API's standard channel, or empty gateway.parentRefs",
  },
  {
    resources: [SCALED_OBJECTS],
    neededBy: ({ scaling }) => scaling.mode === "keda",
    remedy: "install KEDA, or set scaling.mode to native",
  },
];

/** Reads discovery and not the CRDs: every user may read it, and it lists only the versions that are served. */
export async function checkCrds({ kube }: Cluster, configs: readonly Config[]): Promise<Outcome[]> {
  const discovery = new Discovery(kube);
  const needs = NEEDS.filter(({ neededBy }) => !neededBy || configs.some(neededBy));
  const faults: Outcome[] = [];
  for (const { resources, remedy } of needs) {
    const found = await Promise.all(
      resources.map(({ apiVersion, kind }) => discovery.find(apiVersion, kind)),
    );
    const missing = resources.filter((_, i) => !found[i]);
    const names = missing.map(
      (resource) => `${qualifiedName(resource)} ${resource.apiVersion.split("/")[1]}`,
    );
    if (missing.length > 0) faults.push(failed(`the cluster does not serve ${names.join(", ")}`, remedy));
  }
  const kinds = needs.flatMap(({ resources }) => resources.map(({ kind }) => kind));
  if (await discovery.find(ENVIRONMENTS.apiVersion, ENVIRONMENTS.kind))
    return faults.length > 0 ? faults : [ok([...kinds, ENVIRONMENTS.kind].join(", "))];
  // Shards work without this CRD.
  const optional = warning(
    `the cluster does not serve ${qualifiedName(ENVIRONMENTS)}, so no Environment can be created`,
    "upgrade the platform chart, with crds.shardgate=true",
  );
  return [...(faults.length > 0 ? faults : [ok(kinds.join(", "))]), optional];
}

/** Has an outcome only if the HTTPRoute CRD lacks something that one of the shards would use. */
export async function checkHttpRouteCrd({ kube }: Cluster, configs: readonly Config[]): Promise<Outcome[]> {
  const gateways = configs.map(({ gateway }) => gateway).filter(({ parentRefs }) => parentRefs.length > 0);
  if (gateways.length === 0) return [];
  const schema = await readSpecSchema(kube, HTTP_ROUTES);
  const problems = gateways.flatMap((gateway) => findSchemaProblem(schema, gateway) ?? []);
  const distinct = new Map(problems.map((problem) => [problem.message, problem]));
  return [...distinct.values()].map(({ reason, fault, remedy }) => failed(`${reason}: ${fault}`, remedy));
}
