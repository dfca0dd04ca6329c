/** A route object's `Ready` and `Assigned` conditions. The scaler keeps `Scaling` and `BackendReady`. */
import { findIgnoredAnnotation } from "../../../../shared/api/annotations.ts";
import { ANY_HOST } from "../../../../shared/api/host.ts";
import { refusalOf, type HttpRoute } from "../../../../shared/api/http-route.ts";
import { type Problem, splitKey } from "../../../../shared/api/meta.ts";
import { routeResourceOf } from "../../../../shared/api/resources.ts";
import type { RouteObject } from "../../../../shared/api/route-object.ts";
import type { RouteResource, RouteStatus } from "../../../../shared/api/route-resource.ts";
import { findPortToDial } from "../../../../shared/kube/backends.ts";
import { findCondition, type DesiredCondition } from "../../../../shared/kube/conditions.ts";
import { AWAKE } from "../../../../shared/model/app-state.ts";
import { BACKEND_READY } from "../../../../shared/model/backend-ready.ts";
import { FRONTED, frontProblemOf, IDLE } from "../../../../shared/model/front-service.ts";
import { ROUTE_CONFLICT } from "../../../../shared/model/match-index.ts";
import { SCALING_IN } from "../../../../shared/model/scale-in.ts";
import { HANDOVER_STUCK, type Handover } from "../../../../shared/ownership/handover.ts";
import { describeMissingGateways, GATEWAY_MISSING } from "../../cache/gateway-silence.ts";
import { findAssignmentProblem, NOT_SELECTED, writeStatus } from "../ownership-status.ts";
import type { Action, Refusal } from "../reconciler.ts";
import type { HttpRoutesPlan } from "./http-routes/plan.ts";
import type { ObservedRoute, ObservedSpec } from "./observed.ts";
import type { ScaledObjectPlan } from "./scaled-object.ts";

/** What the status reports on: the plans for the children, and the handover as it stands after them. */
interface Planned {
  readonly handover: Handover;
  readonly routes: HttpRoutesPlan;
  readonly scaledObject: ScaledObjectPlan;
}

export function planStatus(
  observed: ObservedRoute,
  planned: Planned,
  refusals: readonly Refusal[],
): Action[] {
  const { facts, route, spec } = observed;
  const { routes, scaledObject } = planned;
  const known =
    observed.specProblem ??
    routes.problem ??
    (spec &&
      (findConflict(spec) ??
        routes.withheld ??
        spec.route.scaling.problem ??
        findServiceProblem(spec) ??
        findFrontProblem(observed, spec))) ??
    refusals.find(({ resource }) => !resource)?.problem;
  const selectorKeys = facts.peers.flatMap(
    ({ selector }) => selector?.annotations?.map(({ key }) => key) ?? [],
  );
  const problem =
    known ??
    scaledObject.problem ??
    findGatewayRefusal(routes.unchanged ?? []) ??
    findPathProblem(observed) ??
    findIgnoredAnnotation(facts.resource, selectorKeys);
  const ready: DesiredCondition = problem ? { status: "False", ...problem } : readyByBackend(observed);
  const ownershipProblem = findOwnershipProblem(observed, planned);
  const isPending = routes.state === "Waiting" || spec?.frontPending;
  // A new object's first status waits for its front slice, which saves a write.
  if (spec?.frontPending && !problem && !ownershipProblem && !facts.resource.status) return [];
  const conditions = {
    // While the traffic still goes to the previous owner, what that shard wrote stays true.
    ...((problem || !isPending) && { Ready: ready }),
    Assigned: ownershipProblem && ({ status: "False", ...ownershipProblem } as const),
  };
  return [
    ...(route && !known ? checkWorkload(route) : []),
    ...writeStatus(routeResourceOf(facts.resource.kind), facts.resource, {
      conditions,
      fields: route && targetFields(route),
    }),
  ];
}

export function releasedStatus(resource: RouteResource): Action[] {
  return writeStatus(routeResourceOf(resource.kind), resource, {
    conditions: {
      Ready: { status: "False", ...NOT_SELECTED },
      Assigned: undefined,
      [AWAKE]: undefined,
      Scaling: undefined,
      [BACKEND_READY]: undefined,
      [FRONTED]: undefined,
      [IDLE]: undefined,
      [SCALING_IN]: undefined,
    },
  });
}

/** With nothing wrong on the way to the app, the object is as ready as the scaler finds the app to be. */
function readyByBackend({ facts, route }: ObservedRoute): DesiredCondition {
  const backend = findCondition(facts.resource.status?.conditions, BACKEND_READY);
  if (backend) return { status: backend.status, reason: backend.reason, message: backend.message };
  // An object without hosts is valid, but also what remains when the API server has dropped a misspelt field.
  const scope = route?.matches.some(({ host }) => host === ANY_HOST)
    ? ", for every host; set hosts to narrow that"
    : "";
  return { status: "True", reason: "Served", message: `${servedBy(facts.shard)}${scope}` };
}

