import type { Socket } from "node:net";
// Imported, so that a test's fake clock cannot strand the one timer that all sockets share.
import { setTimeout } from "node:timers";
import { bufferedBytes, dropOnClose, limitUnread, limitUnsent } from "./socket-options.ts";

/** Linux would let each of a socket's two buffers grow to several MiB. */
const MAX_UNSENT_BYTES = 64 * 1024;
const MAX_UNREAD_BYTES = 256 * 1024;
/** Less than this is not counted, so a socket is measured only after this much output. */
const MIN_COUNTED_BYTES = 8 * 1024;
/** The budget leaves as much room again for garbage, and the kernel makes none. */
const WEIGHT = 1 / 2;
/** A receive buffer is limited only after a stall of this many measurements, as a limit slows a fast transfer from far away. */
const STALL_MEASUREMENTS = 4;
const INTERVAL_MS = 25;
/** A measurement takes a microsecond or two. */
const SOCKETS_PER_INTERVAL = 256;

export interface SocketOwner {
  /** Whether the buffers can fill without a call of `onWritten`, as when reading is paused. */
  readonly mayFill: boolean;
  /** Called after each measurement. */
  onMeasured(): void;
}

/**
 * The kernel's buffers of one socket, which count against the container's memory limit although they are outside the
 * process. They are empty unless a peer is slow, so a socket is measured only from when it may have filled until it is empty.
 */
export class SocketBuffers {
  /** The sockets to measure, in turn. */
  static readonly #watched: SocketBuffers[] = [];

  /** What they count for in the budget, as last measured. */
  bytes = 0;
  readonly #socket: Socket;
  readonly #owner: SocketOwner;
  #unmeasured = 0;
  #isWatched = false;
  #unsentLimited = false;
  /** How many measurements have found input piling up, in a row or until it was limited. */
  #timesPiledUp = 0;

  constructor(socket: Socket, owner: SocketOwner) {
    this.#socket = socket;
    this.#owner = owner;
  }

  /** Call this before the bytes are given to the socket. */
  onWritten(bytes: number): void {
    this.#unmeasured += bytes;
    if (this.#unmeasured >= MIN_COUNTED_BYTES) this.watch();
  }

  /** Call this when the owner's `mayFill` turns true. */
  watch(): void {
    if (this.#isWatched) return;
    this.#isWatched = true;
    if (!this.#unsentLimited) limitUnsent(this.#socket, MAX_UNSENT_BYTES);
    this.#unsentLimited = true;
    if (SocketBuffers.#watched.push(this) === 1) SocketBuffers.#schedule();
  }

  /** Call this before closing the socket, if its memory must be freed at once. */
  discard(): void {
    if (this.bytes > 0) dropOnClose(this.#socket);
  }

  static #schedule(): void {
    setTimeout(() => {
      const watched = SocketBuffers.#watched;
      const unsettled = watched.slice(0, SOCKETS_PER_INTERVAL).filter((buffers) => buffers.#measure());
      watched.splice(0, SOCKETS_PER_INTERVAL);
      if (watched.push(...unsettled) > 0) SocketBuffers.#schedule();
    }, INTERVAL_MS).unref();
  }

  /** Returns whether to measure again. */
  #measure(): boolean {
    const socket = this.#socket;
    if (socket.destroyed) return false;
    const bytes = bufferedBytes(socket);
    this.bytes = bytes < MIN_COUNTED_BYTES ? 0 : Math.ceil(bytes * WEIGHT);
    this.#unmeasured = 0;
    if (this.#timesPiledUp < STALL_MEASUREMENTS) {
      this.#timesPiledUp = this.#owner.mayFill && bytes > MAX_UNREAD_BYTES / 2 ? this.#timesPiledUp + 1 : 0;
      if (this.#timesPiledUp === STALL_MEASUREMENTS) limitUnread(socket, MAX_UNREAD_BYTES);
    }
    this.#owner.onMeasured();
    return (this.#isWatched = this.bytes > 0 || this.#owner.mayFill);
  }
}
