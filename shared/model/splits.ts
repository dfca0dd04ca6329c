import { createdAt, keyOf, makeKey, namespaceOf, type Key } from "../api/meta.ts";
import {
  ownerOf,
  servingShards,
  SPLIT_MIRROR_ANNOTATION,
  SPLIT_READY_ANNOTATION,
  UNCLAIMED,
} from "../api/names.ts";
import type { RouteObject } from "../api/route-object.ts";
import type { RouteResource } from "../api/route-resource.ts";
import type { TrafficSplit } from "../api/traffic-split.ts";
import { findCondition } from "../kube/conditions.ts";
import type { Index, Store } from "../kube/store.ts";
import type { Peer } from "./peer.ts";
import type { ParsedSpec } from "./served-route.ts";

/** The route objects that a shard can see, whoever owns them. */
interface VisibleRoutes {
  readonly stores: { readonly objects: Store<RouteResource> };
  read(resource: RouteResource): ParsedSpec;
}

interface Peers {
  get(name: string | undefined): Peer | undefined;
}

/** A TrafficSplit's accepted spec, joined with what is known of its members. */
export interface Split {
  readonly key: Key;
  /** Changes when the split is made anew or gets another first backend, and not with weights or other members. */
  readonly id: string;
  /** The first backend, whose matches the split serves. It may belong to another shard. */
  readonly head: RouteObject;
  readonly backends: readonly Backend[];
  readonly mirrors: readonly Mirror[];
  /** Whether the head's HTTPRoute carries the split, so that the other members can give up their own. */
  readonly published: boolean;
}

export interface Member {
  readonly key: Key;
  /** The shard that is ready for this member's part of the traffic, if one is. */
  readonly shard: Peer | undefined;
}

export interface Backend extends Member {
  readonly weight: number;
}

export interface Mirror extends Member {
  readonly percent: number;
  /** The gateway makes this mirror's copies, so the interceptors must not. */
  readonly byGateway: boolean;
}

export function memberKeys(split: TrafficSplit): Key[] {
  const { backends = [], mirrors = [] } = split.status?.accepted ?? {};
  return [...backends, ...mirrors].map(({ kind, name }) => makeKey(kind, namespaceOf(split), name));
}

export function splitId(split: TrafficSplit): string {
  const head = split.status?.accepted?.backends[0];
  return `${split.metadata.uid}/${head?.kind}/${head?.name}`;
}

/**
 * Whether an object has an owner that can publish a split. One whose labels were wiped still has a status, and is
 * claimed again.
 */
export function canLeadSplit(object: RouteResource): boolean {
  const ready = findCondition(object.status?.conditions, "Ready");
  return ownerOf(object) !== undefined || (ready !== undefined && ready.reason !== UNCLAIMED);
}

/** The value of the annotation by which a member's owner says that it can take the split's traffic. */
export function readyMark(shard: string, id: string): string {
  return `${shard}/${id}`;
}

export function isMirrorIn(split: Split | undefined, member: Key): boolean {
  return split?.mirrors.some(({ key }) => key === member) ?? false;
}

export function olderFirst(a: TrafficSplit, b: TrafficSplit): number {
  return createdAt(a) - createdAt(b) || (a.metadata.name < b.metadata.name ? -1 : 1);
}

/** Looks up the split that a route object is a member of. */
export class Splits {
  readonly store: Store<TrafficSplit>;
  /** The splits whose accepted spec names a key. There is one at most, unless two were accepted at the same moment. */
  readonly accepting: Index<TrafficSplit>;
  readonly #view: VisibleRoutes;
  readonly #peers: Peers;

  constructor(store: Store<TrafficSplit>, view: VisibleRoutes, peers: Peers) {
    this.store = store;
    this.accepting = store.index(memberKeys);
    this.#view = view;
    this.#peers = peers;
  }

  /** Undefined too if the first backend is gone, is served by no shard, or has a spec or hosts that this shard cannot serve. */
  of(member: Key): Split | undefined {
    const [resource] = this.accepting(member).sort(olderFirst);
    return resource && this.resolve(resource);
  }

  resolve(resource: TrafficSplit): Split | undefined {
    const { objects } = this.#view.stores;
    const accepted = resource.status?.accepted;
    const first = objects.get(memberKeys(resource)[0] ?? "");
    const head = first && canLeadSplit(first) && this.#view.read(first).route;
    if (!accepted || !head) return undefined;

    const id = splitId(resource);
    const member = ({ kind, name }: { kind: string; name: string }): Member => {
      const key = makeKey(kind, head.namespace, name);
      const object = objects.get(key);
      return { key, shard: object && this.#readyShard(object, id) };
    };
    const backends = accepted.backends.map((spec) => {
      const { key, shard } = member(spec);
      // A release that knows no Environments would never remove the annotation.
      const isStillMirror =
        shard?.knowsEnvironments && objects.get(key)?.metadata.annotations?.[SPLIT_MIRROR_ANNOTATION];
      return { key, shard: isStillMirror ? undefined : shard, weight: spec.weight };
    });
    const mirrors = accepted.mirrors.map((spec) => {
      const mirror = member(spec);
      const alone = !backends.some(({ shard }) => shard === mirror.shard);
      const byGateway = accepted.mirrorBy === "gateway" && alone && !mirror.shard?.refusesGatewayCopies;
      return { ...mirror, percent: spec.percent, byGateway };
    });
    return {
      key: keyOf(resource),
      id,
      head,
      backends,
      mirrors,
      published: resource.status?.published === id,
    };
  }

  #readyShard(object: RouteResource, id: string): Peer | undefined {
    const mark = object.metadata.annotations?.[SPLIT_READY_ANNOTATION];
    return this.#peers.get(servingShards(object).find((shard) => mark === readyMark(shard, id)));
  }
}
