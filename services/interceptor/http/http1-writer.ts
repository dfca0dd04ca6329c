import { writeSync, writevSync } from "node:fs";
import type { Socket } from "node:net";
import type { SocketBuffers } from "../memory/socket-buffers.ts";
import { toHttp1 } from "./fields.ts";
import type { Fields } from "./message.ts";
import { retain } from "./read-buffers.ts";
import { descriptorOf } from "../memory/socket-handle.ts";
import { flushSoon } from "./write-batch.ts";

/** A chunk up to this size is copied next to the head, which is cheaper than a second buffer in the system call. */
const MAX_INLINE_BYTES = 8 * 1024;
/** The end of a message up to this size waits for the write batch. */
const MAX_BATCHED_BYTES = 16 * 1024;

/**
 * The high-water mark of every socket. A socket then queues one write, and takes one more read when paused. With a
 * higher mark, a sender of single bytes could make thousands of chunks wait in memory.
 */
export const HIGH_WATER_MARK = 1;

/** How a body is delimited: by a byte count, in chunks, by closing the connection ("raw"), or not sent ("none"). */
export type Framing = number | "chunked" | "raw" | "none";

/** Writes HTTP/1.1 messages with one system call per flush, and never a byte outside their framing. */
export class Http1Writer {
  /** The most bytes that one flush has sent. */
  largestWrite = 0;
  readonly #socket: Socket;
  readonly #buffers: SocketBuffers;
  readonly #onError: ((error: Error) => void) | undefined;
  /** The queued output is these parts, and then the text. */
  #parts: Buffer[] | undefined;
  #text = "";
  /** The text that was given to the socket since its queue was last empty. */
  #queuedText = 0;
  #framing: Framing = "none";

  /** The kernel reports a reset only once. If the socket never gets to see that error, `onError` does. */
  constructor(socket: Socket, buffers: SocketBuffers, onError?: (error: Error) => void) {
    this.#onError = onError;
    this.#buffers = buffers;
    this.#socket = socket;
  }

  /** Text that the kernel has not taken counts twice: as a string, and as the bytes being sent. */
  get memoryBytes(): number {
    const { writableLength } = this.#socket;
    return writableLength + Math.min(writableLength, this.#queuedText);
  }

  head(text: string, framing: Framing): void {
    this.#text += text;
    this.#framing = framing;
  }

  write(chunk: Buffer): void {
    const framing = this.#framing;
    if (framing === "none" || chunk.length === 0) return;
    if (typeof framing === "number") {
      this.#framing = framing - chunk.length;
      if (chunk.length > framing) return;
    }
    if (framing === "chunked") this.#text += `${chunk.length.toString(16)}\r\n`;
    if (chunk.length <= MAX_INLINE_BYTES) {
      this.#text += chunk.toString("latin1");
    } else {
      this.#pushPart(chunk);
    }
    if (framing === "chunked") this.#text += "\r\n";
  }

  flush(): boolean {
    if (this.#parts !== undefined) this.#sendParts();
    else if (this.#text !== "") this.#sendText();
    return !this.#socket.writableNeedDrain;
  }

  /**
   * Returns whether the message is whole and delimited, so that another may follow it. Its last bytes may wait until the
   * end of this iteration of the event loop, so call `flush` before writing to the socket or closing it.
   */
  end(trailers: Fields): boolean {
    const framing = this.#framing;
    this.#framing = "none";
    if (framing === "chunked") this.#text += `0\r\n${toHttp1(trailers)}\r\n`;
    if (this.#parts === undefined && this.#text.length <= MAX_BATCHED_BYTES) flushSoon(this);
    else this.flush();
    return framing === 0 || framing === "chunked" || framing === "none";
  }

  /** Moves the text to the parts, and adds a chunk after it. */
  #pushPart(chunk?: Buffer): Buffer[] {
    const parts = (this.#parts ??= []);
    if (this.#text !== "") parts.push(Buffer.from(this.#text, "latin1"));
    this.#text = "";
    if (chunk !== undefined) parts.push(chunk);
    return parts;
  }

  #sendText(): void {
    const text = this.#text;
    this.#text = "";
    if (!this.#socket.writable) return;
    this.#onWrite(text.length);
    const sent = this.#writeDirectly(text);
    if (sent === text.length) return;
    this.#queuedText += text.length;
    this.#socket.write(text.slice(sent), "latin1");
  }

  #sendParts(): void {
    const socket = this.#socket;
    const parts = this.#pushPart();
    this.#parts = undefined;
    if (!socket.writable) return;
    this.#onWrite(parts.reduce((bytes, part) => bytes + part.length, 0));
    let sent = this.#writeDirectly(parts);
    socket.cork();
    for (const part of parts) {
      if (sent < part.length) socket.write(retain(part.subarray(Math.max(0, sent))));
      sent -= part.length;
    }
    socket.uncork();
  }

  #onWrite(bytes: number): void {
    if (this.#socket.writableLength === 0) this.#queuedText = 0;
    this.largestWrite = Math.max(this.largestWrite, bytes);
    this.#buffers.onWritten(bytes);
  }

  /**
   * Gives the kernel as much as it takes at once, and returns that number of bytes. The socket's own `write` does more
   * work, and it keeps its buffers, so borrowed ones would all have to be copied first.
   */
  #writeDirectly(output: string | Buffer[]): number {
    const socket = this.#socket;
    if ("encrypted" in socket || socket.writableLength > 0) return 0;
    try {
      const fd = descriptorOf(socket);
      return typeof output === "string" ? writeSync(fd, output, null, "latin1") : writevSync(fd, output);
    } catch (error) {
      // The socket is full or broken. The caller goes on to its `write`, which deals with both.
      if ((error as NodeJS.ErrnoException).code !== "EAGAIN") this.#onError?.(error as Error);
      return 0;
    }
  }
}
