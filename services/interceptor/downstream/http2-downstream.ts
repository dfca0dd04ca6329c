import {
  constants,
  type OutgoingHttpHeaders,
  type ServerHttp2Stream,
  type ServerStreamResponseOptions,
} from "node:http2";
import { toHttp2 } from "../http/fields.ts";
import { Http2Writer, sendOrReset, STREAM_WINDOW } from "../http/http2.ts";
import { Http2Reader } from "../http/http2-reader.ts";
import { withAnyStatus } from "../http/http2-workarounds.ts";
import {
  type BodySink,
  type Downstream,
  type DownstreamObserver,
  type Fields,
  NO_FIELDS,
  type RequestHead,
  type ResponseHead,
} from "../http/message.ts";
import type { MemoryAccount, MemoryUser } from "../memory/account.ts";
import type { SessionAccount } from "../memory/session-account.ts";
import { fieldsBytes, HTTP2_STREAM_BYTES, requestBytes } from "../memory/sizes.ts";

/** One request on an HTTP/2 connection. Flow control keeps an unread body at the client. */
export class Http2Downstream implements Downstream, MemoryUser {
  request: RequestHead;
  observer: DownstreamObserver | undefined;
  readonly #account: MemoryAccount;
  readonly #stream: ServerHttp2Stream;
  readonly #session: SessionAccount;
  readonly #reader: Http2Reader | undefined;
  #writer: Http2Writer | undefined;
  /** A response waits here for `flush` or `end`. If it is whole by then, no further frame is needed to end it. */
  #unsent: { readonly head: ResponseHead; readonly chunks: Buffer[] } | undefined;
  #requestBytes: number;
  /** The memory of the response heads, which the stream keeps after sending them. */
  #responseBytes = 0;

  constructor(stream: ServerHttp2Stream, request: RequestHead, session: SessionAccount) {
    this.#stream = stream;
    this.#session = session;
    this.request = request;
    this.#requestBytes = requestBytes(request);
    stream.on("drain", () => {
      this.observer?.onClientDrain?.();
      this.#account.update();
    });
    // A stream with an unread body is reset long before it closes.
    stream.on("aborted", () => this.#onGone());
    stream.on("close", () => {
      this.#onGone();
      this.#account.close();
    });
    // Node closes a stream that was reset with NO_ERROR only once it has been read to its end.
    if (request.bodyless) stream.resume();
    else this.#reader = new Http2Reader(stream, () => this.#onInput());
    this.#account = session.budget.open(this);
  }

  get readAhead(): number {
    if (this.#reader === undefined) return 0;
    return Math.min(this.request.length ?? this.#reader.unread.length, STREAM_WINDOW);
  }

  get memoryBytes(): number {
    const bodies = (this.#reader?.unread.memoryBytes ?? 0) + (this.#writer?.memoryBytes ?? 0);
    return (
      HTTP2_STREAM_BYTES +
      this.#requestBytes +
      this.#responseBytes +
      bodies +
      (this.observer?.memoryBytes ?? 0)
    );
  }

  evict(): void {
    this.observer?.onRefused?.("memory_full", 503);
    this.#stream.close(constants.NGHTTP2_ENHANCE_YOUR_CALM);
    this.#onGone();
    this.#session.keepUntilClosed(this.#stream, this.memoryBytes);
  }

  chargeTo(namespace: string): void {
    this.#account.moveTo(namespace);
    this.#session.onRequest(namespace);
  }

  readBody(sink: BodySink | undefined): void {
    this.#reader?.read(sink);
  }

  inform({ status, fields }: ResponseHead): void {
    sendOrReset(this.#stream, () => this.#stream.additionalHeaders(headersOf(status, fields)));
    this.#onHeadSent(fields);
  }

  respond(head: ResponseHead): void {
    // gRPC reads its status from the head only if that same frame ends the stream.
    const endStream = head.bodyless || head.status === 205 || this.request.method === "HEAD";
    if (endStream) this.#sendHead(head, { endStream });
    else this.#unsent = { head, chunks: [] };
  }

  write(chunk: Buffer): void {
    if (this.#unsent === undefined) this.#writer?.write(chunk);
    else this.#unsent.chunks.push(chunk);
  }

  flush(): boolean {
    this.#sendUnsent({ waitForTrailers: true });
    this.#account.update();
    return this.#writer?.flush() ?? true;
  }

  end(trailers: Fields): void {
    this.#sendUnsent({ waitForTrailers: trailers.length > 0 });
    this.#finish();
    this.#writer?.end(trailers);
    this.#account.update();
  }

  abort(): void {
    this.#finish();
    this.#stream.close(constants.NGHTTP2_INTERNAL_ERROR);
  }

  #sendUnsent(options: ServerStreamResponseOptions): void {
    if (this.#unsent === undefined) return;
    const { head, chunks } = this.#unsent;
    this.#unsent = undefined;
    this.#sendHead(head, options);
    for (const chunk of chunks) this.#writer?.write(chunk);
  }

  #sendHead({ status, fields }: ResponseHead, options: ServerStreamResponseOptions): void {
    sendOrReset(this.#stream, () => {
      this.#stream.respond(withAnyStatus(headersOf(status, fields)), options);
      if (!options.endStream) this.#writer = new Http2Writer(this.#stream);
    });
    this.#onHeadSent(fields);
  }

  #onInput(): void {
    if (this.#reader!.unread.length > 0) this.observer?.onReadAhead?.();
    this.#account.update();
  }

  /** A head counts twice, because nghttp2 keeps a copy until the client reads it. */
  #onHeadSent(fields: Fields): void {
    this.#responseBytes += 2 * fieldsBytes(fields);
    this.#account.update();
  }

  #onGone(): void {
    const { observer } = this;
    this.#finish();
    observer?.onClientGone();
  }

  #finish(): void {
    this.observer = this.#unsent = undefined;
    // Drop the head now: the stream is freed only later, and one read can bring a thousand large heads.
    this.request = { ...this.request, target: "", fields: NO_FIELDS };
    this.#requestBytes = 0;
    // The stream closes only once the rest of the request's body is out of the way.
    this.#reader?.discard();
  }
}

/** An impossible Content-Length is removed, because some gateways drop the whole shared connection on seeing one. */
function headersOf(status: number, fields: Fields): OutgoingHttpHeaders {
  const headers = toHttp2(fields);
  if (status < 200 || status === 204 || status === 205) delete headers["content-length"];
  headers[":status"] = status;
  return headers;
}
