/** Which front slices a route object has, and which interceptors they list. */
import { isDeepStrictEqual } from "node:util";
import { controlledBy, type Problem } from "../../../../shared/api/meta.ts";
import {
  IDLE_SINCE_ANNOTATION,
  LAST_FRONT_SERVICE_ANNOTATION,
  OWNER_LABEL,
} from "../../../../shared/api/names.ts";
import { ENDPOINT_SLICES, routeResourceOf } from "../../../../shared/api/resources.ts";
import type { RouteObject } from "../../../../shared/api/route-object.ts";
import type { RouteResource } from "../../../../shared/api/route-resource.ts";
import {
  type EndpointSlice,
  MANAGED_BY_US,
  SERVICE_NAME_LABEL,
  type ServicePort,
} from "../../../../shared/kube/backends.ts";
import type { FrontSlice } from "../../../../shared/kube/front-slices.ts";
import {
  FRONT_SERVICE_NOT_FOUND,
  FRONTED,
  frontProblemOf,
  idleConditionOf,
} from "../../../../shared/model/front-service.ts";
import { familyOf, type InterceptorPod } from "../../../../shared/protocol/interceptor-pods.ts";
import type { Patch } from "../../compare.ts";
import type { Action, Plan, Precondition, Refusal } from "../reconciler.ts";
import { patchMetadata } from "../route/metadata.ts";

export interface ObservedSlice extends FrontSlice {
  /** Whether the slice's port of the Service leads to a ready pod without the interceptors. */
  readonly hasReadyPod: boolean;
  /** Whether any port of the Service does. */
  readonly serviceHasPods: boolean;
}

export interface ObservedFront {
  readonly shard: string;
  readonly resource: RouteResource;
  /** The last spec that was valid. */
  readonly route: RouteObject | undefined;
  readonly owned: boolean;
  /** The Service port to front, or why there is none. Undefined if the object asks for none, or is being released. */
  readonly wanted:
    { readonly port?: ServicePort | undefined; readonly problem?: Problem | undefined } | undefined;
  readonly own: readonly ObservedSlice[];
  /** The slices of the object's owner, if that is another shard. */
  readonly successors: readonly ObservedSlice[];
  /** The slices of shards that are dead, or no longer serve the object. */
  readonly abandoned: readonly FrontSlice[];
  /** Whether the scaler will give the app a ready pod once it loses its front Service. */
  readonly willWake: boolean;
  readonly interceptors: readonly InterceptorPod[];
  readonly requeueAfterMs: number;
  /** The port for a new slice, or why there is none. It is set if `needsSlice`. */
  readonly newPort?: number | Problem | undefined;
  /** For each of `unlistedInterceptors`, by address: the ports on which it listens. */
  readonly listening?: ReadonlyMap<string, ReadonlySet<number>>;
  /** How long the object has been waiting for an interceptor to listen. */
  readonly waitedMs?: number;
}

export interface FrontPlan extends Plan {
  /** Whether a ready interceptor is missing from a slice, because it does not listen yet. No event tells when it does. */
  readonly waiting: boolean;
}

const REPORT_WAIT_AFTER_MS = 10_000;
const NOT_LISTENING: Problem = {
  reason: "FrontServicePending",
  message:
    "no interceptor listens for the front Service; ask the platform team to check that they are of the controller's release, and that it can reach them",
};

