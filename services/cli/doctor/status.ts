import { REDIS_UNAVAILABLE } from "../../../shared/api/names.ts";
import { GATEWAY_API_OUTDATED } from "../../../shared/model/http-route-schema.ts";
import { HANDOVER_STUCK } from "../../../shared/ownership/handover.ts";
import type { InstalledShard } from "../cluster/shards.ts";
import { failed, ok, skipped, warning, type Outcome } from "./check.ts";

/** Where to look next, by a condition's reason. The condition's own message says what to change. */
const REMEDIES: Readonly<Record<string, string>> = {
  NoInterceptor: "see the Pods check",
  CRDMissing: "see the CRDs check",
  Forbidden: "see the RBAC check",
  GatewayMissing: "see the Gateway check",
  [REDIS_UNAVAILABLE]: "see the Redis check",
  [HANDOVER_STUCK]:
    '"shardgate status" lists the objects, and the health of the shards that should take them',
};

/** Shows the faults that the Shard's conditions report. The CRDs check says all that there is about an outdated Gateway API. */
export function checkStatus({ name, leader, draining, object }: InstalledShard): Outcome[] {
  if (leader === null) return [skipped("without a leader, the Shard's status is out of date")];
  const faults = (object.status?.conditions ?? [])
    .filter(({ type, status }) =>
      type === "Ready" ? status !== "True" : type === "Degraded" || type === HANDOVER_STUCK,
    )
    .filter(({ reason }) => reason !== GATEWAY_API_OUTDATED)
    .map(({ reason, message }) =>
      failed(`${reason}: ${message}`, REMEDIES[reason] ?? "see the controller's log"),
    );
  if (draining)
    faults.push(warning("the shard is drained", `"shardgate undrain ${name}" lets it take objects again`));
  return faults.length > 0 ? faults : [ok("serving")];
}
