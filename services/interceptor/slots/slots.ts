import { randomUUID } from "node:crypto";
import type { Socket } from "node:net";
import { withoutIpv6Mapping } from "../../../shared/runtime/address.ts";
import { pause } from "../../../shared/runtime/clock.ts";
import type { Logger } from "../../../shared/runtime/log.ts";
import { MultiMap } from "../../../shared/runtime/multimap.ts";
import type { Link, LinkOwner } from "./link.ts";
import { type RosterSource, ShardLinks } from "./shard-links.ts";
import { encode, type SlotMessage } from "./slot-stream.ts";
import { type Applicant, SlotTable, type Ticket, TURN_MS } from "./slot-table.ts";

const HEARTBEAT_MS = 1000;
const CLOSE_POLL_MS = 20;
/** A confirmation holds for this long. It is well below the silence after which the others may go on without this process. */
const CONFIRMATION_MS = 3000;
/** A reader that is this far behind is disconnected to free the memory. */
const MAX_BACKLOG_BYTES = 2 * 1024 * 1024;
/** The most readers whose address is that of no known interceptor. A new one's is not yet, and none is behind a sidecar. */
const MAX_UNKNOWN_READERS = 32;

export interface SlotsCluster {
  readonly shard: string;
  readonly rosterOf: RosterSource;
  /** Whether a shard is installed, and its release keeps limits per pod. */
  keepsLimits(shard: string): boolean;
}

/**
 * Shares the slots of limited apps' pods with the other interceptors that serve them. There is no leader, so a rollout or a
 * move between shards only changes who must confirm a claim. Without a limited app, nothing here runs.
 */
export class Slots implements LinkOwner {
  readonly id: string = randomUUID();
  readonly shard: string;
  readonly table = new SlotTable(this.id);
  readonly #cluster: SlotsCluster;
  readonly #log: Logger;
  readonly #shards = new Map<string, ShardLinks>();
  /** The streams that others read, by the id that each gave. */
  readonly #readers = new MultiMap<string, Socket>();
  readonly #unknownReaders = new Set<Socket>();
  /** The shards that serve a limited app together with this one, and since when. */
  #needed = new Map<string, number>();
  #round: NodeJS.Immediate | undefined;
  #heartbeat: NodeJS.Timeout | undefined;
  #turnTimer: NodeJS.Timeout | undefined;
  #roundAt = 0;
  #closed = false;

  constructor(cluster: SlotsCluster, log: Logger) {
    this.shard = cluster.shard;
    this.#cluster = cluster;
    this.#log = log;
  }

  /** The number of interceptors whose confirmation is overdue. While there is one, limited apps get no further request. */
  get overdue(): number {
    const oldest = performance.now() - CONFIRMATION_MS;
    return this.#members().filter(({ confirmedUpTo = -Infinity }) => confirmedUpTo < oldest).length;
  }

