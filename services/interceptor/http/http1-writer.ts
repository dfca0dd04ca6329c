import type { Socket } from "node:net";
import { toHttp1 } from "./fields.ts";
import type { Fields } from "./message.ts";

/** A chunk up to this size is copied next to the head, which is cheaper than a second buffer in the system call. */
const MAX_INLINE_BYTES = 8 * 1024;

/**
 * The high-water mark of every socket. A socket then queues one write, and takes one more read when paused. With a
 * higher mark, a sender of single bytes could make thousands of chunks wait in memory.
 */
export const HIGH_WATER_MARK = 1;

/** How a body is delimited: by a byte count, in chunks, by closing the connection ("raw"), or not sent ("none"). */
export type Framing = number | "chunked" | "raw" | "none";

/** Writes HTTP/1.1 messages with one system call per flush, and never a byte outside their framing. */
export class Http1Writer {
  readonly #socket: Socket;
  #text = "";
  #corked = false;
  #framing: Framing = "none";

  constructor(socket: Socket) {
    this.#socket = socket;
  }

  /** Output that the kernel has not taken counts twice: as a string, and as the bytes being sent. */
  get memoryBytes(): number {
    return 2 * this.#socket.writableLength;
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
      if (!this.#corked) this.#socket.cork();
      this.#corked = true;
      this.#sendText();
      this.#socket.write(chunk);
    }
    if (framing === "chunked") this.#text += "\r\n";
  }

  flush(): boolean {
    this.#sendText();
    if (this.#corked) {
      this.#corked = false;
      this.#socket.uncork();
    }
    return !this.#socket.writableNeedDrain;
  }

  /** Returns whether the message is whole and delimited, so that another may follow it. */
  end(trailers: Fields): boolean {
    const framing = this.#framing;
    this.#framing = "none";
    if (framing === "chunked") this.#text += `0\r\n${toHttp1(trailers)}\r\n`;
    this.flush();
    return framing === 0 || framing === "chunked" || framing === "none";
  }

  #sendText(): void {
    if (this.#text === "") return;
    this.#socket.write(this.#text, "latin1");
    this.#text = "";
  }
}
