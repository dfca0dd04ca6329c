/** Chooses the workloads and route objects of a new Environment, and says why it leaves others out. It is pure. */
import { controllerOf, createdAt, keyOf } from "../../../../shared/api/meta.ts";
import { DEPLOYMENTS, STATEFUL_SETS } from "../../../../shared/api/resources.ts";
import { type RouteResource, serviceNameOf } from "../../../../shared/api/route-resource.ts";
import { parseScaling } from "../../../../shared/api/scaling.ts";
import { scaledWorkloadKey, workloadKey } from "../../../../shared/kube/autoscalers.ts";
import type { Service } from "../../../../shared/kube/backends.ts";
import { environmentsOf } from "../../../../shared/model/environment.ts";
import { isChildOf, isLive } from "../../../../shared/model/writer.ts";
import { type PodWorkload, selectsPods } from "../../cluster/pod-workload.ts";
import type { NamespaceContents } from "./observe.ts";

export interface ChosenWorkload {
  readonly object: PodWorkload;
  /** The names of all Services that select its pods. */
  readonly services: readonly string[];
  /** The one of those that shows when it is ready. */
  readonly service: string | undefined;
  /** Whether a route object names it or one of its Services. */
  readonly isRouted: boolean;
}

export interface Choice {
  readonly workloads: readonly ChosenWorkload[];
  /** The oldest is first. */
  readonly routes: readonly RouteResource[];
  /** A sentence for each object that is left out. */
  readonly leftOut: readonly string[];
}

/** An existing Environment of this name is being replaced, so what it has is free. */
export function chooseContents(contents: NamespaceContents, name: string): Choice {
  const { namespace } = contents;
  const claims = claimsOnObjects(contents, name);
  const leftOut: string[] = [];
  const keep = ({ kind, metadata }: PodWorkload | RouteResource, why: string | undefined): boolean => {
    if (why) leftOut.push(`${kind} ${metadata.name} is left out: ${why}.`);
    return !why;
  };

  const kept: PodWorkload[] = [];
  for (const object of contents.workloads) {
    const namesake = kept.find(({ metadata }) => metadata.name === object.metadata.name);
    const why =
      claims.get(keyOfWorkload(namespace, object)) ??
      findOwnObstacle(object) ??
      (namesake && `${namesake.kind} ${namesake.metadata.name} has the same name`);
    if (keep(object, why)) kept.push(object);
  }

  const findRouteObstacle = (route: RouteResource): string | undefined => {
    const { workload } = parseScaling(route);
    if (claims.has(keyOf(route))) return claims.get(keyOf(route));
    if (route.metadata.deletionTimestamp) return "it is being deleted";
    if (kept.some((object) => leadsTo(route, object, contents))) return undefined;
    if (!workload) return "it leads to none of these workloads";
    // A workload of any other kind joins through its route object.
    const key = workloadKey(namespace, workload);
    const isListable = [DEPLOYMENTS, STATEFUL_SETS].some(
      ({ kind }) => workloadKey(namespace, { kind, name: workload.name }) === key,
    );
    return isListable || claims.has(key) ? `its ${workload.kind} ${workload.name} is not listed` : undefined;
  };
  // `spec.routes` has only names, so route objects of both kinds that share a name join together or not at all.
  const routes = contents.routes
    .toSorted((a, b) => createdAt(a) - createdAt(b))
    .filter((route) => {
      const namesakes = contents.routes.filter(({ metadata }) => metadata.name === route.metadata.name);
      const isBarred = namesakes.some(findRouteObstacle);
      return keep(
        route,
        findRouteObstacle(route) ?? (isBarred ? "so is the route object of the same name" : undefined),
      );
    });
  return { workloads: kept.map((object) => withServices(object, routes, contents)), routes, leftOut };
}

export function keyOfWorkload(namespace: string, { kind, metadata }: PodWorkload): string {
  return workloadKey(namespace, { kind, name: metadata.name });
}

/** By the key of a workload or a route object: who else has it. */
function claimsOnObjects(
  { namespace, routes, environments, scaledObjects = [] }: NamespaceContents,
  name: string,
): Map<string, string> {
  const claims = new Map<string, string>();
  const byWorkload = Map.groupBy(
    routes.map(parseScaling),
    ({ workload }) => workload && workloadKey(namespace, workload),
  );
  for (const [key, scalings] of byWorkload)
    if (key && scalings.every(({ optOut }) => optOut))
      claims.set(key, "its route object has opted out of scaling");
  for (const object of scaledObjects.filter(isLive))
    if (!routes.some(({ metadata }) => isChildOf(metadata, object)))
      claims.set(scaledWorkloadKey(object), `your ScaledObject ${object.metadata.name} scales it`);
  for (const other of environmentsOf(environments, routes).filter((one) => one.name !== name))
    for (const { key } of [...other.steps, ...other.members])
      claims.set(key, `it is in Environment ${other.name}`);
  return claims;
}

function findOwnObstacle(object: PodWorkload): string | undefined {
  const { deletionTimestamp, labels } = object.metadata;
  const operator = controllerOf(object);
  if (operator) return `${operator.kind} ${operator.name} controls it, and would set its replicas again`;
  if (labels?.["app.kubernetes.io/name"] === "shardgate") return "it is part of a shard";
  return deletionTimestamp && "it is being deleted";
}

function leadsTo(
  route: RouteResource,
  object: PodWorkload,
  { namespace, services }: NamespaceContents,
): boolean {
  const { workload } = parseScaling(route);
  if (workload) return workloadKey(namespace, workload) === keyOfWorkload(namespace, object);
  return services.some(
    (service) => service.metadata.name === serviceNameOf(route) && selectsPods(service, object),
  );
}

/**
 * A Service does not show that a workload is ready if it lists pods that are not, or another workload's too. A route
 * object's Service is taken even so, since requests wait for that one.
 */
function withServices(
  object: PodWorkload,
  routes: readonly RouteResource[],
  contents: NamespaceContents,
): ChosenWorkload {
  const own = contents.services.filter((service) => selectsPods(service, object));
  const routed = routes.filter((route) => leadsTo(route, object, contents)).map(serviceNameOf);
  const isTelling = (service: Service): boolean =>
    !("publishNotReadyAddresses" in service.spec && service.spec.publishNotReadyAddresses) &&
    contents.workloads.every((other) => other === object || !selectsPods(service, other));
  const nameOf = ({ metadata }: Service): string => metadata.name;
  const telling = own.filter(isTelling).map(nameOf);
  const services = own.map(nameOf);
  const service =
    routed.find((name) => services.includes(name)) ??
    telling.find((name) => name === object.metadata.name) ??
    telling[0];
  return { object, services, service, isRouted: routed.length > 0 };
}