/** Whether the last word on the object is this shard's, which it gives only after it has put the HTTPRoutes in order. */
export function isReportedServed({ status }: RouteResource, shard: string): boolean {
  return findCondition(status?.conditions, "Ready")?.message.split(",")[0] === servedBy(shard);
}

function servedBy(shard: string): string {
  return `served by shard ${shard}`;
}

/** Finds a Gateway or an interceptor that requests need, and that is not there. */
function findPathProblem({ self, facts, silences }: ObservedRoute): Problem | undefined {
  if (!self.ready) {
    return {
      reason: "NoInterceptor",
      message: `shard ${self.name} has no ready interceptor; ask the platform team to check its pods`,
    };
  }
  // A replica that has just started has not waited long enough to confirm the report, and must not withdraw it.
  const isReported = findCondition(facts.resource.status?.conditions, "Ready")?.reason === GATEWAY_MISSING;
  const gateways = silences.filter(({ overdue }) => overdue || isReported).map(({ gateway }) => gateway);
  return gateways.length > 0
    ? { reason: GATEWAY_MISSING, message: describeMissingGateways(gateways, "this object's") }
    : undefined;
}

function checkWorkload({ namespace, scaling: { workload, optOut } }: RouteObject): Action[] {
  return workload && !optOut ? [{ type: "checkWorkload", workload: { ...workload, namespace } }] : [];
}

function findOwnershipProblem({ facts }: ObservedRoute, { handover, routes }: Planned): Problem | undefined {
  const { shard } = facts;
  const others = handover.waitingFor.join(", ");
  const problem = findAssignmentProblem(facts, handover);
  if (problem || !handover.stuck) return problem;
  const remedy =
    routes.state === "Waiting"
      ? "check that its interceptors are ready and that its controller can reach them"
      : "mend what the Ready condition reports";
  const message = `shard ${shard} cannot take this object's traffic over from shard ${others}; ${remedy}`;
  return { reason: HANDOVER_STUCK, message };
}

function findConflict({ route, superseded, conflict }: ObservedSpec): Problem | undefined {
  if (superseded) {
    return {
      reason: "Superseded",
      message: `InterceptorRoute ${route.name} routes this app's traffic now; delete this object once you no longer need it`,
    };
  }
  if (!conflict) return undefined;
  const { kind, namespace, name } = conflict.route;
  // A tenant must not learn the names of another tenant's objects.
  const winner =
    namespace === route.namespace ? `the older ${kind} ${name}` : "an older object of another namespace";
  return {
    reason: ROUTE_CONFLICT,
    message: `${winner} already serves ${conflict.match.host}${conflict.match.path} with the same headers; change the host, path or headers, or join the two with a TrafficSplit`,
  };
}

function findServiceProblem({ route: { namespace, target }, service }: ObservedSpec): Problem | undefined {
  if (!service) {
    return {
      reason: "ServiceNotFound",
      message: `there is no Service ${target.service} in namespace ${namespace}; create it, or correct its name`,
    };
  }
  if (findPortToDial(service, target.port)) return undefined;
  const ports = service.spec.ports?.map(({ name, port }) => (name ? `${port} (${name})` : port)) ?? [];
  return {
    reason: "PortNotFound",
    message: `Service ${target.service} has no TCP port ${target.port}; add it there, or use one of: ${ports.join(", ") || "none"}`,
  };
}

function findFrontProblem(
  { facts }: ObservedRoute,
  { route, membersBeyondFront = [] }: ObservedSpec,
): Problem | undefined {
  if (route.front.service === undefined) return undefined;
  const names = membersBeyondFront.map((key) => splitKey(key).name).join(", ");
  const message = `requests to Service ${route.front.service} reach only the members of the split that shard ${facts.shard} serves, and so not ${names}; label or annotate all members for one shard`;
  return frontProblemOf(facts.resource) ?? (names ? { reason: "SplitAcrossShards", message } : undefined);
}

export function findGatewayRefusal(routes: readonly HttpRoute[]): Problem | undefined {
  const refusal = routes.map(refusalOf).find((found) => found !== undefined);
  if (!refusal) return undefined;
  const remedy = refusal.reason.startsWith("Unsupported")
    ? "ask the platform team to turn off what this gateway lacks under gateway.supports, or to mend gateway.routeTemplate"
    : "check that a listener admits its hosts and namespace";
  return { reason: refusal.reason, message: `${refusal.message}; ${remedy}` };
}

/** The add-on's two status fields, which only an HTTPScaledObject has. */
function targetFields({ kind, target, scaling: { workload } }: RouteObject): Omit<RouteStatus, "conditions"> {
  if (kind !== "HTTPScaledObject") return {};
  return {
    targetService: `${target.service}:${target.port}`,
    ...(workload && { targetWorkload: `${workload.apiVersion}/${workload.kind}/${workload.name}` }),
  };
}
