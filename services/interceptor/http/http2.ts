/** The HTTP/2 settings and writer that downstream and upstream connections share. */
import type { Http2Stream, SessionOptions } from "node:http2";
import { CHUNK_BYTES, fieldsBytes } from "../memory/sizes.ts";
import { toHttp2 } from "./fields.ts";
import { type Fields, NO_FIELDS } from "./message.ts";
import { retain } from "./read-buffers.ts";

/** HTTP/2's initial window, which is how much can arrive on a stream that nobody reads. */
export const STREAM_WINDOW = 64 * 1024;
/** The connection's window is far larger than a stream's, so that its streams do not wait for each other. */
export const SESSION_WINDOW = 4 * 1024 * 1024;

export function sessionOptions(
  maxHeaderBytes: number,
): SessionOptions & { strictSingleValueFields: boolean; maxOutstandingSettings: number } {
  return {
    // Browsers send each cookie as a field of its own. HTTP/2 reckons at least 32 bytes for a field.
    maxHeaderListPairs: Math.ceil(maxHeaderBytes / 32),
    maxSendHeaderBlockLength: 2 * maxHeaderBytes,
    // In MB. Output that waits for a slow reader counts towards this, and above it Node refuses every new stream.
    maxSessionMemory: 256,
    // The watchdog keeps sending SETTINGS frames even if the other end has stopped reading.
    maxOutstandingSettings: 1000,
    strictSingleValueFields: false,
  };
}

/** Writes a body and its trailers. Unless the whole body is at hand, the stream must be opened with `waitForTrailers`. */
export class Http2Writer {
  readonly #stream: Http2Stream;
  #trailers: Fields | undefined;
  #queuedWrites = 0;
  readonly #onWritten = (): void => {
    this.#queuedWrites--;
  };

  constructor(stream: Http2Stream) {
    this.#stream = stream;
    stream.once("wantTrailers", () => {
      // Node also asks when it winds up a cancelled stream, which must not look complete.
      const trailers = this.#trailers;
      if (trailers !== undefined) sendOrReset(stream, () => stream.sendTrailers(toHttp2(trailers)));
    });
  }

  get memoryBytes(): number {
    return (
      this.#stream.writableLength +
      this.#queuedWrites * CHUNK_BYTES +
      fieldsBytes(this.#trailers ?? NO_FIELDS)
    );
  }

  write(chunk: Buffer): void {
    // Node completes an empty write while it builds a frame, and aborts the process if the stream ends meanwhile.
    if (chunk.length === 0 || !this.#stream.writable) return;
    this.#queuedWrites++;
    this.#stream.write(retain(chunk), this.#onWritten);
  }

  flush(): boolean {
    return !this.#stream.writableNeedDrain;
  }

  end(trailers: Fields): void {
    this.#trailers = trailers;
    this.#stream.end();
  }
}

/** Resets the stream if node:http2 throws at a header section, so that one message cannot end the process. */
export function sendOrReset(stream: Http2Stream, send: () => void): void {
  if (stream.closed || stream.destroyed) return;
  try {
    send();
  } catch (error) {
    stream.destroy(error as Error);
  }
}
