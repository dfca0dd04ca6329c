/** What the world knows of a workload and its route objects, read from the resources without the product's parsers. */
import { controllerOf, makeKey } from "../../shared/api/meta.ts";
import { ownerOf } from "../../shared/api/names.ts";
import * as kinds from "../../shared/api/resources.ts";
import { POD_PORT, SECOND_SERVICE, type Workload } from "./cluster/workloads.ts";
import type { Change } from "./stand-ins/api-server.ts";
import type { World } from "./world.ts";
import { PERIODS } from "./shards.ts";

export const ALLOW_DIRECT = "shardgate.dev/allow-direct-routes";

const keda = (name: string, value: string): [string, string] => [`autoscaling.keda.sh/${name}`, value];
/** Each is an annotation and its value. */
export const PAUSES = {
  keep: keda("paused", "true"),
  atZero: keda("paused-replicas", "0"),
  atTwo: keda("paused-replicas", "2"),
  noScaleIn: keda("paused-scale-in", "true"),
  noScaleOut: keda("paused-scale-out", "true"),
  forcedUp: keda("force-activation", "true"),
};
type Pause = keyof typeof PAUSES;
export const PAUSES_AGAINST_WAKING: readonly Pause[] = ["keep", "atZero", "noScaleOut"];
export const PAUSES_AGAINST_SLEEP: readonly Pause[] = ["keep", "atTwo", "noScaleIn", "forcedUp"];

export function hasPause(pauses: readonly Pause[]): (object: any) => boolean {
  return (object) =>
    pauses.some((name) => object.metadata.annotations?.[PAUSES[name][0]] === PAUSES[name][1]);
}

export function allowsDirect({ metadata }: any): boolean {
  return metadata.annotations?.[ALLOW_DIRECT] === "true";
}

export function nameOf({ namespace, name }: Workload): string {
  return `Deployment ${namespace}/${name}`;
}

export function servicesOf({ name }: Workload): string[] {
  return [name, name + SECOND_SERVICE];
}

/** The name of a team's own route to a Service. */
export function directRouteName(service: string): string {
  return `${service}-direct`;
}

/** Every key that a route object of the workload can have. */
export function objectKeysOf(workload: Workload): string[] {
  return servicesOf(workload).flatMap((name) =>
    kinds.ROUTE_RESOURCES.map(({ kind }) => makeKey(kind, workload.namespace, name)),
  );
}

export function objectsOf({ api }: World, workload: Workload): any[] {
  return objectKeysOf(workload).flatMap((key) => api.find(key) ?? []);
}

/** Every version of the workload's route objects from `time` until now. */
export function versionsSince({ history }: World, workload: Workload, time: number): any[] {
  return objectKeysOf(workload).flatMap((key) => history.since(time, key).filter(Boolean));
}

export function serviceOf({ api }: World, { metadata }: any): any {
  return api.get(kinds.SERVICES, metadata.namespace, metadata.name);
}

export function hasRunningOwner({ releases }: World, object: any): boolean {
  return releases.get(ownerOf(object) ?? "")?.lost === false;
}

/** Whether the owner takes its label for a tenant's, because it neither selects the object's namespace nor has a grant for it. */
export function isDistrusted(world: World, object: any): boolean {
  const owner = ownerOf(object)!;
  const { namespace } = object.metadata;
  return !world.selectsNamespace(owner, namespace) && !world.grantOf(owner, namespace);
}

/** Whether one shard can scale the workload without another's knowing, because that one's Service shows no pods. */
export function isScaledUnseen(world: World, workload: Workload): boolean {
  const objects = objectsOf(world, workload);
  const showsNoPods = (object: any): boolean => serviceOf(world, object)?.spec.selector.app !== workload.name;
  // The shards of one route object know of each other, so former writers count only if there has been a second object.
  const keys = objectKeysOf(workload).filter((key) => world.history.since(0, key).some(Boolean));
  const writers = keys.length > 1 ? writersOf(world, workload) : [];
  return objects.some(showsNoPods) && new Set([...objects.map(ownerOf), ...writers]).size > 1;
}

/** The shards that have set the workload's count. */
function writersOf(world: World, workload: Workload): string[] {
  return changesOf(world, workload).flatMap(({ by }) => by?.shard ?? []);
}

/** Whether two shards have set the workload's count, or a person has undone a shard's write three times. */
export function wasFoughtOver(world: World, workload: Workload): boolean {
  const resets = changesOf(world, workload)
    .filter(({ now, before }) => before && now.spec.replicas !== before.spec.replicas)
    .filter(({ by }, index, all) => !by && all[index - 1]?.by);
  return new Set(writersOf(world, workload)).size > 1 || resets.length >= 3;
}

