import { type Front, frontOf } from "./front.ts";
import { DNS_LABEL } from "./host.ts";
import { HEADER_NAME, parseMatches, type Rule } from "./match.ts";
import { createdAt, keyOf, namespaceOf, type Problem } from "./meta.ts";
import type { RouteObject, ServiceTarget, StaticResponse } from "./route-object.ts";
import type {
  HttpScaledObjectSpec,
  InterceptorRouteSpec,
  RouteResource,
  RoutingRuleSpec,
  StaticResponseSpec,
} from "./route-resource.ts";
import { parseScaling } from "./scaling.ts";
import { Faults, quote, specDuration, SpecError } from "./spec-error.ts";
import { parseUseRules } from "./use-rules.ts";
import { parseWaitingPage } from "./waiting-page.ts";

export type ParsedRoute =
  | { readonly route: RouteObject; readonly problem?: undefined }
  | { readonly route?: undefined; readonly problem: Problem };

type Routing = Pick<RouteObject, "matches" | "target" | "timeouts" | "coldStart" | "staticRoutes">;

const MAX_STATIC_ROUTES = 64;

/** Checks what the CRD's schema cannot, and gives either the parsed route object or its first fault. */
export function parseRoute(resource: RouteResource): ParsedRoute {
  const { kind, metadata } = resource;
  try {
    if (!resource.spec) throw new SpecError("spec", "missing; name the Service and the hosts to route");
    const front = frontOf(resource);
    const routing =
      resource.kind === "InterceptorRoute"
        ? fromInterceptorRoute(resource.spec)
        : fromHttpScaledObject(resource.spec, front);
    return {
      route: {
        key: keyOf(resource),
        kind,
        namespace: namespaceOf(resource),
        name: metadata.name,
        uid: metadata.uid ?? "",
        generation: metadata.generation ?? 0,
        createdAt: createdAt(resource),
        ...routing,
        scaling: parseScaling(resource),
        front,
        ...parseRequestAnnotations(resource, new Faults()),
      },
    };
  } catch (error) {
    if (error instanceof SpecError) return { problem: error.problem };
    throw error;
  }
}

/** A faulty one of these annotations has no effect, and leaves the rest of the object in force. */
export function parseRequestAnnotations(
  { metadata: { annotations = {} } }: RouteResource,
  faults: Faults,
): Pick<RouteObject, "use" | "waitingPage"> {
  return {
    use: parseUseRules(annotations, faults),
    waitingPage: faults.attempt(() => parseWaitingPage(annotations), undefined),
  };
}

function fromHttpScaledObject(spec: HttpScaledObjectSpec, front: Front): Routing {
  const { hosts, pathPrefixes: paths, headers, timeouts, coldStartTimeoutFailoverRef: failover } = spec;
  const conditionWait = specDuration("spec.timeouts.conditionWait", timeouts?.conditionWait);
  const failoverWait = failover?.timeoutSeconds
    ? specDuration("spec.coldStartTimeoutFailoverRef.timeoutSeconds", `${failover.timeoutSeconds}s`)
    : undefined;
  // An object that is reached through a Service needs no host, and must not take every host for lack of one.
  const onlyFronted =
    (front.service ?? front.recorded) && !(hosts?.length || paths?.length || headers?.length);
  return {
    matches: onlyFronted
      ? []
      : parseMatches([{ field: "spec", pathsField: "pathPrefixes", hosts, paths, headers }]),
    target: serviceTarget("spec.scaleTargetRef", spec.scaleTargetRef),
    // Here 0s means unset: Go clients, the add-on's operator among them, write it for a field that was left out.
    timeouts: {
      readiness: failoverWait ?? (conditionWait || undefined),
      responseHeader: specDuration("spec.timeouts.responseHeader", timeouts?.responseHeader) || undefined,
    },
    coldStart: {
      fallback: failover && serviceTarget("spec.coldStartTimeoutFailoverRef", failover),
      overflow: "Reject",
    },
    staticRoutes: [],
  };
}

function fromInterceptorRoute(spec: InterceptorRouteSpec): Routing {
  const { timeouts, coldStart: { fallback, placeholder, maxPendingRequests, overflow = "Reject" } = {} } =
    spec;
  const { staticRoutes = [] } = spec;
  if (overflow === "Placeholder" && !placeholder) {
    throw new SpecError(
      "spec.coldStart.overflow",
      "Placeholder needs spec.coldStart.placeholder; add it or use Reject",
    );
  }
  if (staticRoutes.length > MAX_STATIC_ROUTES) {
    throw new SpecError(
      "spec.staticRoutes",
      `more than ${MAX_STATIC_ROUTES} entries; merge those with one response`,
    );
  }
  const used = { bytes: 0 };
  return {
    matches: parseMatches(rules("spec.rules", spec.rules), used),
    target: serviceTarget("spec.target", spec.target),
    timeouts: {
      request: specDuration("spec.timeouts.request", timeouts?.request),
      readiness: specDuration("spec.timeouts.readiness", timeouts?.readiness),
      responseHeader: specDuration("spec.timeouts.responseHeader", timeouts?.responseHeader),
    },
    coldStart: {
      fallback:
        fallback &&
        serviceTarget(
          "spec.coldStart.fallback.service",
          { ...fallback.service, service: fallback.service.name },
          "name",
        ),
      placeholder:
        placeholder && staticResponse("spec.coldStart.placeholder.response", placeholder.response, 503),
      maxPendingRequests,
      overflow,
    },
    staticRoutes: staticRoutes.map((route, i) => ({
      matches: parseMatches(rules(`spec.staticRoutes[${i}].rules`, route.rules), used),
      mode: route.responseMode ?? "WhenUnavailable",
      response: staticResponse(`spec.staticRoutes[${i}].response`, route.response, 200),
    })),
  };
}

function rules(field: string, specs: readonly RoutingRuleSpec[] = []): Rule[] {
  return specs.map(({ hosts, paths, headers }, i) => ({
    field: `${field}[${i}]`,
    pathsField: "paths",
    hosts,
    paths: paths?.map((path) => path.value),
    headers,
  }));
}

function serviceTarget(
  field: string,
  spec: { service: string; port?: number | undefined; portName?: string | undefined },
  serviceField = "service",
): ServiceTarget {
  const service = spec.service.trim();
  if (!DNS_LABEL.test(service)) {
    throw new SpecError(
      `${field}.${serviceField}`,
      `${quote(spec.service)} is not a name; name a Service of this namespace`,
    );
  }
  const port = spec.portName?.trim() || spec.port;
  if (port === undefined || (typeof port === "number" && (port < 1 || port > 65_535))) {
    throw new SpecError(`${field}.port`, "set it to a port of the Service, from 1 to 65535, or set portName");
  }
  return { service, port };
}

function staticResponse(field: string, spec: StaticResponseSpec, defaultStatus: number): StaticResponse {
  const { statusCode = defaultStatus, headers = {}, body, bodyFromConfigMap } = spec;
  if (statusCode < 200)
    throw new SpecError(`${field}.statusCode`, "a 1xx status is no final answer; use 200 to 599");
  for (const [name, value] of Object.entries(headers)) {
    if (!HEADER_NAME.test(name))
      throw new SpecError(`${field}.headers`, `${quote(name)} is not a header name; correct it`);
    if (/[^\t -~\u0080-\uffff]/.test(value)) {
      throw new SpecError(
        `${field}.headers.${name}`,
        "remove line breaks and control characters from the value",
      );
    }
  }
  return { statusCode, headers, body, bodyFromConfigMap };
}