export function planFront(observed: ObservedFront, refusals: readonly Refusal[]): FrontPlan {
  const { resource, owned, own, wanted, newPort, abandoned, waitedMs = 0 } = observed;
  const current = wantedSlice(observed);
  const kept = own.filter((slice) => isKept(observed, slice));
  const listings = kept.map((slice) => ({ slice, addresses: addressesFor(observed, slice) }));
  const waiting = listings.some(({ slice, addresses }) => missingFrom(observed, slice, addresses).length > 0);

  const isUnlisted =
    waiting && listings.some(({ slice, addresses }) => slice === current && addresses.length === 0);
  const isOverdue =
    waitedMs >= REPORT_WAIT_AFTER_MS || frontProblemOf(resource)?.reason === NOT_LISTENING.reason;
  const refusal = refusals.find((each) => each.resource === ENDPOINT_SLICES);
  const shortage = typeof newPort === "object" ? newPort : undefined;
  const problem =
    wanted &&
    (wanted.problem ?? refusal?.problem ?? shortage ?? (isUnlisted && isOverdue ? NOT_LISTENING : undefined));

  const isReplaced = owned && (current ? isServing(observed, current) : !wanted?.port);
  const successor = successorOf(observed);
  const writes = [
    ...(typeof newPort === "number" && wanted?.port ? [create(observed, wanted.port, newPort)] : []),
    ...listings.flatMap(({ slice, addresses }) => update(observed, slice, addresses)),
    ...deleteSlices(
      own.filter((slice) => !kept.includes(slice)),
      successor && { type: "HasSuccessor", parent: resource, slice: successor.object },
    ),
    ...deleteSlices(isReplaced ? abandoned : [], {
      type: "OwnsParent",
      parent: resource,
      neverServed: false,
    }),
  ];
  const status = { conditions: { [FRONTED]: problem && ({ status: "False", ...problem } as const) } };
  const ownersWork: Action[] = [
    ...(refusals.length > 0 ? [] : restoreRecord(observed, kept)),
    { type: "status", resource: routeResourceOf(resource.kind), object: resource, status },
  ];
  return {
    actions: [...(refusal ? [] : writes), ...(owned ? ownersWork : [])],
    waiting,
    requeueAfterMs: observed.requeueAfterMs,
    failed: Boolean(refusal ?? shortage),
  };
}

export function needsSlice(observed: ObservedFront): boolean {
  const { owned, wanted, resource, interceptors } = observed;
  return (
    owned &&
    wanted?.port !== undefined &&
    !resource.metadata.deletionTimestamp &&
    interceptors.length > 0 &&
    !wantedSlice(observed)
  );
}

/** The ready interceptors that a slice should list and does not. Each must be asked whether it listens. */
export function unlistedInterceptors(observed: ObservedFront): InterceptorPod[] {
  return [...new Set(observed.own.flatMap((slice) => missingFrom(observed, slice, slice.listed)))];
}

export function deleteSlices(slices: readonly FrontSlice[], precondition?: Precondition): Action[] {
  return slices.map(({ object }) => ({ type: "delete", resource: ENDPOINT_SLICES, object, precondition }));
}

function wantedSlice(observed: ObservedFront): ObservedSlice | undefined {
  const { own, route, wanted } = observed;
  const port = wanted?.port;
  const candidates = own.filter(
    ({ service, portName }) => port && service === route?.front.service && portName === (port.name ?? ""),
  );
  return candidates.sort(
    (a, b) => Number(isServing(observed, b)) - Number(isServing(observed, a)) || a.port - b.port,
  )[0];
}

/** A ready pod does not count once the app is idle, since it may be stopping already. */
function isServing(observed: ObservedFront, slice: ObservedSlice): boolean {
  return slice.listed.length > 0 || !needsInterceptors(observed, slice);
}

/** The slice by which the object's new owner has taken over its requests. */
function successorOf(observed: ObservedFront): ObservedSlice | undefined {
  const { route, owned, successors } = observed;
  return successors.find(
    (slice) => !owned && slice.service === route?.front.service && isServing(observed, slice),
  );
}

/** A slice goes only when something else answers its Service's requests, or nothing is going to. */
function isKept(observed: ObservedFront, slice: ObservedSlice): boolean {
  const { route, wanted } = observed;
  // A faulty spec or a misspelt name removes nothing.
  if (!route || wanted?.problem?.reason === FRONT_SERVICE_NOT_FOUND) return true;
  if (wanted?.port) {
    const current = wantedSlice(observed);
    if (!successorOf(observed) && (slice === current || !current || !isServing(observed, current)))
      return true;
    if (slice.service === route.front.service) return false;
  }
  return slice.service === route.target.service && !slice.serviceHasPods && observed.willWake;
}

