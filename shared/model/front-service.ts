/**
 * A front Service is a tenant's Service behind which a shard puts its interceptors. If it has no selector, they are always
 * there. If it is the app's own Service, they stand in only while the app has no ready pod, or is about to lose it.
 */
import type { Condition, Problem } from "../api/meta.ts";
import { FRONT_SERVICE_ANNOTATION } from "../api/names.ts";
import type { RouteObject } from "../api/route-object.ts";
import type { RouteResource } from "../api/route-resource.ts";
import { annotationField } from "../api/spec-error.ts";
import { quote } from "../api/spec-error.ts";
import {
  type EndpointSlice,
  findServicePort,
  type Service,
  type ServicePort,
  speaksTls,
} from "../kube/backends.ts";
import { findCondition } from "../kube/conditions.ts";
import type { DirectRoute } from "../kube/direct-routes.ts";

/** The controller's condition that says why requests to the front Service cannot wake the app. `Ready` then repeats it. */
export const FRONTED = "Fronted";
/** The scaler's condition that tells the controller and the interceptors that a fronted app is asleep, or about to be. */
export const IDLE = "Idle";

export const FRONT_SERVICE_NOT_FOUND = "FrontServiceNotFound";

export function frontsOwnService({ front, target }: RouteObject): boolean {
  return front.service === target.service;
}

/** The Service that used to wake the app and no longer does. Its callers may still be there. */
export function formerFrontService({
  front: { service, recorded },
  target,
}: RouteObject): string | undefined {
  const wasDropped = service === undefined || (recorded === target.service && recorded !== service);
  return wasDropped ? recorded : undefined;
}

export function frontProblemOf({ status }: RouteResource): Problem | undefined {
  const condition = findCondition(status?.conditions, FRONTED);
  return condition && { reason: condition.reason, message: condition.message };
}

export function idleConditionOf({ status }: RouteResource): Condition | undefined {
  return findCondition(status?.conditions, IDLE);
}

/** Whether all that a route sends goes to ports which these route objects front as their own Service. */
export function leadsThroughFront({ backend }: DirectRoute, routes: readonly RouteObject[]): boolean {
  const { service, ports = [] } = backend ?? {};
  const fronted = routes
    .filter((route) => frontsOwnService(route) && `${route.namespace}/${route.target.service}` === service)
    .map(({ target }) => target.port);
  return (
    ports.length > 0 && ports.every(({ name = "", port }) => fronted.includes(port) || fronted.includes(name))
  );
}

/** What decides whether a Service can be fronted. */
export interface FrontFacts {
  readonly service: Service | undefined;
  /** The route object's own Service. */
  readonly target: Service | undefined;
  /** The Service's slices, without the front slices. */
  readonly slices: readonly EndpointSlice[];
  /** The address family of the interceptors, if it is known. */
  readonly family: string | undefined;
  /** Whether the shard is set to use TLS to every app. */
  readonly upstreamTls: boolean;
}

/** Gives the port of the front Service behind which the interceptors belong, or why there is none. */
export function findFrontPort(
  route: RouteObject,
  facts: FrontFacts,
): { port: ServicePort; problem?: undefined } | { port?: undefined; problem: Problem } {
  const { service, target, upstreamTls } = facts;
  const refuse = (reason: string, message: string): { problem: Problem } => ({
    problem: { reason, message: `${annotationField(FRONT_SERVICE_ANNOTATION)}: ${message}` },
  });
  if (!service) {
    const name = quote(route.front.service ?? "");
    return refuse(
      FRONT_SERVICE_NOT_FOUND,
      `there is no Service ${name} in namespace ${route.namespace}; create it, or correct its name`,
    );
  }
  const subject = `Service ${service.metadata.name}`;
  const unsupported = whyUnsupported(service, facts.family);
  if (unsupported) return refuse("FrontServiceUnsupported", `${subject} ${unsupported}`);
  const isOwn = frontsOwnService(route);
  const inUse = isOwn ? undefined : whyInUse(route, service, facts.slices);
  if (inUse) return refuse("FrontServiceInUse", `${subject} ${inUse}`);

  const port = isOwn ? findServicePort(service, route.target.port) : matchingPort(service, route, target);
  if (!port) {
    const remedy = isOwn ? "add it there, or correct this object's port" : "give it that port, or only one";
    return refuse("FrontPortNotFound", `${subject} has no TCP port ${route.target.port}; ${remedy}`);
  }
  if (speaksTls(port) || (isOwn && upstreamTls)) {
    const message = `callers speak TLS to port ${port.port} of ${subject}, and only plain HTTP can be fronted; put a Service without a selector in front of it`;
    return refuse("FrontServiceUnsupported", message);
  }
  return { port };
}

function whyUnsupported({ spec }: Service, family: string | undefined): string | undefined {
  const another = "name a Service that has a cluster IP and no selector";
  if (spec.type === "ExternalName") return `is an ExternalName, which has no endpoints; ${another}`;
  if (spec.clusterIP === "None")
    return `is headless, so callers would dial the interceptors on the app's port; ${another}`;
  const local = (["internalTrafficPolicy", "externalTrafficPolicy"] as const).find(
    (field) => spec[field] === "Local",
  );
  if (local) return `has the ${local} Local, but the interceptors are not on every node; set it to Cluster`;
  const isOtherFamily =
    family !== undefined && spec.ipFamilies?.[0] !== undefined && spec.ipFamilies[0] !== family;
  return isOtherFamily
    ? `is ${spec.ipFamilies?.[0]}, but the interceptors are ${family}; recreate it with the ipFamilies [${family}]`
    : undefined;
}

function whyInUse(
  { target }: RouteObject,
  { spec }: Service,
  slices: readonly EndpointSlice[],
): string | undefined {
  if (Object.keys(spec.selector ?? {}).length > 0)
    return `selects pods, but is not this object's Service; name ${target.service}, or a Service without a selector`;
  const [other] = slices
    .filter(({ endpoints }) => endpoints?.length)
    .map(({ metadata }) => metadata.name)
    .sort();
  return (
    other &&
    `already has endpoints in EndpointSlice ${other}; delete that and any Endpoints of the Service's name, or name another Service`
  );
}

/** The port with the number or the name of the app's port, or else the only one. */
function matchingPort(
  front: Service,
  route: RouteObject,
  target: Service | undefined,
): ServicePort | undefined {
  const { name, port } = (target && findServicePort(target, route.target.port)) ?? {};
  const tcp = front.spec.ports?.filter(({ protocol = "TCP" }) => protocol === "TCP") ?? [];
  const namesakes = [route.target.port, name, port].map((id) =>
    id ? findServicePort(front, id) : undefined,
  );
  return namesakes.find(Boolean) ?? (tcp.length === 1 ? tcp[0] : undefined);
}
