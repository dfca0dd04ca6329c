import { BodyBuffer } from "../http/body-buffer.ts";
import type { BodySink, Downstream, Fields } from "../http/message.ts";

/** A body up to this size can be replayed, which covers nearly all API calls and form posts. */
const MAX_KEPT_BYTES = 64 * 1024;

/** Receives a copy of a request's body, and cannot slow it down. */
export interface BodyTap extends Omit<BodySink, "flush"> {
  /** Called when the request is over, whether or not `end` was called. */
  close(): void;
}

/** Passes a request's body to an attempt, and keeps a small body for a retry in case the app declines the attempt. */
export class RequestBody implements BodySink {
  readonly #client: Downstream;
  readonly #tap: BodyTap | undefined;
  #sink: BodySink | undefined;
  #kept: BodyBuffer | undefined = new BodyBuffer();
  #trailers: Fields | undefined;

  constructor(client: Downstream, tap: BodyTap | undefined) {
    this.#client = client;
    this.#tap = tap;
  }

  /** Whether another attempt could get the whole body. */
  get replayable(): boolean {
    return this.#kept !== undefined;
  }

  get memoryBytes(): number {
    return this.#kept?.memoryBytes ?? 0;
  }

  attach(sink: BodySink): void {
    this.#sink = sink;
    this.#kept?.writeTo(sink);
    if (this.#trailers === undefined) this.#client.readBody(this);
    else sink.end(this.#trailers);
  }

  resume(): void {
    if (this.#sink !== undefined && this.#trailers === undefined) this.#client.readBody(this);
  }

  detach(): void {
    this.#sink = undefined;
    this.#client.readBody(undefined);
  }

  /** Drops the kept bytes, once there can be no retry. */
  forget(): void {
    this.#kept = undefined;
  }

  write(chunk: Buffer): void {
    if ((this.#kept?.length ?? 0) + chunk.length > MAX_KEPT_BYTES) this.#kept = undefined;
    this.#kept?.push(chunk);
    this.#sink?.write(chunk);
    this.#tap?.write(chunk);
  }

  flush(): boolean {
    return this.#sink?.flush() ?? false;
  }

  end(trailers: Fields): void {
    this.#trailers = trailers;
    this.#sink?.end(trailers);
    this.#tap?.end(trailers);
  }
}