function needsInterceptors({ resource }: ObservedFront, slice: ObservedSlice): boolean {
  return !slice.hasReadyPod || idleConditionOf(resource) !== undefined;
}

function missingFrom(
  observed: ObservedFront,
  slice: ObservedSlice,
  addresses: readonly string[],
): InterceptorPod[] {
  if (!needsInterceptors(observed, slice)) return [];
  return observed.interceptors.filter(({ ready, address }) => ready && !addresses.includes(address));
}

function addressesFor(observed: ObservedFront, slice: ObservedSlice): string[] {
  if (!needsInterceptors(observed, slice)) return [];
  const { interceptors, listening } = observed;
  const isListed = ({ address }: InterceptorPod): boolean => slice.listed.includes(address);
  const ready = interceptors.filter(
    (pod) => pod.ready && (isListed(pod) || listening?.get(pod.address)?.has(slice.port)),
  );
  // An interceptor that is shutting down still serves, which is better than no endpoint.
  return (ready.length > 0 ? ready : interceptors.filter(isListed)).map(({ address }) => address).sort();
}

/** The slice lists nobody at first, because the interceptors open its port only when they see it. */
function create(
  { shard, resource, route, interceptors }: ObservedFront,
  servicePort: ServicePort,
  port: number,
): Action {
  const service = route?.front.service ?? "";
  const object: EndpointSlice = {
    metadata: {
      name: `${service}-shardgate-${shard}-${port}`,
      namespace: resource.metadata.namespace,
      // Unlike other children it inherits no labels, since some change how kube-proxy treats a slice.
      labels: { [SERVICE_NAME_LABEL]: service, ...MANAGED_BY_US, [OWNER_LABEL]: shard },
      ownerReferences: [controlledBy(resource)],
    },
    addressType: familyOf(interceptors) ?? "IPv4",
    ports: portsFor(servicePort, port),
    endpoints: [],
  };
  return { type: "create", resource: ENDPOINT_SLICES, object };
}

function update(observed: ObservedFront, slice: ObservedSlice, addresses: readonly string[]): Action[] {
  const { object } = slice;
  const patch: Patch = {};
  // Traefik takes an endpoint without an explicit `ready` for unready.
  const conditions = { ready: true, serving: true, terminating: false };
  const endpoints = addresses.map((address) => ({ addresses: [address], conditions }));
  if (!isDeepStrictEqual(object.endpoints ?? [], endpoints)) patch.endpoints = endpoints;

  const servicePort = slice === wantedSlice(observed) ? observed.wanted?.port : undefined;
  if (servicePort && servicePort.appProtocol !== object.ports?.[0]?.appProtocol)
    patch.ports = portsFor(servicePort, slice.port);

  // This tells the scaler that the listing is for its present request, and not one that is about to end.
  const idleSince =
    addresses.length > 0 && slice.service === observed.route?.target.service
      ? idleConditionOf(observed.resource)?.lastTransitionTime
      : undefined;
  if (idleSince && idleSince !== object.metadata.annotations?.[IDLE_SINCE_ANNOTATION])
    patch.metadata = { annotations: { [IDLE_SINCE_ANNOTATION]: idleSince } };
  return Object.keys(patch).length > 0 ? [{ type: "patch", resource: ENDPOINT_SLICES, object, patch }] : [];
}

function portsFor(
  { name = "", appProtocol }: ServicePort,
  port: number,
): NonNullable<EndpointSlice["ports"]> {
  return [{ name, port, protocol: "TCP", appProtocol }];
}

/** `kubectl replace` drops the record together with the user's annotation. The scaler needs it to wake the app. */
function restoreRecord({ resource, route }: ObservedFront, [slice]: readonly ObservedSlice[]): Action[] {
  if (!slice || !route || (route.front.service ?? route.front.recorded)) return [];
  return [patchMetadata(resource, { annotations: { [LAST_FRONT_SERVICE_ANNOTATION]: slice.service } })];
}
