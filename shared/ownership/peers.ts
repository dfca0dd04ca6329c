import { isDeepStrictEqual } from "node:util";
import type { Shard } from "../api/shard.ts";
import type { Store } from "../kube/store.ts";
import { Listeners } from "../runtime/listeners.ts";
import type { Liveness } from "./liveness.ts";
import { mayOverlap } from "./selector.ts";
import { toPeer, type Peer } from "../model/peer.ts";

/** All shards of the cluster, this one included. */
export class Peers {
  readonly #listeners = new Listeners<[changed: readonly Peer[]]>();
  #all: readonly Peer[] = [];

  /**
   * Calls the listener when something that bears on assignment has changed, and not for a status's counts. It gets the
   * shards that differ, both as they were and as they are.
   */
  readonly onChange = this.#listeners.add;

  /** Without `liveness` every shard counts as alive. */
  constructor(shards: Store<Shard>, liveness?: Liveness, self?: string) {
    const update = (): void => {
      const objects = shards
        .values()
        .toArray()
        .sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1));
      liveness?.track(objects.map(({ metadata }) => metadata.name));
      const own = objects.find(({ metadata }) => metadata.name === self);
      const ownSelector = own && toPeer(own, true).selector;
      const reported = reportedDead(objects);
      // The status of a dead shard is out of date.
      const isCredible = ({ metadata: { name } }: Shard): boolean =>
        !reported.has(name) || (liveness?.hasRenewed(name) === true && liveness.isAlive(name));
      const crediblyReported = reportedDead(objects.filter(isCredible));
      const all = objects.map((shard): Peer => {
        const { name } = shard.metadata;
        const peer = toPeer(shard, liveness?.isAlive(name) ?? true);
        const isUnseen = liveness?.hasRenewed(name) === false;
        // Another's word is enough only where it cannot take an object from the peer, because none is selected by both.
        const isSaidDead = isUnseen && crediblyReported.has(name) && !mayOverlap(ownSelector, peer.selector);
        const presumedDead = isUnseen && (own?.status?.deadPeers?.includes(name) ?? false);
        return { ...peer, alive: peer.alive && !isSaidDead, presumedDead };
      });
      const changed = [...without(this.#all, all), ...without(all, this.#all)];
      if (changed.length === 0) return;
      this.#all = all;
      this.#listeners.emit(changed);
    };
    shards.onChange(update);
    liveness?.onChange(update);
    update();
  }

  get all(): readonly Peer[] {
    return this.#all;
  }

  get(name: string | undefined): Peer | undefined {
    return this.#all.find((peer) => peer.name === name);
  }

  /** False too for a shard that is not installed. */
  isAlive(name: string): boolean {
    return this.get(name)?.alive ?? false;
  }
}

/** The names that any of these shards lists as dead. */
export function reportedDead(shards: Iterable<Shard>): Set<string> {
  return new Set(Array.from(shards).flatMap(({ status }) => status?.deadPeers ?? []));
}

function without(peers: readonly Peer[], others: readonly Peer[]): Peer[] {
  const byName = new Map(others.map((peer) => [peer.name, peer]));
  return peers.filter((peer) => !isDeepStrictEqual(peer, byName.get(peer.name)));
}
