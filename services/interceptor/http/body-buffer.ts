import { CHUNK_BYTES, fieldsBytes } from "../memory/sizes.ts";
import type { BodySink, Fields } from "./message.ts";

/** Adjacent chunks are joined up to this size, because a tiny chunk takes far more memory than its bytes. */
const MAX_JOINED_BYTES = 1024;

/** Part of a body that waits in memory. */
export class BodyBuffer {
  length = 0;
  #chunks: Buffer[] = [];

  get memoryBytes(): number {
    return this.length + this.#chunks.length * CHUNK_BYTES;
  }

  push(chunk: Buffer): void {
    this.length += chunk.length;
    const last = this.#chunks.at(-1);
    if (last === undefined || last.length + chunk.length > MAX_JOINED_BYTES) this.#chunks.push(chunk);
    else this.#chunks[this.#chunks.length - 1] = copyOf(last, chunk);
  }

  writeTo(sink: BodySink): void {
    for (const chunk of this.#chunks) sink.write(chunk);
  }

  /** Returns all the bytes as one buffer, and clears. */
  take(): Buffer {
    const whole = Buffer.concat(this.#chunks);
    this.clear();
    return whole;
  }

  clear(): void {
    if (this.#chunks.length === 0) return;
    this.#chunks = [];
    this.length = 0;
  }
}

/** The part of a body that has arrived and that no sink has taken yet. */
export class IncomingBody extends BodyBuffer {
  /** Set once the sender has ended the body. A body that was cut short never has them. */
  trailers: Fields | undefined;
  sink: BodySink | undefined;

  override get memoryBytes(): number {
    return super.memoryBytes + (this.trailers === undefined ? 0 : fieldsBytes(this.trailers));
  }

  /** Passes what has arrived to the sink, if there is one. Forgets the sink if it is full or the body has ended. */
  deliver(): void {
    const { sink } = this;
    if (sink === undefined) return;
    this.writeTo(sink);
    this.clear();
    if (this.trailers !== undefined) {
      this.sink = undefined;
      sink.end(this.trailers);
    } else if (!sink.flush() && this.sink === sink) {
      this.sink = undefined;
    }
  }
}

/** Copies chunks into a buffer of their own. A slice, or a buffer from Node's pool, keeps a far larger one alive. */
export function copyOf(...chunks: Buffer[]): Buffer {
  const copy = Buffer.allocUnsafeSlow(chunks.reduce((length, chunk) => length + chunk.length, 0));
  chunks.reduce((offset, chunk) => offset + chunk.copy(copy, offset), 0);
  return copy;
}