  /** Call this with the shards that serve any limited app of this interceptor, its own included. */
  setNeeded(shards: Iterable<string>): void {
    const before = this.#needed;
    this.#needed = new Map(Array.from(shards, (shard) => [shard, before.get(shard) ?? performance.now()]));
    for (const shard of this.#needed.keys())
      if (!before.has(shard)) for (const link of this.#connect(shard)?.links() ?? []) link.owes.ask = true;
    this.onLinkChange();
  }

  /** Whether the interceptors of these shards are known. Until then, an app that they serve must get no slot. */
  knows(shards: readonly string[]): boolean {
    return shards.every((shard) => this.#connect(shard)?.known ?? true);
  }

  /** Whether a further request would be sent after one round trip, without waiting behind others. */
  hasRoom(applicant: Applicant): boolean {
    return this.overdue === 0 && this.table.hasRoom(applicant);
  }

  request(applicant: Applicant): Ticket {
    this.#scheduleRound();
    return this.table.request(applicant);
  }

  release(ticket: Ticket): void {
    this.#scheduleRound();
    this.table.release(ticket);
  }

  /** Call this when the pods or the limit of a queue's requests may have changed. */
  invalidate(queue?: string): void {
    this.#scheduleRound();
    this.table.invalidate(queue);
  }

  /** Call this when the shard's own interceptors have changed. */
  onRosterChange(): void {
    this.#shards.get(this.shard)?.refresh();
  }

  onLinkChange(): void {
    this.#scheduleRound();
  }

  onGivenUp(peer: string, address?: string): void {
    this.#log.warn(
      { peer, address },
      "an interceptor does not answer; limits per pod no longer count its requests",
    );
  }

  /** Streams to a reader. What it has said of itself only makes this interceptor read that shard. */
  serve(shard: string, id: string, reader: Socket): void {
    const links = this.#connect(shard);
    const address = withoutIpv6Mapping(reader.remoteAddress);
    if (!links?.links().some((link) => link.address === address)) {
      if (this.#unknownReaders.size >= MAX_UNKNOWN_READERS) return void reader.destroy();
      this.#unknownReaders.add(reader);
    }
    reader.write(encode([{ type: "hello", id: this.id }, ...this.table.snapshot()]));
    if (this.#closed) return sayBye(reader);
    this.#readers.add(id, reader);
    reader.once("close", () => {
      this.#readers.delete(id, reader);
      this.#unknownReaders.delete(reader);
    });
    const link = links?.links().find((candidate) => candidate.id === id);
    if (link === undefined) return links?.refresh();
    link.owes.ask = link.owes.ack = true;
    link.dial();
    this.#scheduleRound();
  }

  /** Call this after the last request has finished. It waits for the slots of abandoned ones, until `deadline`. */
  async close(deadline: AbortSignal): Promise<void> {
    while (this.table.busy && !deadline.aborted) await pause(CLOSE_POLL_MS, deadline);
    this.#closed = true;
    clearImmediate(this.#round);
    clearTimeout(this.#turnTimer);
    clearInterval(this.#heartbeat);
    for (const links of this.#shards.values()) links.close();
    for (const id of Array.from(this.#readers.keys()))
      for (const reader of this.#readers.get(id)) sayBye(reader);
  }

  #connect(shard: string): ShardLinks | undefined {
    const known = this.#shards.get(shard);
    if (known !== undefined || this.#closed) return known;
    if (shard !== this.shard && !this.#cluster.keepsLimits(shard)) return undefined;
    const links = new ShardLinks(this, shard, this.#cluster.rosterOf);
    this.#shards.set(shard, links);
    this.#heartbeat ??= setInterval(() => this.#onHeartbeat(), HEARTBEAT_MS).unref();
    return links;
  }

  #onHeartbeat(): void {
    for (const [shard, links] of this.#shards) {
      links.onHeartbeat(this.#needed.has(shard));
      if (!links.unused) continue;
      links.close();
      this.#shards.delete(shard);
    }
    this.#scheduleRound();
    if (this.#shards.size > 0) return;
    clearInterval(this.#heartbeat);
    this.#heartbeat = undefined;
  }

  /** The interceptors that must confirm a claim. */
  #members(): Link[] {
    const counted = Array.from(this.#shards.values()).flatMap((links) => links.counted());
    return counted.filter(({ sharesApp, shard }) => sharesApp || this.#needed.has(shard));
  }

  /** Everything that one iteration of the event loop has changed goes out in one write to each reader. */
  #scheduleRound(): void {
    if (this.#closed) return;
    this.#round ??= setImmediate(() => {
      this.#round = undefined;
      this.#runRound();
    });
  }

  #runRound(): void {
    // Confirmations name a round by its time, so no two rounds may have the same.
    const now = (this.#roundAt = Math.max(performance.now(), this.#roundAt + 0.001));
    const members = this.#members();
    const { changes, ask } = this.table.advance({
      now,
      confirmedUpTo: this.#confirmedUpTo(members, now),
    });
    if (ask) for (const link of members) link.owes.ask = true;

    const published = encode(changes);
    const owedTo = new Map<string | undefined, string>();
    for (const links of this.#shards.values())
      for (const link of links.links())
        if (link.connected) owedTo.set(link.id, this.#takeOwed(link, links, now));
    for (const id of this.#readers.keys()) {
      const lines = published + (owedTo.get(id) ?? "");
      for (const reader of lines === "" ? [] : this.#readers.get(id)) {
        if (reader.writableLength > MAX_BACKLOG_BYTES) reader.destroy();
        else reader.write(lines);
      }
    }
    if (!this.table.hasApplicants) return;
    this.#turnTimer ??= setTimeout(() => {
      this.#turnTimer = undefined;
      this.invalidate();
    }, TURN_MS / 2).unref();
  }

  /**
   * The time up to which all members have read this interceptor's stream. Undefined if one has not confirmed lately, or not
   * since its shard became needed, because that confirmation shows that it waits for this interceptor too.
   */
  #confirmedUpTo(members: readonly Link[], now: number): number | undefined {
    let upTo = Infinity;
    for (const { confirmedUpTo = -Infinity, shard } of members) {
      if (confirmedUpTo < Math.max(now - CONFIRMATION_MS, this.#needed.get(shard) ?? 0)) return undefined;
      upTo = Math.min(upTo, confirmedUpTo);
    }
    return upTo;
  }

  #takeOwed({ owes, askedAt, shard }: Link, links: ShardLinks, now: number): string {
    const messages: SlotMessage[] = [];
    if (owes.ask)
      messages.push({ type: "ask", at: now, needed: this.#needed.has(shard), silent: links.silent() });
    if (owes.ack && askedAt !== undefined) messages.push({ type: "ack", at: askedAt });
    owes.ask = owes.ack = false;
    return encode(messages);
  }
}

function sayBye(reader: Socket): void {
  reader.write(encode([{ type: "bye" }]));
  reader.destroySoon();
}
