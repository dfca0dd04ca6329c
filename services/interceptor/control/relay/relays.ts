import type { StringMap } from "../../../../shared/api/meta.ts";
import { PROXY_PORT, TLS_PORT } from "../../../../shared/api/names.ts";
import type { RouteResource } from "../../../../shared/api/route-resource.ts";
import type { Store } from "../../../../shared/kube/store.ts";
import type { Peer } from "../../../../shared/model/peer.ts";
import { type Address, joinHostPort } from "../../http/message.ts";
import type { RouteStats } from "../../stats/route-stats.ts";
import type { Dialer } from "../../upstream/dialer.ts";
import type { Departure } from "./departures.ts";
import { Relay } from "./relay.ts";
import { type SuccessorFacts, successorOf } from "./successor.ts";

/** Held requests look their match up again this often. */
const TICK_MS = 100;
/** A namespace's watch and connections are closed after this long without a request for a match that has left. */
const IDLE_MS = 30_000;
/** Further namespaces get no watch, and their requests go to the last known owner. */
const MAX_WATCHED = 256;

/** What relaying needs to know of the cluster. */
export interface RelayCluster {
  readonly shard: string;
  peers(): readonly Peer[];
  namespaceLabels(namespace: string): StringMap | undefined;
  /** A store with all of a namespace's route objects, current until the signal aborts. Undefined if they may not be read. */
  watchObjects(namespace: string, signal: AbortSignal): Store<RouteResource> | undefined;
  addressOf(peer: Peer, secure: boolean): Address;
}

/** A request that came over TLS is never passed on in the clear. */
export function proxyAddress({ proxy }: Peer, secure: boolean): Address {
  const name = `${proxy.service}.${proxy.namespace}`;
  return { host: `${name}.svc`, ...(secure ? { port: TLS_PORT, serverName: name } : { port: PROXY_PORT }) };
}

/** A namespace with recent requests for matches that have left. */
interface ActiveNamespace {
  readonly store: Store<RouteResource> | undefined;
  readonly stop: AbortController;
  readonly relays: Map<string, Relay>;
  /** Once the store has synced it is used, even while the API server is down. */
  synced: boolean;
  usedAt: number;
  /** Since when requests have been waiting to learn who serves each match now. */
  readonly undecidedSince: WeakMap<Departure, number>;
}

/** Finds the Relay for a departure. A departure costs a watch and connections only while requests come for it. */
export class Relays {
  readonly #cluster: RelayCluster;
  readonly #dialer: Dialer;
  readonly #stats: RouteStats;
  readonly #active = new Map<string, ActiveNamespace>();
  /** A decision holds for one tick, so that its cost does not grow with the number of requests. */
  readonly #decided = new Map<Departure, ReturnType<typeof successorOf>>();
  #ticker: NodeJS.Timeout | undefined;

  constructor(cluster: RelayCluster, dialer: Dialer, stats: RouteStats) {
    this.#cluster = cluster;
    this.#dialer = dialer;
    this.#stats = stats;
  }

  /** Undefined if no other shard serves the match. */
  relayFor(departure: Departure, secure: boolean): Relay | undefined {
    const active = this.#activate(departure.namespace);
    const successor = this.#decided.get(departure) ?? this.#decide(departure, active);
    if (successor === "none") return undefined;
    const hop =
      successor === "undecided"
        ? undefined
        : {
            from: this.#cluster.shard,
            to: successor.name,
            address: this.#cluster.addressOf(successor, secure),
          };
    const id = hop ? `${hop.to} ${joinHostPort(hop.address)}` : "";
    const relay = active.relays.get(id) ?? new Relay(departure.namespace, hop, this.#dialer, this.#stats);
    active.relays.set(id, relay);
    return relay;
  }

  close(): void {
    for (const [namespace, active] of Array.from(this.#active)) this.#deactivate(namespace, active);
  }

  #decide(departure: Departure, active: ActiveNamespace): ReturnType<typeof successorOf> {
    const { namespace } = departure;
    const now = performance.now();
    if (!active.undecidedSince.has(departure)) active.undecidedSince.set(departure, now);
    const objects = objectsOf(namespace, active);
    const successor = successorOf({
      departure,
      objects,
      namespaceLabels: this.#cluster.namespaceLabels(namespace),
      shard: this.#cluster.shard,
      peers: this.#cluster.peers(),
      waitedMs: now - active.undecidedSince.get(departure)!,
    });
    if (typeof successor === "object" && objects !== "loading") {
      departure.owner = successor.name;
      active.undecidedSince.delete(departure);
    }
    this.#decided.set(departure, successor);
    return successor;
  }

  #activate(namespace: string): ActiveNamespace {
    let active = this.#active.get(namespace);
    if (active === undefined) {
      const stop = new AbortController();
      const store =
        this.#active.size < MAX_WATCHED ? this.#cluster.watchObjects(namespace, stop.signal) : undefined;
      active = { store, stop, relays: new Map(), synced: false, usedAt: 0, undecidedSince: new WeakMap() };
      this.#active.set(namespace, active);
      this.#ticker ??= setInterval(() => this.#tick(), TICK_MS).unref();
    }
    active.usedAt = performance.now();
    return active;
  }

  #tick(): void {
    this.#decided.clear();
    for (const [namespace, active] of Array.from(this.#active)) {
      for (const relay of Array.from(active.relays.values())) relay.onBackendChange();
      if (performance.now() - active.usedAt >= IDLE_MS) this.#deactivate(namespace, active);
    }
  }

  #deactivate(namespace: string, { stop, relays }: ActiveNamespace): void {
    this.#active.delete(namespace);
    stop.abort();
    for (const relay of relays.values()) relay.remove();
    if (this.#active.size > 0) return;
    clearInterval(this.#ticker);
    this.#ticker = undefined;
    this.#decided.clear();
  }
}

function objectsOf(namespace: string, active: ActiveNamespace): SuccessorFacts["objects"] {
  if (active.store === undefined) return "unreadable";
  active.synced ||= active.store.isSynced(namespace);
  return active.synced ? active.store.inNamespace(namespace) : "loading";
}
