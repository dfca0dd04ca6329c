import { CHUNK_BYTES } from "../memory/sizes.ts";
import type { BodySink } from "./message.ts";

/** Neighbours are joined up to this size, since a tiny chunk costs far more memory than its bytes. */
const MAX_JOINED_BYTES = 1024;

/** Part of a body that waits in memory. */
export class BodyBuffer {
  length = 0;
  #chunks: Buffer[] = [];

  get memoryBytes(): number {
    return this.length + this.#chunks.length * CHUNK_BYTES;
  }

  get chunks(): readonly Buffer[] {
    return this.#chunks;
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

  clear(): void {
    if (this.#chunks.length === 0) return;
    this.#chunks = [];
    this.length = 0;
  }
}

/** The bytes in memory of their own. A slice, or a buffer from Node's pool, keeps a far larger one alive. */
export function copyOf(...chunks: Buffer[]): Buffer {
  const copy = Buffer.allocUnsafeSlow(chunks.reduce((length, chunk) => length + chunk.length, 0));
  chunks.reduce((offset, chunk) => offset + chunk.copy(copy, offset), 0);
  return copy;
}
