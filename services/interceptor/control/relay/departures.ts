import type { Match } from "../../../../shared/api/match.ts";
import { type Key, splitKey } from "../../../../shared/api/meta.ts";
import { Listeners } from "../../../../shared/runtime/listeners.ts";

/** The memory of all departures. An ordinary one takes about 1 KiB. */
const MAX_BYTES = 16 * 1024 * 1024;
const ENTRY_BYTES = 1024;
/** The match table has a node for each segment of a path. */
const SEGMENT_BYTES = 320;
const SWEEP_INTERVAL_MS = 60_000;

/** A match that this shard served and no longer does. */
export interface DepartedMatch {
  readonly match: Match;
  /** The route object that had the match, and when it was created. */
  readonly key: Key;
  readonly createdAt: number;
  /** The other shard that was last seen to serve the match, if any. */
  readonly owner?: string | undefined;
  /** How long ago the match left. */
  readonly ageMs: number;
}

export class Departure {
  readonly match: Match;
  readonly key: Key;
  readonly namespace: string;
  readonly createdAt: number;
  owner: string | undefined;
  readonly #leftAt: number;

  constructor({ match, key, createdAt, owner, ageMs }: DepartedMatch) {
    this.match = match;
    this.key = key;
    this.namespace = splitKey(key).namespace;
    this.createdAt = createdAt;
    this.owner = owner;
    this.#leftAt = performance.now() - ageMs;
  }

  get ageMs(): number {
    return performance.now() - this.#leftAt;
  }

  get bytes(): number {
    const { id, path } = this.match;
    return ENTRY_BYTES + 2 * id.length + SEGMENT_BYTES * (path === "/" ? 0 : path.split("/").length - 1);
  }

  toJSON(): DepartedMatch {
    const { match, key, createdAt, owner, ageMs } = this;
    return { match, key, createdAt, owner, ageMs };
  }
}

interface Share {
  /** Oldest first. */
  readonly departures: Set<Departure>;
  bytes: number;
}

/** Remembers the matches that have left the shard, for a period and within a memory limit. */
export class Departures {
  readonly #period: number;
  readonly #byMatch = new Map<Match["id"], Departure>();
  readonly #byNamespace = new Map<string, Share>();
  readonly #listeners = new Listeners<[Departure]>();
  #bytes = 0;
  #sweep: NodeJS.Timeout | undefined;

  /** Calls the listener when a departure is forgotten, for whatever reason. */
  readonly onDelete = this.#listeners.add;

  constructor(period: number) {
    this.#period = period;
  }

  values(): IteratorObject<Departure> {
    return this.#byMatch.values();
  }

  isExpired({ ageMs }: DepartedMatch): boolean {
    return ageMs >= this.#period;
  }

  /** Over the limit, the namespace that uses the most loses its oldest, so that one tenant cannot push out another's. */
  add(departure: Departure): void {
    const { match, namespace, bytes } = departure;
    const share = this.#byNamespace.get(namespace) ?? { departures: new Set(), bytes: 0 };
    this.#byNamespace.set(namespace, share);
    this.#byMatch.set(match.id, departure);
    share.departures.add(departure);
    share.bytes += bytes;
    this.#bytes += bytes;
    this.#sweep ??= setInterval(() => this.#deleteExpired(), SWEEP_INTERVAL_MS).unref();
    while (this.#bytes > MAX_BYTES) {
      const [oldest] = this.#byNamespace.values().reduce((a, b) => (b.bytes > a.bytes ? b : a)).departures;
      this.delete(oldest!.match);
    }
  }

  delete(match: Match): void {
    const departure = this.#byMatch.get(match.id);
    if (departure === undefined) return;
    const { namespace, bytes } = departure;
    const share = this.#byNamespace.get(namespace)!;
    this.#byMatch.delete(match.id);
    share.departures.delete(departure);
    share.bytes -= bytes;
    this.#bytes -= bytes;
    if (share.departures.size === 0) this.#byNamespace.delete(namespace);
    this.#listeners.emit(departure);
  }

  #deleteExpired(): void {
    for (const departure of this.values()) if (this.isExpired(departure)) this.delete(departure.match);
    if (this.#byMatch.size > 0) return;
    clearInterval(this.#sweep);
    this.#sweep = undefined;
  }
}
