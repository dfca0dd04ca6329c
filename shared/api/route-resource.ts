/** HTTPScaledObject and InterceptorRoute as the API server stores them. The CRDs are generated from these schemas. */
import * as z from "zod";
import type { Condition, KubeObject } from "./meta.ts";

const int32 = z.int32();
const rule = (expression: string, message: string): z.GlobalMeta => ({
  "x-kubernetes-validations": [{ rule: expression, message }],
});
const ONE_PORT = rule("has(self.port) != has(self.portName)", "set either port or portName");

/**
 * A field that is easily written for `plural`. Without validation the API server drops an unknown field, and a rule without
 * hosts or paths takes every request. So the field is in the schema, with a rule that refuses it.
 */
const mistakenFor = (plural: string): z.ZodOptional<z.ZodString> =>
  z
    .string()
    .meta(rule("false", `this field does not exist; write the list ${plural} instead`))
    .optional()
    .describe(`Always refused; use ${plural}.`);

const port = {
  port: int32.optional().describe("Port of the Service, by number."),
  portName: z.string().optional().describe("Port of the Service, by name."),
};
const hosts = z
  .array(z.string())
  .optional()
  .describe("Host names; `*.example.com` covers any depth, `*` any host.");
const headers = z
  .array(z.object({ name: z.string().min(1), value: z.string().optional() }))
  .meta({ "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"] })
  .optional()
  .describe("Headers that a request must all carry. One without a value need only be present.");
const rateWindow = {
  window: z.string().default("1m").describe("Time over which the rate is averaged."),
  granularity: z.string().default("1s").describe("Size of the window's buckets."),
};

export const httpScaledObjectSpec = z.object({
  hosts,
  host: mistakenFor("hosts"),
  pathPrefix: mistakenFor("pathPrefixes"),
  pathPrefixes: z.array(z.string()).optional().describe("Path prefixes, matched by whole segments."),
  headers,
  scaleTargetRef: z
    .object({
      apiVersion: z.string().optional().describe("Of the workload; apps/v1 if unset."),
      kind: z.string().optional().describe("Of the workload; Deployment if unset."),
      name: z.string().optional().describe("Of the workload."),
      service: z.string().describe("Service that receives the requests."),
      ...port,
    })
    .meta(ONE_PORT)
    .describe("The workload to scale and the Service in front of it."),
  coldStartTimeoutFailoverRef: z
    .object({ service: z.string(), ...port, timeoutSeconds: int32.default(30) })
    .meta(ONE_PORT)
    .optional()
    .describe("Service that answers when the app is not ready within timeoutSeconds."),
  replicas: z
    .object({ min: int32.optional(), max: int32.optional() })
    .optional()
    .describe("Bounds; 0 to 100 if unset."),
  targetPendingRequests: int32
    .optional()
    .describe("Older spelling of scalingMetric.concurrency.targetValue."),
  scaledownPeriod: int32
    .optional()
    .describe("Seconds without traffic before the app goes to replicas.min; 300 if unset."),
  initialCooldownPeriod: int32
    .optional()
    .describe("Seconds after creation in which the app is not put to sleep."),
  scalingMetric: z
    .object({
      concurrency: z.object({ targetValue: int32.default(100) }).optional(),
      requestRate: z.object({ targetValue: int32.default(100), ...rateWindow }).optional(),
    })
    .optional()
    .describe("Load that one replica should carry: open requests, or requests a second."),
  timeouts: z
    .object({
      conditionWait: z.string().optional().describe("How long a request is held for a cold app."),
      responseHeader: z.string().optional().describe("How long the app may take to begin its answer."),
    })
    .optional(),
});

const routingRule = z.object({
  hosts,
  host: mistakenFor("hosts"),
  path: mistakenFor("paths"),
  paths: z
    .array(z.object({ value: z.string().min(1) }))
    .optional()
    .describe("Path prefixes, matched by whole segments."),
  headers,
});

const staticResponse = z
  .object({
    statusCode: int32.min(100).max(599).optional(),
    headers: z.record(z.string(), z.string()).optional(),
    body: z.string().max(32768).optional(),
    bodyFromConfigMap: z
      .object({ name: z.string().min(1), key: z.string().optional() })
      .optional()
      .describe(
        "A ConfigMap labelled http.keda.sh/response-body=true. Without a key, the request's path picks one.",
      ),
  })
  .meta(rule("!(has(self.body) && has(self.bodyFromConfigMap))", "set body or bodyFromConfigMap, not both"));

export const interceptorRouteSpec = z.object({
  target: z
    .object({ service: z.string().min(1), ...port })
    .meta(ONE_PORT)
    .describe("Service that receives the requests."),
  rules: z.array(routingRule).optional().describe("A request that matches any rule goes to the target."),
  scalingMetric: z
    .object({
      concurrency: z.object({ targetValue: int32.min(1) }).optional(),
      requestRate: z.object({ targetValue: int32.min(1), ...rateWindow }).optional(),
    })
    .meta(rule("has(self.concurrency) || has(self.requestRate)", "set concurrency, requestRate or both"))
    .describe("Load that one replica should carry. With both set, the larger demand wins."),
  coldStart: z
    .object({
      fallback: z
        .object({ service: z.object({ name: z.string().min(1), ...port }).meta(ONE_PORT) })
        .optional()
        .describe("Service that answers when the app is not ready within the readiness timeout."),
      placeholder: z
        .object({ response: staticResponse })
        .optional()
        .describe("Answer given while the app is cold."),
      maxPendingRequests: int32
        .min(1)
        .optional()
        .describe("Most requests that one interceptor replica holds."),
      overflow: z.enum(["Reject", "Placeholder"]).optional().describe("Answer beyond maxPendingRequests."),
    })
    .optional(),
  staticRoutes: z
    .array(
      z.object({
        rules: z.array(routingRule).min(1),
        response: staticResponse,
        responseMode: z.enum(["Always", "WhenUnavailable"]).default("WhenUnavailable"),
      }),
    )
    .optional()
    .describe("Requests that are never counted and never wake the app. The first match wins."),
  timeouts: z
    .object({
      request: z.string().optional().describe("Limit on the whole request."),
      readiness: z.string().optional().describe("How long a request is held for a cold app."),
      responseHeader: z.string().optional().describe("How long the app may take to begin its answer."),
    })
    .optional()
    .describe("Durations such as 30s; 0s turns one off."),
});

export type HttpScaledObjectSpec = z.input<typeof httpScaledObjectSpec>;
export type InterceptorRouteSpec = z.input<typeof interceptorRouteSpec>;
export type RoutingRuleSpec = z.input<typeof routingRule>;
export type StaticResponseSpec = z.input<typeof staticResponse>;

/** The status has only fields that the add-on's own CRDs have too. The two `target` fields exist on HTTPScaledObject alone. */
export interface RouteStatus {
  conditions?: Condition[];
  targetService?: string;
  targetWorkload?: string;
}

export interface HttpScaledObject extends KubeObject {
  kind: "HTTPScaledObject";
  spec?: HttpScaledObjectSpec;
  status?: RouteStatus;
}

export interface InterceptorRoute extends KubeObject {
  kind: "InterceptorRoute";
  spec?: InterceptorRouteSpec;
  status?: RouteStatus;
}

export type RouteResource = HttpScaledObject | InterceptorRoute;

/** Gives the name of the object's Service, even if the rest of its spec does not parse. */
export function serviceNameOf(resource: RouteResource): string {
  const target = resource.kind === "InterceptorRoute" ? resource.spec?.target : resource.spec?.scaleTargetRef;
  return target?.service.trim() ?? "";
}
