import type { Http2Stream } from "node:http2";
import type { Socket } from "node:net";
import type { MemoryAccount, MemoryUser } from "./account.ts";
import { type MemoryBudget, NO_NAMESPACE } from "./budget.ts";
import { SocketBuffers, type SocketOwner } from "./socket-buffers.ts";

/** The memory of an HTTP/2 connection, to a client or to an app, beyond that of the streams in use. */
export class SessionAccount implements MemoryUser, SocketOwner {
  readonly budget: MemoryBudget;
  readonly buffers: SocketBuffers;
  memoryBytes: number;
  streams = 0;
  readonly #socket: Socket;
  readonly #account: MemoryAccount;
  #served = false;

  constructor(budget: MemoryBudget, socket: Socket, bytes: number, namespace?: string) {
    this.budget = budget;
    this.memoryBytes = bytes;
    this.#socket = socket;
    this.buffers = new SocketBuffers(socket, this);
    this.#account = budget.open(this, namespace);
    socket.once("close", () => this.#account.close());
  }

  /** node:http2 does its own reading and writing. */
  get mayFill(): boolean {
    return this.streams > 0;
  }

  onMeasured(): void {
    this.#account.update();
  }

  onStream(): void {
    this.streams++;
    this.buffers.watch();
  }

  /** A client's connection counts against a namespace for as long as it has served no other. */
  onRequest(namespace: string): void {
    if (namespace !== this.#account.namespace) this.#account.moveTo(this.#served ? NO_NAMESPACE : namespace);
    this.#served = true;
  }

  /** Charges the connection for a stream that was reset. It stays in memory until the other end reads the reset. */
  keepUntilClosed(stream: Http2Stream, bytes: number): void {
    setImmediate(() => {
      if (stream.destroyed) return;
      this.#add(bytes);
      stream.once("close", () => this.#add(-bytes));
    });
  }

  evict(): void {
    this.#socket.destroy();
  }

  #add(bytes: number): void {
    this.memoryBytes += bytes;
    this.#account.update();
  }
}
