/**
 * HTTP/1.1 connections read into these shared buffers. A chunk of one is borrowed: it is valid only until the read's
 * callback returns. Most are sent on by then, so they are never copied.
 */
import { copyOf } from "./body-buffer.ts";

/** The most that one read of a client's socket brings. */
export const READ_BYTES = 64 * 1024;

const MEMORY = new ArrayBuffer(3 * READ_BYTES);
export const REQUEST_BUFFER = Buffer.from(MEMORY, 0, READ_BYTES);
export const RESPONSE_BUFFER = Buffer.from(MEMORY, READ_BYTES);

/** Returns a chunk that may be kept. */
export function retain(chunk: Buffer): Buffer {
  return chunk.buffer === MEMORY ? copyOf(chunk) : chunk;
}
