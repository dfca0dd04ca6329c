import { BodyBuffer } from "../http/body-buffer.ts";
import { fieldValue, toHttp1 } from "../http/fields.ts";
import type { Framing, Http1Writer } from "../http/http1-writer.ts";
import {
  type BodySink,
  type Downstream,
  type DownstreamObserver,
  type Fields,
  NO_FIELDS,
  type RequestHead,
  type ResponseHead,
  statusForbidsBody,
} from "../http/message.ts";
import type { MemoryAccount } from "../memory/budget.ts";
import { fieldsBytes, requestBytes } from "../memory/sizes.ts";

/** With this much of a body unread, the rest stays in the socket. */
const MAX_UNREAD_BYTES = 16 * 1024;
/** The most that one read of a socket brings. */
export const READ_BYTES = 64 * 1024;
/** One read may take us past that mark, and a paused socket completes one more. */
const MAX_READ_AHEAD = MAX_UNREAD_BYTES + 2 * READ_BYTES;

/** What a request needs of its connection. */
export interface Http1Transport {
  readonly writer: Http1Writer;
  readonly account: MemoryAccount;
  readonly leaving: boolean;
  /** Queues a response head. `text` starts after "HTTP/1.1 ". */
  writeHead(text: string, framing: Framing): void;
  onBodyRead(): void;
  onTunnel(): void;
  onResponseEnd(reusable: boolean): void;
  destroy(): void;
}

/** One request on an HTTP/1.x connection. */
export class Http1Downstream implements Downstream {
  readonly request: RequestHead;
  observer: DownstreamObserver | undefined;
  state: "queued" | "serving" | "responding" | "answered" = "queued";
  /** The last byte of the request has arrived. */
  received = false;

  readonly #transport: Http1Transport;
  #keepAlive: boolean;
  #continued = false;
  readonly #headBytes: number;
  readonly #unread = new BodyBuffer();
  #trailers: Fields | undefined;
  #sink: BodySink | undefined;

  constructor(transport: Http1Transport, request: RequestHead, keepAlive: boolean) {
    this.#transport = transport;
    this.request = request;
    this.#headBytes = requestBytes(request);
    // What follows a request to upgrade is not parsed, so it cannot be the next request.
    this.#keepAlive = keepAlive && request.upgrade === undefined;
  }

  get readAhead(): number {
    const { length, bodyless } = this.request;
    if (bodyless) return 0;
    return this.full && length === undefined
      ? MAX_READ_AHEAD
      : Math.min(length ?? this.#unread.length, MAX_READ_AHEAD);
  }

  get memoryBytes(): number {
    const body = this.#unread.memoryBytes + fieldsBytes(this.#trailers ?? NO_FIELDS);
    return this.#headBytes + body + (this.observer?.memoryBytes ?? 0);
  }

  get full(): boolean {
    return this.#unread.length >= MAX_UNREAD_BYTES && !this.received;
  }

  receive(chunk: Buffer): void {
    if (this.state !== "answered") this.#unread.push(chunk);
  }

  receiveEnd(trailers: Fields): void {
    this.received = true;
    this.#trailers = trailers;
  }

  /** Passes on what has arrived, if a sink wants it. */
  deliver(): void {
    const sink = this.#sink;
    if (sink === undefined) {
      if (this.#unread.length > 0) this.observer?.onReadAhead?.();
      return;
    }
    this.#unread.writeTo(sink);
    this.#unread.clear();
    if (this.#trailers !== undefined) {
      this.#sink = undefined;
      sink.end(this.#trailers);
    } else if (!sink.flush()) {
      this.#sink = undefined;
    }
  }

  chargeTo(namespace: string): void {
    this.#transport.account.moveTo(namespace);
  }

  readBody(sink: BodySink | undefined): void {
    this.#sink = sink;
    if (sink !== undefined) this.#transport.onBodyRead();
  }

  inform({ status, reason, fields }: ResponseHead): void {
    if (this.request.version === "1.0") return;
    this.#continued ||= status === 100;
    this.#transport.writeHead(`${status} ${reason}\r\n${toHttp1(fields)}\r\n`, "none");
    this.flush();
  }

  respond(head: ResponseHead): void {
    this.state = "responding";
    const framing = this.#framing(head);
    let text = `${head.status} ${head.reason}\r\n${toHttp1(head.fields)}`;
    if (framing === "chunked") text += "Transfer-Encoding: chunked\r\n";
    // A gRPC error is a head alone, and a gateway passes it on as one only if it knows that no body follows.
    else if (framing === 0 && head.length === undefined) text += "Content-Length: 0\r\n";
    if (framing === "raw" || this.#transport.leaving || this.#mayWithholdBody()) this.#keepAlive = false;

    if (head.upgrade !== undefined) {
      text += `Connection: Upgrade\r\nUpgrade: ${head.upgrade}\r\n`;
      this.#transport.onTunnel();
    } else if (!this.#keepAlive) {
      text += "Connection: close\r\n";
    } else if (this.request.version === "1.0") {
      text += "Connection: keep-alive\r\n";
    }
    this.#transport.writeHead(`${text}\r\n`, framing);
  }

  write(chunk: Buffer): void {
    this.#transport.writer.write(chunk);
  }

  flush(): boolean {
    const hasRoom = this.#transport.writer.flush();
    if (!hasRoom) this.#transport.account.update();
    return hasRoom;
  }

  end(trailers: Fields): void {
    this.#finish();
    this.#transport.onResponseEnd(this.#transport.writer.end(trailers) && this.#keepAlive);
  }

  abort(): void {
    this.#finish();
    this.#transport.destroy();
  }

  /** The connection can no longer carry this request. */
  abandon(): void {
    const { observer } = this;
    this.#finish();
    observer?.onClientGone();
  }

  #finish(): void {
    this.state = "answered";
    this.observer = undefined;
    this.#sink = undefined;
    this.#unread.clear();
  }

  #framing({ status, length, bodyless, upgrade }: ResponseHead): Framing {
    if (upgrade !== undefined) return "raw";
    if (this.request.method === "HEAD" || statusForbidsBody(status)) return "none";
    if (bodyless) return 0;
    return length ?? (this.request.version === "1.0" ? "raw" : "chunked");
  }

  /** A client still waiting for 100 Continue may send its body or its next request: we could not tell which. */
  #mayWithholdBody(): boolean {
    return !this.received && !this.#continued && fieldValue(this.request.fields, "expect") !== undefined;
  }
}
