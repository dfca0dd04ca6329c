/** Decides which shard gets the requests for a match that has left this one. */
import { createdAt, keyOf, type StringMap } from "../../../../shared/api/meta.ts";
import { ownerOf, servingShards, UNCLAIMED } from "../../../../shared/api/names.ts";
import { routeInForce } from "../../../../shared/model/last-valid-spec.ts";
import type { RouteResource } from "../../../../shared/api/route-resource.ts";
import { findCondition } from "../../../../shared/kube/conditions.ts";
import type { Peer } from "../../../../shared/model/peer.ts";
import { selectsNamespace } from "../../../../shared/ownership/selector.ts";
import type { Departure } from "./departures.ts";

/** Each kind has its own watch, so the deletion of an object may be seen before the creation of its replacement. */
const WATCH_SKEW_MS = 1000;
/** How long requests wait for the namespace's objects, if the match was seen to move to another shard. */
const LIST_WAIT_MS = 1000;
/** How long they wait otherwise, and for a new object to be claimed. */
const MAX_WAIT_MS = 5000;

export interface SuccessorFacts {
  readonly departure: Pick<Departure, "key" | "match" | "namespace" | "owner" | "ageMs">;
  /** All route objects of the departure's namespace, whoever owns them. */
  readonly objects: readonly RouteResource[] | "loading" | "unreadable";
  /** Undefined if this interceptor does not read Namespaces. */
  readonly namespaceLabels: StringMap | undefined;
  readonly shard: string;
  readonly peers: readonly Peer[];
  /** How long the answer has been `undecided`. */
  readonly waitedMs: number;
}

/** Only an object of the same namespace with exactly the same match can succeed, so a request never changes tenant. */
export function successorOf(facts: SuccessorFacts): Peer | "undecided" | "none" {
  const { departure, objects, namespaceLabels, shard, peers, waitedMs } = facts;
  // The last owner stays eligible, because it serves a namespace that has left its selector until that has moved on.
  const eligible = (name: string | undefined): Peer | undefined => {
    const peer = peers.find((candidate) => candidate.name === name && name !== shard);
    if (peer === undefined || name === departure.owner) return peer;
    return mayServeNamespace(peer, departure.namespace, namespaceLabels) ? peer : undefined;
  };
  const lastOwner = eligible(departure.owner);
  const waitOr = <T>(limitMs: number, otherwise: T): T | "undecided" =>
    waitedMs < limitMs ? "undecided" : otherwise;
  if (objects === "unreadable") return lastOwner ?? "none";
  if (objects === "loading") return waitOr(lastOwner ? LIST_WAIT_MS : MAX_WAIT_MS, lastOwner ?? "none");

  const candidates = objects
    .filter((object) => hasMatch(object, departure) && !isReleased(object))
    .sort((a, b) => createdAt(a) - createdAt(b));
  if (candidates.length === 0) return departure.ageMs < WATCH_SKEW_MS ? "undecided" : "none";
  const [serving] = candidates
    .flatMap((object) => [ownerOf(object), ...servingShards(object)])
    .flatMap((name) => eligible(name) ?? []);
  if (serving) return serving;
  const owners = candidates.map(ownerOf);
  // A shard goes on serving an object whose labels were wiped.
  if (lastOwner && owners.includes(undefined)) return lastOwner;
  return waitOr(owners.every((owner) => owner === shard) ? WATCH_SKEW_MS : MAX_WAIT_MS, "none" as const);
}

/** Tenants can write the ownership labels, and must not thereby reach a shard that is closed to their namespace. */
export function mayServeNamespace(
  { selector }: Peer,
  namespace: string,
  labels: StringMap | undefined,
): boolean {
  // A newer release may publish a selector that this one cannot read. It checks the namespace itself.
  if (selector === undefined) return true;
  return selectsNamespace(labels ? selector : { namespaces: selector.namespaces }, namespace, labels ?? {});
}

function isReleased(object: RouteResource): boolean {
  return (
    ownerOf(object) === undefined && findCondition(object.status?.conditions, "Ready")?.reason === UNCLAIMED
  );
}

const matchIds = new WeakMap<RouteResource, ReadonlySet<string> | undefined>();

function hasMatch(object: RouteResource, { key, match }: SuccessorFacts["departure"]): boolean {
  if (!matchIds.has(object)) {
    const route = routeInForce(object);
    matchIds.set(object, route && new Set(route.matches.map(({ id }) => id)));
  }
  // After a faulty edit, the object's owner serves its last valid spec, even if that was too large to record.
  return matchIds.get(object)?.has(match.id) ?? keyOf(object) === key;
}
