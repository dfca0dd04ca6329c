/** Works out what it takes to eject one group of route objects. It is pure, so `--dry-run` shows what a real run does. */
import type { HttpRoute } from "../../../shared/api/http-route.ts";
import { keyOf, namespaceOf, type Key } from "../../../shared/api/meta.ts";
import { isAnnotated, ownerOf, SKIP_ROUTE_ANNOTATION } from "../../../shared/api/names.ts";
import { parseRoute } from "../../../shared/api/parse-route.ts";
import type { RouteObject } from "../../../shared/api/route-object.ts";
import type { RouteResource } from "../../../shared/api/route-resource.ts";
import type { Config } from "../../../shared/config/schema.ts";
import { scaledKeys, type ScaledObject } from "../../../shared/kube/autoscalers.ts";
import { findPortToDial, type Service, type ServicePort } from "../../../shared/kube/backends.ts";
import type { Workload } from "../../../shared/kube/scale.ts";
import { appKeyOf } from "../../../shared/model/app.ts";
import { frontsOwnService } from "../../../shared/model/front-service.ts";
import { olderFirst } from "../../../shared/model/splits.ts";
import { isChildOf, isLive } from "../../../shared/model/writer.ts";
import { backendKeys } from "./groups.ts";
import type { LocalBackend } from "./http-route.ts";
import type { ObservedNamespace } from "./observe.ts";
import { findEnvironmentObstacle, findRisks, findSleepCause, lostFeatures } from "./obstacles.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import { ROUTE_CONFLICT } from "../../../shared/model/match-index.ts";

export interface EjectFacts extends ObservedNamespace {
  /** By the route object's key: its workload's count, or why that cannot be read. */
  readonly replicas: ReadonlyMap<Key, number | string>;
  /** By the shard's name. Those that the user may not read are missing. */
  readonly configs: ReadonlyMap<string, Config>;
}

/** A route object whose spec, Service and port are in order. */
interface Resolved {
  readonly object: RouteResource;
  readonly route: RouteObject;
  readonly service: Service;
  readonly port: ServicePort;
  readonly replicas: number | undefined;
}

export interface Member extends Resolved {
  readonly workload: Workload | undefined;
  /** The count that the workload gets if it is at zero. */
  readonly wakeTo: number;
  /** Whether a shard still scales the app by this object. */
  readonly scaled: boolean;
  /** Whether the controller still keeps HTTPRoutes for this object. */
  readonly routed: boolean;
  readonly scaledObjects: readonly ScaledObject[];
  readonly httpRoutes: readonly HttpRoute[];
  readonly backends: readonly LocalBackend[];
  readonly notes: readonly string[];
}

/** With any obstacle there are no members, and the whole group stays as it is. */
export interface EjectPlan {
  readonly members: readonly Member[];
  readonly obstacles: readonly string[];
}

export function planEject(group: readonly RouteResource[], facts: EjectFacts, force: boolean): EjectPlan {
  const resolved: Resolved[] = [];
  const obstacles: string[] = [];
  for (const object of group) {
    const found = resolve(object, facts);
    const faults = typeof found === "string" ? [found] : obstaclesOf(found, group, facts, force);
    obstacles.push(
      ...faults.map((fault) => (group.length > 1 ? `${object.metadata.name}: ${fault}` : fault)),
    );
    if (typeof found !== "string") resolved.push(found);
  }
  return {
    obstacles,
    members: obstacles.length > 0 ? [] : resolved.map((one) => memberOf(one, resolved, facts)),
  };
}

/** Gives a string if something is in the way. */
function resolve(object: RouteResource, facts: EjectFacts): Resolved | string {
  if (object.metadata.deletionTimestamp) return "it is being deleted";
  const { route, problem } = parseRoute(object);
  if (!route) return problem.message;
  if (route.scaling.problem) return route.scaling.problem.message;

  const { target } = route;
  const service = facts.services.find(({ metadata }) => metadata.name === target.service);
  if (!service) return `there is no Service ${target.service}; create it, or correct its name`;
  const port = findPortToDial(service, target.port);
  if (!port) return `Service ${target.service} has no TCP port ${target.port}; add it there, or name another`;

  const replicas = facts.replicas.get(route.key);
  return typeof replicas === "string" ? replicas : { object, route, service, port, replicas };
}

