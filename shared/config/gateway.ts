import * as z from "zod";
import { DURATION_HINT, parseDuration } from "../api/duration.ts";
import type { HttpRouteTimeouts } from "../api/http-route.ts";
import { choice, flag, list, section, strictObject, stringMap } from "./fields.ts";
import { dnsLabel } from "./selection.ts";

const name = z.string({ error: "write a name" }).trim().min(1, { error: "write a name" });

const parentRef = strictObject({
  name,
  namespace: dnsLabel(63).optional(),
  sectionName: name.optional(),
  port: z.int().min(1).max(65_535).optional(),
  group: z.string().optional(),
  kind: name.optional(),
});

export function setsTimeout({ request, backendRequest }: HttpRouteTimeouts): boolean {
  return Boolean(request ?? backendRequest);
}

/** The Gateway API's durations are a subset of Go's: whole numbers of h, m, s and ms. */
const gatewayDuration = z
  .string({ error: DURATION_HINT })
  .regex(/^([0-9]{1,5}(h|m|s|ms)){1,4}$/, { error: "write whole numbers of h, m, s or ms, such as 1m30s" })
  .refine((spelled) => parseDuration(spelled) !== undefined, { error: DURATION_HINT })
  .optional();

/** The HTTPRoute CRD has the same validation rule. A request timeout of zero is no limit. */
function attemptFitsRequest({ request = "0s", backendRequest = "0s" }: HttpRouteTimeouts): boolean {
  return (parseDuration(backendRequest) ?? 0) <= (parseDuration(request) || Infinity);
}

/** A rule takes 16 filters, and a split may add 8 for its mirrors. */
const MAX_FILTERS = 8;
const MAX_PARENTS = 32;

export const gatewaySettings = section({
  parentRefs: list(parentRef)
    .refine((refs) => refs.length <= MAX_PARENTS, { error: `list at most ${MAX_PARENTS}` })
    .describe(
      "Gateways that generated HTTPRoutes attach to. With none, nothing is published and no Gateway API is needed.",
    ),
  allowedParentRefs: list(parentRef).describe(
    "Further parents that an object may pick with the annotation `shardgate.dev/parent-refs`.",
  ),
  mirror: choice(["interceptor", "gateway"]).describe(
    "Who copies requests to a mirror in another shard. `gateway` needs support for the RequestMirror filter.",
  ),
  supports: section({
    timeouts: flag(true).describe(
      "Give generated HTTPRoutes a request timeout that follows the route object's. Turn it off for a gateway that refuses the field, such as GKE's.",
    ),
    h2c: flag(true).describe(
      "Have the gateway speak HTTP/2 to the interceptors for apps that speak it, which gRPC needs. Turn it off for a gateway that refuses the appProtocol kubernetes.io/h2c.",
    ),
    hostPrecedence: flag(false).describe(
      "The gateway ranks an exact host above any wildcard, as Envoy Gateway does and Traefik does not. Only then does it speak HTTP/2 for wildcard hosts too.",
    ),
  }),
  routeTemplate: section({
    labels: stringMap().describe("Added to generated HTTPRoutes."),
    annotations: stringMap().describe("Added to generated HTTPRoutes."),
    filters: list(z.looseObject({ type: name }))
      .refine((filters) => filters.length <= MAX_FILTERS, { error: `list at most ${MAX_FILTERS}` })
      .describe("Gateway API filters for every rule."),
    timeouts: section({
      request: gatewayDuration.describe(
        "The gateway's limit on a whole request, in place of the one that follows the route object's. Leave time for a cold start.",
      ),
      backendRequest: gatewayDuration.describe(
        "The gateway's limit on one attempt. It too replaces the timeout that follows the route object's.",
      ),
    }).refine(attemptFitsRequest, {
      path: ["backendRequest"],
      error: "must not be longer than request, or the API server refuses every HTTPRoute; lower it",
    }),
  }),
});
