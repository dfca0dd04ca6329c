import { STATUS_CODES } from "node:http";
import { type ClientHttp2Session, type ClientHttp2Stream, constants } from "node:http2";
import { fieldValue, sortFields, toHttp2 } from "../http/fields.ts";
import { Http2Writer, STREAM_WINDOW } from "../http/http2.ts";
import { Http2Reader } from "../http/http2-reader.ts";
import { type BodySink, type Fields, type ResponseHead, statusForbidsBody } from "../http/message.ts";
import { receivedHead } from "../http/responses.ts";
import { expectsTrailers, withoutLength } from "../http/trailers.ts";
import type { MemoryAccount, MemoryUser } from "../memory/account.ts";
import type { SessionAccount } from "../memory/session-account.ts";
import { fieldsBytes, HTTP2_STREAM_BYTES } from "../memory/sizes.ts";
import type { Call, CallFailure, CallObserver } from "./call.ts";

/** How long a small response's head waits to see whether trailers follow its body. */
const TRAILER_WAIT_MS = 100;

export interface CallOptions {
  readonly secure: boolean;
  /** Whether the session has carried a call before. */
  readonly reused: boolean;
  readonly account: SessionAccount;
  readonly onClose: () => void;
}

/** One stream to an app. */
export class Http2Call implements Call, MemoryUser {
  readonly #stream: ClientHttp2Stream;
  readonly #session: SessionAccount;
  readonly #reader: Http2Reader;
  readonly #writer: Http2Writer | undefined;
  readonly #account: MemoryAccount;
  #headBytes: number;
  #observer: CallObserver | undefined;
  /** The failure to report if the stream closes now. */
  #loss: CallFailure;
  /** A response head that is delayed until it is known whether trailers follow. */
  #delayed: { head: ResponseHead; timer: NodeJS.Timeout } | undefined;
  readonly #body: BodySink = {
    write: (chunk) => this.#observer?.write(chunk),
    flush: () => this.#observer?.flush() ?? true,
    end: (trailers) => this.#finish()?.end(trailers),
  };

  constructor(session: ClientHttp2Session, observer: CallObserver, options: CallOptions) {
    const { method, target, bodyless } = observer.request;
    const { host, ...fields } = toHttp2(observer.fields);
    const scheme = options.secure ? "https" : "http";
    const stream = session.request(
      { ":method": method, ":scheme": scheme, ":authority": host || "-", ":path": target, ...fields },
      { endStream: bodyless, waitForTrailers: !bodyless },
    );
    this.#stream = stream;
    this.#session = options.account;
    this.#reader = new Http2Reader(stream, () => this.#onInput());
    this.#writer = bodyless ? undefined : new Http2Writer(stream);
    this.#observer = observer;
    this.#loss = options.reused ? "stale" : "reset";
    this.#headBytes = target.length + fieldsBytes(observer.fields);
    this.#account = options.account.budget.open(this, observer.namespace);

    stream.on("drain", () => {
      this.#account.update();
      this.#observer?.onCallDrain();
    });
    stream.on("headers", (_headers: unknown, _flags: number, raw: Fields) => {
      const head = headOf(raw, true);
      if (head.status >= 100) this.#observer?.onInformation(head);
      else this.#onResponse(head);
    });
    stream.on("response", (_headers: unknown, flags: number, raw: Fields) => {
      this.#onResponse(headOf(raw, (flags & constants.NGHTTP2_FLAG_END_STREAM) !== 0));
    });
    let detail = "the app closed the stream";
    stream.on("error", (error) => (detail = error.message));
    stream.on("close", () => {
      options.onClose();
      // A complete response is kept after its stream closes, until a slow client has read it.
      if (this.#loss === "broken" && this.#reader.unread.trailers !== undefined) return;
      const declined = stream.rstCode === constants.NGHTTP2_REFUSED_STREAM && this.#loss !== "broken";
      this.#fail(declined ? "declined" : this.#loss, detail);
    });
  }

  get memoryBytes(): number {
    return (
      HTTP2_STREAM_BYTES +
      this.#headBytes +
      this.#reader.unread.memoryBytes +
      (this.#writer?.memoryBytes ?? 0)
    );
  }

  evict(): void {
    this.#fail("evicted", "the stream to the app was closed to free memory");
  }

  write(chunk: Buffer): void {
    this.#writer?.write(chunk);
  }

  flush(): boolean {
    this.#account.update();
    return this.#writer?.flush() ?? true;
  }

  end(trailers: Fields): void {
    this.#writer?.end(trailers);
    this.#account.update();
  }

  resume(): void {
    if (this.#loss === "broken" && this.#delayed === undefined) this.#reader.read(this.#body);
    this.#account.update();
  }

  cancel(): void {
    this.#finish();
  }

  /** Nothing answers a stream's reset. */
  abandon(onStopped: () => void): void {
    this.cancel();
    onStopped();
  }

  #onResponse(head: ResponseHead): void {
    this.#loss = "broken";
    if (head.status < 200) return this.#fail("broken", "the response's status is invalid");
    const request = this.#observer?.request;
    if (request === undefined) return;
    // HTTP/2 can carry both a length and trailers. An HTTP/1.1 client gets one or the other.
    const hasBody = !head.bodyless && request.method !== "HEAD" && !statusForbidsBody(head.status);
    if (request.version !== "1.1" || !hasBody || head.length === undefined) return this.#respond(head);
    if (expectsTrailers(head.fields) || fieldValue(request.fields, "te") !== undefined) {
      return this.#respond(withoutLength(head));
    }
    if (head.length >= STREAM_WINDOW) return this.#respond(head);
    this.#headBytes += fieldsBytes(head.fields);
    this.#delayed = { head, timer: setTimeout(() => this.#respond(head), TRAILER_WAIT_MS) };
    this.#account.update();
  }

  #onInput(): void {
    const { trailers } = this.#reader.unread;
    const head = this.#delayed?.head;
    if (head !== undefined && trailers !== undefined)
      this.#respond(trailers.length > 0 ? withoutLength(head) : head);
    this.#account.update();
  }

  #respond(head: ResponseHead): void {
    clearTimeout(this.#delayed?.timer);
    this.#delayed = undefined;
    this.#observer?.onResponse(head);
    this.resume();
  }

  #fail(failure: CallFailure, detail: string): void {
    this.#finish()?.onFailure(failure, detail);
  }

  /** Releases the stream. Returns the observer on the first call, and undefined after that. */
  #finish(): CallObserver | undefined {
    const observer = this.#observer;
    if (observer === undefined) return undefined;
    this.#observer = undefined;
    clearTimeout(this.#delayed?.timer);
    this.#delayed = undefined;
    this.#account.close();
    const stream = this.#stream;
    // The stream is also cancelled if the app has responded but the request is unfinished, as nothing reads the rest.
    const unfinished =
      !stream.closed && (this.#reader.unread.trailers === undefined || !stream.state.localClose);
    if (unfinished) stream.close(constants.NGHTTP2_CANCEL);
    this.#reader.discard();
    if (unfinished) this.#session.keepUntilClosed(stream, this.memoryBytes);
    return observer;
  }
}

function headOf(raw: Fields, bodyless: boolean): ResponseHead {
  const status = Number(fieldValue(raw, ":status"));
  return receivedHead(status, STATUS_CODES[status] ?? "", sortFields(raw), bodyless);
}
