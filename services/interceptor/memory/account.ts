import type { Listed } from "../../../shared/runtime/open-list.ts";
import type { SocketBuffers } from "./socket-buffers.ts";

/** A connection or an HTTP/2 stream, with all that it keeps in memory. */
export interface MemoryUser {
  readonly memoryBytes: number;
  /** Every connection has them, and no stream has. */
  readonly buffers?: Pick<SocketBuffers, "bytes" | "discard">;
  /** The number of streams of an HTTP/2 connection. They have their own accounts, but end with the connection. */
  readonly streams?: number;
  /** Closes the connection or stream at once, and drops its buffers. Its account is already closed. */
  evict(): void;
}

/** What one namespace takes of the budget. */
export interface Usage {
  readonly namespace: string;
  accounts: number;
  bytes: number;
  sockets: number;
}

/** The part of the budget that its accounts use. */
export interface AccountKeeper {
  usageOf(namespace: string): Usage;
  /** Negative amounts release. */
  charge(usage: Usage, bytes: number, sockets: number): void;
  onClose(account: MemoryAccount): void;
}

/** What one user takes of the budget. */
export class MemoryAccount implements Listed {
  openIndex = -1;
  readonly #keeper: AccountKeeper;
  readonly #sockets: number;
  #user: MemoryUser | undefined;
  #usage: Usage;
  #bytes = 0;

  constructor(keeper: AccountKeeper, user: MemoryUser, namespace: string) {
    this.#keeper = keeper;
    this.#user = user;
    this.#sockets = user.buffers === undefined ? 0 : 1;
    this.#usage = keeper.usageOf(namespace);
    this.#count(1);
    this.update();
  }

  get namespace(): string {
    return this.#usage.namespace;
  }

  get bytes(): number {
    return this.#bytes;
  }

  get streams(): number {
    return this.#user?.streams ?? 0;
  }

  update(): void {
    const user = this.#user;
    if (user === undefined) return;
    const growth = user.memoryBytes + (user.buffers?.bytes ?? 0) - this.#bytes;
    if (growth === 0) return;
    this.#bytes += growth;
    this.#keeper.charge(this.#usage, growth, 0);
  }

  /** Charges the user to this namespace from now on. */
  moveTo(namespace: string): void {
    if (this.#user === undefined) return;
    this.#count(-1);
    this.#usage = this.#keeper.usageOf(namespace);
    this.#count(1);
    this.update();
  }

  close(): void {
    if (this.#user === undefined) return;
    this.#user = undefined;
    this.#count(-1);
    this.#keeper.onClose(this);
  }

  /** Returns false if the user had gone already. */
  evict(): boolean {
    const user = this.#user;
    this.close();
    user?.buffers?.discard();
    user?.evict();
    return user !== undefined;
  }

  /** Adds the account to its namespace's usage, or takes it out. */
  #count(sign: 1 | -1): void {
    this.#usage.accounts += sign;
    this.#keeper.charge(this.#usage, sign * this.#bytes, sign * this.#sockets);
  }
}
