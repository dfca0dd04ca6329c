import { isDeepStrictEqual } from "node:util";
import type { Shard } from "../api/shard.ts";
import type { Store } from "../kube/store.ts";
import { Listeners } from "../runtime/listeners.ts";
import type { Liveness } from "./liveness.ts";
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
      const reportedDead = objects.find(({ metadata }) => metadata.name === self)?.status?.deadPeers ?? [];
      const all = objects.map((shard): Peer => {
        const { name } = shard.metadata;
        const presumedDead = reportedDead.includes(name) && !liveness?.hasRenewed(name);
        return { ...toPeer(shard, liveness?.isAlive(name) ?? true), presumedDead };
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

function without(peers: readonly Peer[], others: readonly Peer[]): Peer[] {
  const byName = new Map(others.map((peer) => [peer.name, peer]));
  return peers.filter((peer) => !isDeepStrictEqual(peer, byName.get(peer.name)));
}
