/** What the cluster's HTTPRoute CRD can store. Each function takes the schema of its spec, and without one assumes a current CRD. */
import type { HttpRouteRule } from "../api/http-route.ts";
import { diagnosis, type Diagnosis } from "../api/meta.ts";
import { setsTimeout } from "../config/gateway.ts";
import type { Config } from "../config/schema.ts";
import { prune, type Schema } from "../kube/openapi.ts";

export const GATEWAY_API_OUTDATED = "GatewayAPIOutdated";

/** In the standard channel, v1.2 brought `timeouts` and 64 matches a rule, and v1.3 a mirror's `percent`. */
const MINIMUM_VERSION = "v1.3";
const MATCHES_PER_RULE = 64;
const PARTIAL_MIRROR = { requestMirror: { percent: 1 } };

export function matchesPerRule(schema: Schema | undefined): number {
  const allowed = schema?.properties?.rules?.items?.properties?.matches?.maxItems;
  return Math.min(allowed ?? Infinity, MATCHES_PER_RULE);
}

export function keepsMirrorPercent(schema: Schema | undefined): boolean {
  return prunedFields(schema, { filters: [PARTIAL_MIRROR] }).length === 0;
}

/** Reports the fields that a shard with these settings would write, but that the CRD lacks. */
export function findSchemaProblem(
  schema: Schema | undefined,
  gateway: Config["gateway"],
): Diagnosis | undefined {
  const { filters, timeouts } = gateway.routeTemplate;
  const wantsTimeouts = gateway.supports.timeouts || setsTimeout(timeouts);
  const missing = prunedFields(schema, {
    timeouts: wantsTimeouts ? { request: "0s" } : undefined,
    filters: gateway.mirror === "gateway" ? [PARTIAL_MIRROR] : undefined,
  });
  const faults = missing.map((field) => `lacks ${field}`);
  if (matchesPerRule(schema) < MATCHES_PER_RULE)
    faults.push(`allows ${matchesPerRule(schema)} matches a rule`);
  if (faults.length > 0) {
    const remedy = `upgrade the Gateway API's CRDs to ${MINIMUM_VERSION} or later`;
    return diagnosis(GATEWAY_API_OUTDATED, `the HTTPRoute CRD ${faults.join(", ")}`, remedy);
  }

  const unknown = prunedFields(schema, { filters });
  if (unknown.length === 0) return undefined;
  const remedy = "correct gateway.routeTemplate.filters, or upgrade the Gateway API's CRDs";
  return diagnosis(GATEWAY_API_OUTDATED, `the HTTPRoute CRD lacks ${unknown.join(", ")}`, remedy);
}

function prunedFields(schema: Schema | undefined, rule: HttpRouteRule): string[] {
  const fields = new Set<string>();
  prune(schema, { rules: [rule] }, (path) => fields.add(["spec", ...path].join(".")));
  return [...fields];
}
