import { connect, type Socket } from "node:net";
import type { Voter } from "./quorum.ts";
import { encode, keyOf, readMessages, type Roster, type SlotMessage } from "./slot-stream.ts";
import type { SlotTable } from "./slot-table.ts";

/** After this many heartbeats without an answer, a link is dialled anew. They are counted, so a pause of this process is no silence. */
export const MAX_MISSED_HEARTBEATS = 5;

export interface LinkOwner {
  readonly shard: string;
  /** The id of this process. */
  readonly id: string;
  readonly table: SlotTable;
  onLinkChange(): void;
  /** Called when an interceptor, or a whole shard, is no longer waited for although it may still be running. */
  onGivenUp(shard: string, address?: string): void;
}

/** Reads one other interceptor's slot stream, and knows whether that one must confirm this one's claims. */
export class Link implements Voter {
  readonly key: string;
  readonly shard: string;
  readonly address: string;
  /** The id of its process. It stays after the connection is lost, and is cleared once the process is gone. */
  id: string | undefined;
  /** What Kubernetes says of its pod. */
  pod: "ready" | "unready" | "unlisted" = "unready";
  /** Whether it may have requests in a pod, or send one. If so, no claim goes through without it. */
  mustConfirm: boolean;
  /** Whether it serves a limited app together with this shard. */
  sharesApp = false;
  findsSilent: readonly string[] = [];
  /** The time of the latest `ask` that it has answered on the present connection. */
  confirmedUpTo: number | undefined;
  /** The time of its own latest `ask`. */
  askedAt: number | undefined;
  /** What to send it with the next round. */
  readonly owes = { ask: false, ack: false };
  readonly #port: number;
  readonly #owner: LinkOwner;
  #socket: Socket | undefined;
  #greeted = false;
  #missedHeartbeats = 0;

  /** An interceptor that starts later than this one need not be `awaited`, because it waits for this one. */
  constructor(owner: LinkOwner, shard: string, entry: Roster[number], awaited: boolean) {
    this.#owner = owner;
    this.shard = shard;
    this.key = keyOf(entry);
    this.address = entry.address;
    this.#port = entry.port;
    this.mustConfirm = awaited;
  }

  get connected(): boolean {
    return this.#greeted;
  }

  get isSelf(): boolean {
    return this.id === this.#owner.id;
  }

  get silent(): boolean {
    return this.#missedHeartbeats >= MAX_MISSED_HEARTBEATS;
  }

  /** Whether there is no more use for the link. */
  get ended(): boolean {
    return this.pod === "unlisted" && !this.#greeted;
  }

  /** Does nothing while a connection is open or being made. */
  dial(): void {
    if (this.#socket !== undefined || this.isSelf || this.ended) return;
    const { shard, id } = this.#owner;
    const socket = (this.#socket = connect({ host: this.address, port: this.#port }));
    socket.write(encode([{ type: "read", shard, id }]));
    readMessages(socket, (message) => {
      if (message.type === "hello") this.#onHello(message.id);
      else if (this.#greeted) this.#onMessage(message);
      this.#owner.onLinkChange();
    });
    socket.on("error", ({ code }: NodeJS.ErrnoException) => {
      // Nothing listens there, so the process has ended, or is of a release that keeps no limits.
      if (code === "ECONNREFUSED" && this.#socket === socket) this.#forget();
    });
    socket.on("close", () => this.#socket === socket && this.#onClose());
  }

  /**
   * A silent interceptor of this shard keeps its slots until Kubernetes finds it unready too, since it may only be cut off
   * from this one. Another shard's is given up anyway, so that it cannot stop this shard's apps.
   */
  onHeartbeat(): void {
    this.owes.ask = true;
    if (!this.isSelf) this.#missedHeartbeats++;
    if (this.silent) {
      if (this.#greeted || this.#missedHeartbeats % MAX_MISSED_HEARTBEATS === 0) this.#hangUp();
      if (this.pod !== "ready" || this.shard !== this.#owner.shard) {
        if (this.mustConfirm) this.#owner.onGivenUp(this.shard, this.address);
        this.#forget();
      }
    }
    this.dial();
  }

  close(): void {
    this.#hangUp();
    this.#forget();
  }

  #onHello(id: string): void {
    if (this.id !== undefined) this.#owner.table.forget(this.id);
    this.id = id;
    if (this.isSelf) {
      this.mustConfirm = false;
      this.#missedHeartbeats = 0;
      return this.#hangUp();
    }
    this.#greeted = this.owes.ask = true;
  }

  #onMessage(message: SlotMessage): void {
    switch (message.type) {
      case "ask":
        // Claims that are already waiting for confirmation now need this interceptor's too.
        this.owes.ask ||= !this.mustConfirm || this.silent || message.needed !== this.sharesApp;
        this.askedAt = message.at;
        this.sharesApp = message.needed;
        this.findsSilent = message.silent;
        this.mustConfirm = this.owes.ack = true;
        this.#missedHeartbeats = 0;
        return;
      case "ack":
        this.confirmedUpTo = message.at;
        this.#missedHeartbeats = 0;
        return;
      case "bye":
        return this.close();
      case "ticket":
      case "handover":
      case "done":
        return this.#owner.table.apply(this.id!, message);
      default:
        return;
    }
  }

  /** A lost connection is dialled again at once, because a refusal is the quickest sign that the process has ended. */
  #onClose(): void {
    const wasGreeted = this.#greeted;
    this.#hangUp();
    if (wasGreeted) this.dial();
  }

  #hangUp(): void {
    this.#socket?.destroy();
    this.#socket = this.confirmedUpTo = this.askedAt = undefined;
    this.#greeted = false;
    this.findsSilent = [];
    this.#owner.onLinkChange();
  }

  #forget(): void {
    if (this.id !== undefined && !this.isSelf) {
      this.#owner.table.forget(this.id);
      this.id = undefined;
    }
    this.mustConfirm = this.sharesApp = false;
    this.#owner.onLinkChange();
  }
}
