import { ADMISSION_POLICY_BINDINGS } from "../../../shared/api/resources.ts";
import type { Config } from "../../../shared/config/schema.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { some } from "../terminal/text.ts";
import { ok, type Outcome, warning } from "./check.ts";

/** An admission policy of the platform chart, which confines a right that some shards have. */
interface Policy {
  readonly name: string;
  readonly isNeeded: (config: Config) => boolean;
  readonly right: string;
}

export const FRONT_SLICES: Policy = {
  name: "shardgate-front-slices",
  isNeeded: ({ frontServices }) => frontServices.enabled,
  right: "write any EndpointSlice",
};

export const DELETION_COST: Policy = {
  name: "shardgate-deletion-cost",
  isNeeded: ({ scaling }) => scaling.chooseVictims,
  right: "change any Pod",
};

export async function checkPolicy(
  { kube }: Cluster,
  policy: Policy,
  configs: readonly Config[],
): Promise<Outcome[]> {
  const names = configs.filter(policy.isNeeded).map(({ shard }) => shard.name);
  if (names.length === 0) return [];
  if (await kube.get(ADMISSION_POLICY_BINDINGS, "", policy.name))
    return [ok(`the admission policy ${policy.name} is bound`)];
  const fault = `no admission policy confines ${some(names)}, which may ${policy.right} of their namespaces`;
  return [warning(fault, "upgrade the platform chart, with admissionPolicy: true")];
}
