import { Link, type LinkOwner, MAX_MISSED_HEARTBEATS } from "./link.ts";
import { hasQuorum } from "./quorum.ts";
import { keyOf, type Roster } from "./slot-stream.ts";

/** Links outlast the need for them by this many heartbeats, so that both sides have stopped relying on them. */
const LINGER_HEARTBEATS = 10;

/** Gives a shard's interceptors. It rejects if they cannot be found out. */
export type RosterSource = (shard: string) => Promise<Roster>;

/** The links to the interceptors of one shard. They exist only while one side serves a limited app. */
export class ShardLinks {
  readonly shard: string;
  readonly #owner: LinkOwner;
  readonly #rosterOf: RosterSource;
  readonly #links = new Map<string, Link>();
  #listed = false;
  #listing: "no" | "yes" | "again" = "no";
  #closed = false;
  #heartbeats = 0;
  #unusedHeartbeats = 0;

  constructor(owner: LinkOwner, shard: string, rosterOf: RosterSource) {
    this.#owner = owner;
    this.shard = shard;
    this.#rosterOf = rosterOf;
    this.refresh();
  }

  /** Whether its interceptors are known. Another shard's are not waited for long, so that it cannot stop this shard's apps. */
  get known(): boolean {
    return this.#listed || (this.shard !== this.#owner.shard && this.#heartbeats >= MAX_MISSED_HEARTBEATS);
  }

  get unused(): boolean {
    return this.#unusedHeartbeats >= LINGER_HEARTBEATS;
  }

  links(): MapIterator<Link> {
    return this.#links.values();
  }

  /** The keys of the interceptors that this one does not hear. */
  silent(): string[] {
    return this.links()
      .filter(({ silent }) => silent)
      .map(({ key }) => key)
      .toArray();
  }

  /** The interceptors that may have requests, without those that a quorum has voted out. The slots of those stay taken. */
  counted(): Link[] {
    const counted = this.links()
      .filter(({ mustConfirm }) => mustConfirm)
      .toArray();
    if (!counted.some(({ silent }) => silent)) return counted;
    const voters = this.links().filter(
      ({ mustConfirm, isSelf, pod }) => mustConfirm || isSelf || pod === "ready",
    );
    return hasQuorum(voters.toArray()) ? counted.filter(({ silent }) => !silent) : counted;
  }

  /** Lists the shard's interceptors again, and dials those that are not connected. */
  refresh(): void {
    if (this.#listing !== "no") {
      this.#listing = "again";
      return;
    }
    this.#listing = "yes";
    void this.#rosterOf(this.shard)
      .then(
        (roster) => this.#setRoster(roster),
        () => {},
      )
      .finally(() => {
        const again = this.#listing === "again";
        this.#listing = "no";
        if (again && !this.#closed) this.refresh();
      });
  }

  onHeartbeat(needed: boolean): void {
    if (++this.#heartbeats === MAX_MISSED_HEARTBEATS && needed && this.known && !this.#listed)
      this.#owner.onGivenUp(this.shard);
    const inUse = needed || this.links().some(({ sharesApp }) => sharesApp);
    this.#unusedHeartbeats = inUse ? 0 : this.#unusedHeartbeats + 1;
    for (const link of this.links()) link.onHeartbeat();
    this.refresh();
  }

  close(): void {
    this.#closed = true;
    for (const link of this.links()) link.close();
  }

  #setRoster(roster: Roster): void {
    if (this.#closed) return;
    for (const link of this.links()) link.pod = "unlisted";
    for (const entry of roster) {
      const key = keyOf(entry);
      const link = this.#links.get(key) ?? new Link(this.#owner, this.shard, entry, !this.#listed);
      this.#links.set(key, link);
      link.pod = entry.ready ? "ready" : "unready";
      link.dial();
    }
    for (const [key, link] of this.#links) {
      if (!link.ended) continue;
      link.close();
      this.#links.delete(key);
    }
    this.#listed = true;
    this.#owner.onLinkChange();
  }
}