export function hasReason({ status }: any, reason: string): boolean {
  return status?.conditions?.some((condition: any) => condition.reason === reason) ?? false;
}

function changesOf({ api }: World, { namespace, name }: Workload): Change[] {
  return api
    .changesSince(kinds.DEPLOYMENTS, 0)
    .filter(({ now }) => now?.metadata.namespace === namespace && now.metadata.name === name);
}

export function hasDirectRoute({ api }: World, workload: Workload): boolean {
  return servicesOf(workload).some(
    (name) =>
      [kinds.HTTP_ROUTES, kinds.GRPC_ROUTES].some((resource) =>
        api.get(resource, workload.namespace, directRouteName(name)),
      ) || (api.get(kinds.SERVICES, workload.namespace, name)?.spec.type ?? "ClusterIP") !== "ClusterIP",
  );
}

/** Whether a Service has selected the workload's pods from `time` until now. */
export function selectsPodsSince(
  { history }: World,
  workload: Workload,
  service: string,
  time: number,
): boolean {
  const key = makeKey("Service", workload.namespace, service);
  return history.throughout(time, key, ({ spec }) => spec.selector.app === workload.name);
}

/** What has led to the workload's pods past the interceptors, from `time` until now. */
export function directPathSince(world: World, workload: Workload, time: number): string | undefined {
  const { history } = world;
  const { namespace } = workload;
  for (const name of servicesOf(workload)) {
    const service = makeKey("Service", namespace, name);
    if (!selectsPodsSince(world, workload, name, time)) continue;
    if (history.throughout(time, service, ({ spec }) => spec.type !== "ClusterIP")) return service;
    const route = ["HTTPRoute", "GRPCRoute"]
      .map((kind) => makeKey(kind, namespace, directRouteName(name)))
      .find((key) => history.throughout(time, key));
    if (route) return route;
  }
  return undefined;
}

/**
 * Why a request for the object would not be served. `knowable` leaves out what no shard can see: a bad image before a
 * pod has tried it, the pods' ports while there is no pod, and a Gateway's deletion after it has taken up the routes.
 */
export function obstacleOf(
  world: World,
  object: any,
  { knowable }: { knowable: boolean },
): string | undefined {
  const workload = world.workloads.of(object.metadata);
  const service = serviceOf(world, object);
  const hasReadyPod = workload.pods.some(({ state }) => state === "ready");
  const awaitsGateway = world.gateway
    .generatedRoutes()
    .some((route) => controllerOf(route)?.uid === object.metadata.uid && !route.status);
  if (!world.gateway.exists && (awaitsGateway || !knowable)) return "the Gateway does not exist";
  if (!service) return "its Service does not exist";
  if (service.spec.selector.app !== workload.name) return "its Service selects no pod of the workload";
  if (service.spec.ports[0].targetPort !== POD_PORT && (hasReadyPod || !knowable))
    return "the pods lack its Service's targetPort";
  if (workload.replicas === 0 && objectsOf(world, workload).every(hasPause(PAUSES_AGAINST_WAKING)))
    return "it is paused at zero";
  // A start that was broken off early proves nothing. Another shard may break it off before a scaler has timed it anew after a fault.
  const endedHere = writersOf(world, workload).at(-1) === ownerOf(object);
  const timedFrom = endedHere ? workload.wokeAt : Math.max(workload.wokeAt, world.history.calmSince);
  const triedToStart =
    workload.readyAt === Infinity &&
    workload.wokeAt >= 0 &&
    (workload.replicas > 0 || workload.sleptAt - timedFrom >= PERIODS.start);
  if (workload.startMs === Infinity && !hasReadyPod && (triedToStart || !knowable))
    return "its pods do not start";
  return undefined;
}

/** Whether `Ready` may be false without a knowable obstacle: a start has failed and none has succeeded since, for one. */
export function mayBeUnready(world: World, object: any): boolean {
  const workload = world.workloads.of(object.metadata);
  return (
    obstacleOf(world, object, { knowable: false }) !== undefined ||
    (workload.wokeAt >= 0 && workload.readyAt === Infinity) ||
    objectsOf(world, workload).some(hasPause(PAUSES_AGAINST_WAKING)) ||
    // Someone else has won the fight over the count.
    (workload.replicas === 0 &&
      hasPause(["atTwo"])(object) &&
      hasReason(object, "PausedAtZero") &&
      wasFoughtOver(world, workload))
  );
}
