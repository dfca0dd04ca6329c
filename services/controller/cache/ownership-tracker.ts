import type { EnvironmentResource } from "../../../shared/api/environment.ts";
import { namespaceOf, type Key } from "../../../shared/api/meta.ts";
import { ownerOf, servingShards, SYSTEM_NAMESPACE } from "../../../shared/api/names.ts";
import { SHARDS } from "../../../shared/api/resources.ts";
import type { RouteResource } from "../../../shared/api/route-resource.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import { assign, environmentSubject, type Subject } from "../../../shared/ownership/assign.ts";
import {
  type Claimable,
  HANDOVER_STUCK,
  handoverOf,
  waitKey,
  type Handover,
  type HandoverFacts,
} from "../../../shared/ownership/handover.ts";
import type { Clock } from "../../../shared/runtime/clock.ts";
import type { Cluster } from "./cluster.ts";

type Sources = Pick<Cluster, "config" | "view" | "shards" | "peers" | "liveness" | "routes" | "fronts">;

export interface Tracked<Resource extends Claimable> {
  readonly facts: HandoverFacts<Resource>;
  readonly handover: Handover;
}

/**
 * Gathers the facts for each object's handover, and times its waits. The times are on this process's own clock and
 * are stored nowhere, so no two clocks are ever compared. A restart can only make a wait longer.
 */
export class OwnershipTracker {
  readonly #sources: Sources;
  readonly #clock: Clock;
  readonly #waits = new Map<Key, { key: string; since: number }>();

  constructor(sources: Sources, clock: Clock) {
    this.#sources = sources;
    this.#clock = clock;
  }

  /**
   * Undefined for an object that the shard neither selects nor serves, and while its Namespace or the shard's own Shard
   * is unknown. Every replica must call this after each change that bears on a key, or it would miss the start of a wait.
   */
  get(key: Key): Tracked<RouteResource> | undefined {
    return this.#track(key, this.#routeFacts(key));
  }

  /** The same for an Environment. No traffic depends on its owner, so it has nothing to drain. */
  getEnvironment(key: Key): Tracked<EnvironmentResource> | undefined {
    const { view } = this.#sources;
    const [resource, environment] = [view.environments.store.get(key), view.environments.get(key)];
    const facts =
      resource &&
      environment &&
      this.#facts(resource, environmentSubject(resource, environment), view.owns(resource));
    return this.#track(key, facts);
  }

  #track<Resource extends Claimable>(
    key: Key,
    facts: HandoverFacts<Resource> | undefined,
  ): Tracked<Resource> | undefined {
    if (!facts) {
      this.#waits.delete(key);
      return undefined;
    }
    const now = this.#clock();
    const current = { key: waitKey(facts), since: now };
    const known = this.#waits.get(key);
    const wait = known?.key === current.key ? known : current;
    this.#waits.set(key, wait);
    return { facts, handover: handoverOf(facts, now - wait.since, this.#sources.config.handover) };
  }

  #facts<Resource extends Claimable>(
    resource: Resource,
    subject: Subject,
    serving: boolean,
  ): HandoverFacts<Resource> | undefined {
    const { view, peers, liveness } = this.#sources;
    const shard = view.identity.name;
    const namespaceLabels = view.namespaceLabels(namespaceOf(resource));
    if (!namespaceLabels || !peers.get(shard)) return undefined;

    const selected = view.selects(subject);
    if (!selected && !serving) return undefined;
    const owned = view.owns(resource);
    // An owner leaves out the peers that it reported dead before a restart, so that its report stays the same. Other
    // shards do not, because that is too little evidence for taking an object away.
    const skipped = owned ? peers.all.filter(({ presumedDead }) => presumedDead).map(({ name }) => name) : [];
    const assignment = assign(subject, namespaceLabels, peers.all, skipped);
    const { winner } = assignment;
    return {
      shard,
      resource,
      subject,
      namespaceLabels,
      peers: peers.all,
      assignment,
      selected,
      serving,
      owned,
      routeWriters: [],
      reportedStuck: findCondition(resource.status?.conditions, "Assigned")?.reason === HANDOVER_STUCK,
      winnerMayBeDead: selected && winner !== undefined && liveness.mayBeDead(winner),
    };
  }

  #routeFacts(key: Key): HandoverFacts | undefined {
    const { view, routes, fronts } = this.#sources;
    const resource = view.stores.objects.get(key);
    const facts = resource && this.#facts(resource, view.subjectOf(resource), view.ownsOrDrains(resource));
    if (!facts) return undefined;
    const { shard, owned, assignment } = facts;
    return {
      ...facts,
      // A shard removes its front slice once the new owner has written one, so that is whom it waits for.
      routeWriters: [
        ...routes.sendingHere(key).map(ownerOf),
        ...fronts.own(key).map(() => ownerOf(resource)),
      ],
      strayLabels: owned
        ? servingShards(resource).filter(
            (name) => name !== shard && !assignment.selecting.includes(name) && this.#drainsNothing(name),
          )
        : [],
    };
  }

  /** A shard counts as departing each object that it serves but does not select. A dead shard's count is out of date. */
  #drainsNothing(name: string): boolean {
    const { shards, peers } = this.#sources;
    const peer = peers.get(name);
    return (
      peer?.alive === true &&
      !peer.presumedDead &&
      shards.find(SHARDS, SYSTEM_NAMESPACE, name)?.status?.departing === 0
    );
  }
}
