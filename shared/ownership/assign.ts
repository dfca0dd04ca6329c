import { hash } from "node:crypto";
import { type KubeObject, namespaceOf, type ObjectMeta, type StringMap } from "../api/meta.ts";
import { ownerOf, POOL_KEY_ANNOTATION } from "../api/names.ts";
import { type RouteResource, serviceNameOf } from "../api/route-resource.ts";
import type { Environment } from "../model/environment.ts";
import type { Peer } from "../model/peer.ts";
import { selects } from "./selector.ts";

export interface Assignment {
  /** The shard that should own the object, if any can. */
  readonly winner: string | undefined;
  /** Shards that select it and are not being drained, whether or not they can take it now. */
  readonly selecting: readonly string[];
  /** Shards of the same priority that select the object and are not one pool. Empty unless there are at least two. */
  readonly overlap: readonly string[];
}

/** What shards are chosen by: a route object, or an Environment on behalf of itself and its members. */
export type Subject = RouteResource | EnvironmentSubject;

interface EnvironmentSubject {
  readonly kind: "Environment";
  readonly metadata: ObjectMeta;
  readonly poolService: string;
}

export function environmentSubject(
  { metadata }: KubeObject,
  { poolService }: Environment,
): EnvironmentSubject {
  return { kind: "Environment", metadata, poolService };
}

/**
 * A member goes with its Environment, with two exceptions. If no shard selects the Environment, its members stay served. And
 * a shard whose release knows no Environments would keep claiming a member that it selects, so all shards then do as it does.
 */
export function subjectOfMember(
  member: RouteResource,
  environment: EnvironmentSubject,
  namespaceLabels: StringMap,
  shards: readonly Peer[],
): Subject {
  const older = shards.filter(({ knowsEnvironments }) => !knowsEnvironments);
  const isSelected = selectingShards(environment, namespaceLabels, shards).length > 0;
  return isSelected && selectingShards(member, namespaceLabels, older).length === 0 ? environment : member;
}

/**
 * Works out which shard should own a subject. Every shard and the CLI get the same answer from the same facts.
 * `skipped` names shards to leave out, such as those that failed to claim it in time.
 */
export function assign(
  object: Subject,
  namespaceLabels: StringMap,
  shards: readonly Peer[],
  skipped: readonly string[] = [],
): Assignment {
  const selecting = selectingShards(object, namespaceLabels, shards);
  const candidates = selecting.filter(({ name, ready, alive }) => ready && alive && !skipped.includes(name));
  const top = Math.max(...candidates.map(({ priority }) => priority));
  const tied = candidates.filter(({ priority }) => priority === top).sort(byAge);

  // A pool counts as one party to a tie; a shard without a pool is a party by itself.
  const parties = [...Map.groupBy(tied, (shard) => shard.pool || shard).values()];
  const owner = ownerOf(object);
  const party = parties.find((members) => members.some(({ name }) => name === owner)) ?? parties[0];
  return {
    winner: party && pickFromPool(party.map(nameOf), ...poolKeyOf(object)),
    selecting: selecting.map(nameOf).sort(),
    overlap: parties.length > 1 ? tied.map(nameOf).sort() : [],
  };
}

/**
 * What a pool hashes: the object's namespace and Service, as in every release, unless its owner has noted the Service of
 * another object of its App. It is read from the object alone, so that shards agree even if they see different objects.
 */
export function poolKeyOf(resource: Subject): [namespace: string, service: string] {
  if (resource.kind === "Environment") return [namespaceOf(resource), resource.poolService];
  return [
    namespaceOf(resource),
    resource.metadata.annotations?.[POOL_KEY_ANNOTATION] ?? serviceNameOf(resource),
  ];
}

/** Rendezvous hashing. Shards of different versions must agree, so this can never change. */
export function pickFromPool(
  shards: readonly string[],
  namespace: string,
  service: string,
): string | undefined {
  if (shards.length < 2) return shards[0];
  const scored = shards.map((name) => ({ name, score: hash("sha256", `${name}/${namespace}/${service}`) }));
  return scored.reduce((best, next) => (next.score > best.score ? next : best)).name;
}

function selectingShards(subject: Subject, namespaceLabels: StringMap, shards: readonly Peer[]): Peer[] {
  return shards.filter(
    ({ selector, draining, knowsEnvironments }) =>
      !draining &&
      (knowsEnvironments || subject.kind !== "Environment") &&
      selector &&
      selects(selector, subject, namespaceLabels),
  );
}

function byAge(a: Peer, b: Peer): number {
  return a.createdAt - b.createdAt || (a.name < b.name ? -1 : 1);
}

function nameOf({ name }: Peer): string {
  return name;
}
