/** Reads everything about one route object's front slices into a plain value. */
import { createdAt, type Key, type Problem, splitKey } from "../../../../shared/api/meta.ts";
import { FRONT_SERVICE_ANNOTATION, ownerOf, servingShards } from "../../../../shared/api/names.ts";
import { routeResourceOf, SERVICES } from "../../../../shared/api/resources.ts";
import type { RouteObject } from "../../../../shared/api/route-object.ts";
import type { RouteResource } from "../../../../shared/api/route-resource.ts";
import { annotationField } from "../../../../shared/api/spec-error.ts";
import { isReady } from "../../../../shared/kube/backends.ts";
import type { FrontSlice } from "../../../../shared/kube/front-slices.ts";
import { wakesOnRelease } from "../../../../shared/model/app.ts";
import { backendReasonOf } from "../../../../shared/model/backend-ready.ts";
import { findFrontPort } from "../../../../shared/model/front-service.ts";
import { familyOf, type InterceptorPod } from "../../../../shared/protocol/interceptor-pods.ts";
import type { Cluster } from "../../cache/cluster.ts";
import { type ReconcileContext, StaleError } from "../reconciler.ts";
import type { ObservedFront, ObservedSlice } from "./plan.ts";

const DISABLED: Problem = {
  reason: "FrontServicesDisabled",
  message: `${annotationField(FRONT_SERVICE_ANNOTATION)}: the shard may not write EndpointSlices; ask the platform team to set frontServices.enabled: true, or remove the annotation`,
};

/** If an object moves and comes straight back, both shards could otherwise delete their slices, each counting on the other's. */
const SUCCESSION_DELAY_MS = 500;

/** Gives undefined if the shard does not serve the object. */
export function observeFront(
  cluster: Cluster,
  key: Key,
  interceptors: readonly InterceptorPod[],
): ObservedFront | undefined {
  const { config, view, fronts, peers, ownership } = cluster;
  const resource = view.stores.objects.get(key);
  if (!resource || !(view.ownsOrDrains(resource) || view.served(key))) return undefined;

  const { route } = view.read(resource);
  const handover = ownership.get(key)?.handover;
  const releasing = handover?.state === "Releasing";
  // The slices of an earlier object of this name are the garbage collector's.
  const children = fronts.ofParent(key).filter(({ parentUid }) => parentUid === resource.metadata.uid);
  const observeSlice = (slice: FrontSlice): ObservedSlice => ({
    ...slice,
    hasReadyPod: fronts.hasReadyPod(slice),
    serviceHasPods: fronts
      .podSlices(`${slice.namespace}/${slice.service}`)
      .some(({ endpoints }) => endpoints?.some(isReady)),
  });
  const isServed = ({ shard = "" }: FrontSlice): boolean =>
    peers.isAlive(shard) && servingShards(resource).includes(shard);
  const others = children.filter(({ shard }) => shard !== config.shard.name);
  const successors = others.filter((slice) => slice.shard === ownerOf(resource));
  const waitMs = successors.length > 0 ? SUCCESSION_DELAY_MS - (handover?.elapsedMs ?? Infinity) : 0;
  return {
    shard: config.shard.name,
    resource,
    route,
    owned: view.owns(resource),
    wanted:
      route?.front.service === undefined || releasing ? undefined : findWanted(cluster, route, interceptors),
    own: children.filter(({ shard }) => shard === config.shard.name).map(observeSlice),
    successors: waitMs > 0 ? [] : successors.map(observeSlice),
    abandoned: others.filter((slice) => !isServed(slice)),
    willWake:
      route !== undefined &&
      (!releasing || config.scaling.wakeOnRelease) &&
      canWake(cluster, resource, route),
    interceptors,
    requeueAfterMs: Math.min(handover?.requeueAfterMs ?? Infinity, waitMs > 0 ? waitMs : Infinity),
  };
}

/** The shard's slices for an object that it does not serve, without those that the garbage collector will delete. */
export async function observeOrphans(
  { cluster, kube, signal }: ReconcileContext,
  key: Key,
): Promise<FrontSlice[]> {
  const own = cluster.fronts.own(key);
  if (own.every(({ parentUid }) => parentUid === undefined)) return own;
  const { kind, namespace, name } = splitKey(key);
  const live = await kube.get<RouteResource>(routeResourceOf(kind), namespace, name, { signal });
  if (live && cluster.view.ownsOrDrains(live)) throw new StaleError("claimed meanwhile");
  return own.filter(({ parentUid }) => parentUid === live?.metadata.uid);
}

function findWanted(
  { config, services, fronts }: Cluster,
  route: RouteObject,
  interceptors: readonly InterceptorPod[],
): ObservedFront["wanted"] {
  if (!config.frontServices.enabled) return { problem: DISABLED };
  const {
    key,
    namespace,
    front: { service = "" },
    target,
  } = route;
  const found = findFrontPort(route, {
    service: services.find(SERVICES, namespace, service),
    target: services.find(SERVICES, namespace, target.service),
    slices: fronts.podSlices(`${namespace}/${service}`),
    family: familyOf(interceptors),
    upstreamTls: config.interceptor.upstream.tls.enabled,
  });
  if (found.problem) return found;

  // The port is that of the object whose slice came first. Slices show this across shards, which the objects may not.
  const [first] = fronts
    .ofService(`${namespace}/${service}`)
    .filter(({ portName, parentUid }) => parentUid !== undefined && portName === (found.port.name ?? ""))
    .sort((a, b) => createdAt(a.object) - createdAt(b.object) || (a.parent < b.parent ? -1 : 1));
  if (!first || first.parent === key) return found;
  const { kind, name } = splitKey(first.parent);
  const message = `${annotationField(FRONT_SERVICE_ANNOTATION)}: ${kind} ${name} already fronts port ${found.port.port} of Service ${service}; remove the annotation from one of the two`;
  return { problem: { reason: "FrontServiceInUse", message } };
}

function canWake({ apps }: Cluster, resource: RouteResource, route: RouteObject): boolean {
  return (
    (backendReasonOf(resource) ?? "SlowStart") === "SlowStart" &&
    wakesOnRelease(apps.appOf({ route, owned: true }))
  );
}