function obstaclesOf(
  { object, route, service, port, replicas }: Resolved,
  group: readonly RouteResource[],
  facts: EjectFacts,
  force: boolean,
): string[] {
  // The controller deletes a generated ScaledObject, unless its parent asks to leave that to the user.
  const goesAway = (child: ScaledObject): boolean =>
    group.some(
      (parent) => isChildOf(parent.metadata, child) && parseRoute(parent).route?.scaling.optOut !== "orphan",
    );
  const staying = facts.scaledObjects.filter(
    (one) =>
      isLive(one) &&
      !goesAway(one) &&
      scaledKeys(one).some((key) => [route.key, appKeyOf(route)].includes(key)),
  );
  const sleepCause =
    findEnvironmentObstacle(route, facts.environments, force) ?? findSleepCause(route, replicas, staying);
  if (sleepCause) return [sleepCause];
  if (force || !facts.httpRoutes.some((child) => group.some((parent) => isChildOf(parent.metadata, child))))
    return [];
  const risks = findRisks(route, service, port, facts.configs.get(ownerOf(object) ?? ""));
  // Its HTTPRoute stands by for the winner's. Once they lead to different Services, the gateway would have to choose.
  if (findCondition(object.status?.conditions, "Ready")?.reason === ROUTE_CONFLICT)
    risks.push("it reports RouteConflict, so its route could take another app's requests; mend that");
  return risks.map((risk) => `${risk}, or pass --force`);
}

function memberOf(resolved: Resolved, group: readonly Resolved[], facts: EjectFacts): Member {
  const { object, route, service, port } = resolved;
  const { workload, min, optOut } = route.scaling;
  const split = facts.splits.toSorted(olderFirst).find((one) => backendKeys(one).includes(route.key));
  const accepted = split?.status?.accepted;
  const leadsSplit = split !== undefined && backendKeys(split)[0] === route.key;
  // As at the interceptor, the share of a backend that does not exist goes to the others.
  const shares = (leadsSplit ? backendKeys(split) : []).flatMap((key, i) => {
    const backend = group.find((member) => member.route.key === key);
    const weight = accepted?.backends[i]?.weight ?? 0;
    return backend && weight > 0 ? [backendOf(backend, weight)] : [];
  });

  const lost = lostFeatures(route, facts.configs.get(ownerOf(object) ?? ""));
  if (leadsSplit)
    lost.push(...(accepted?.mirrors ?? []).map(({ name }) => `the copies to its mirror ${name}`));
  const notes = lost.length > 0 ? [`loses ${lost.join(", ")}`] : [];
  if (leadsSplit)
    notes.push(`TrafficSplit ${split.metadata.name} no longer sets the weights; edit them in the HTTPRoute`);
  const { service: front } = route.front;
  if (front && !frontsOwnService(route))
    notes.push(
      `Service ${front} leads to the app only while this object exists; give it the selector of Service ${service.metadata.name} first`,
    );
  if (!split && !front && !isReached(resolved, group, facts))
    notes.push(
      `has no generated HTTPRoute; point your own routing at Service ${service.metadata.name}:${port.port}`,
    );
  return {
    ...resolved,
    workload: workload && { ...workload, namespace: namespaceOf(object) },
    wakeTo: Math.max(min, 1),
    scaled: optOut === undefined,
    routed: !isAnnotated(object, SKIP_ROUTE_ANNOTATION),
    scaledObjects: facts.scaledObjects.filter((child) => isChildOf(object.metadata, child) && isLive(child)),
    httpRoutes: facts.httpRoutes.filter((child) => isChildOf(object.metadata, child)),
    backends: shares.length > 0 ? shares : [backendOf(resolved, 1)],
    notes,
  };
}

/** Whether some HTTPRoute sends to the object's Service already, or will once the group has left. */
function isReached({ service }: Resolved, group: readonly Resolved[], { httpRoutes }: EjectFacts): boolean {
  const parents = group.filter((member) => keyOf(member.service) === keyOf(service));
  return httpRoutes.some(
    (route) =>
      parents.some(({ object }) => isChildOf(object.metadata, route)) ||
      route.spec.rules?.some(({ backendRefs }) =>
        backendRefs?.some(({ name }) => name === service.metadata.name),
      ),
  );
}

function backendOf({ service, port }: Resolved, weight: number): LocalBackend {
  return { group: "", kind: "Service", name: service.metadata.name, port: port.port, weight };
}
