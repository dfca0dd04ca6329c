/** Gateways send to the pods behind an app's own Service until they learn that those are stopping, as in any rollout. */
import type { PodWorkload } from "./pod-workload.ts";

export const PRE_STOP = { preStop: { sleep: { seconds: 5 } } };

export function hasPreStop({ spec }: PodWorkload): boolean {
  return spec.template.spec.containers.some(({ lifecycle }) => lifecycle?.preStop);
}
