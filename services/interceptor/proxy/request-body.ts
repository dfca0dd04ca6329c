import { BodyBuffer } from "../http/body-buffer.ts";
import type { BodySink, Downstream, Fields } from "../http/message.ts";

/** Enough for the API calls and form posts that make up nearly all requests with a body. */
const MAX_KEPT_BYTES = 64 * 1024;

/** Sees a body go by, and has no say in its pace. */
export interface BodyTap extends Omit<BodySink, "flush"> {
  /** The request is over. If `end` has not come, it never will. */
  close(): void;
}

/** Carries a request's body to an attempt, and keeps its start for another in case the app declines that one. */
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

  /** There will be no other attempt. */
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
