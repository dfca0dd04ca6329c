import { IncomingBody } from "../http/body-buffer.ts";
import { fieldValue, toHttp1 } from "../http/fields.ts";
import type { Framing } from "../http/http1-writer.ts";
import {
  type BodySink,
  type Downstream,
  type DownstreamObserver,
  type Fields,
  type RequestHead,
  type ResponseHead,
  statusForbidsBody,
} from "../http/message.ts";
import { READ_BYTES } from "../http/read-buffers.ts";
import { requestBytes } from "../memory/sizes.ts";
import type { Http1Connection } from "./http1-connection.ts";

/** The socket is paused once this much of a body is unread. */
const MAX_UNREAD_BYTES = 16 * 1024;
/** One read can exceed MAX_UNREAD_BYTES, and a paused socket still completes one more. */
const MAX_READ_AHEAD = MAX_UNREAD_BYTES + 2 * READ_BYTES;

/** One request on an HTTP/1.x connection. */
export class Http1Downstream implements Downstream {
  readonly request: RequestHead;
  observer: DownstreamObserver | undefined;
  state: "queued" | "serving" | "responding" | "answered" = "queued";

  readonly #connection: Http1Connection;
  #keepAlive: boolean;
  #continued = false;
  readonly #headBytes: number;
  readonly #unread = new IncomingBody();

  constructor(connection: Http1Connection, request: RequestHead, keepAlive: boolean) {
    this.#connection = connection;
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
    return this.#headBytes + this.#unread.memoryBytes + (this.observer?.memoryBytes ?? 0);
  }

  get full(): boolean {
    return this.#unread.length >= MAX_UNREAD_BYTES && this.#unread.trailers === undefined;
  }

  receive(chunk: Buffer): void {
    if (this.state !== "answered") this.#unread.push(chunk);
  }

  receiveEnd(trailers: Fields): void {
    this.#unread.trailers = trailers;
  }

  /** Passes on what has arrived, if a sink wants it. */
  deliver(): void {
    if (this.#unread.sink !== undefined) this.#unread.deliver();
    else if (this.#unread.length > 0) this.observer?.onReadAhead?.();
  }

  chargeTo(namespace: string): void {
    this.#connection.account.moveTo(namespace);
  }

  readBody(sink: BodySink | undefined): void {
    this.#unread.sink = sink;
    if (sink !== undefined) this.#connection.advance();
  }

  inform({ status, reason, fields }: ResponseHead): void {
    if (this.request.version === "1.0") return;
    this.#continued ||= status === 100;
    this.#connection.writeHead(`${status} ${reason}\r\n${toHttp1(fields)}\r\n`, "none");
    this.flush();
  }

  respond(head: ResponseHead): void {
    this.state = "responding";
    const framing = this.#framing(head);
    let text = `${head.status} ${head.reason}\r\n${toHttp1(head.fields)}`;
    if (framing === "chunked") text += "Transfer-Encoding: chunked\r\n";
    // A gRPC error is a head alone, and a gateway passes it on as one only if it knows that no body follows.
    else if (framing === 0 && head.length === undefined) text += "Content-Length: 0\r\n";
    if (framing === "raw" || this.#connection.terminating || this.#mayWithholdBody()) this.#keepAlive = false;

    if (head.upgrade !== undefined) {
      text += `Connection: Upgrade\r\nUpgrade: ${head.upgrade}\r\n`;
      this.#connection.onTunnel();
    } else if (!this.#keepAlive) {
      text += "Connection: close\r\n";
    } else if (this.request.version === "1.0") {
      text += "Connection: keep-alive\r\n";
    }
    this.#connection.writeHead(`${text}\r\n`, framing);
  }

  write(chunk: Buffer): void {
    this.#connection.writer.write(chunk);
  }

  flush(): boolean {
    const hasRoom = this.#connection.writer.flush();
    if (!hasRoom) this.#connection.account.update();
    return hasRoom;
  }

  end(trailers: Fields): void {
    this.#finish();
    this.#connection.onResponseEnd(this.#connection.writer.end(trailers) && this.#keepAlive);
  }

  abort(): void {
    this.#finish();
    this.#connection.destroy();
  }

  /** Ends the request because its connection can no longer carry it, and tells the observer. */
  abandon(): void {
    const { observer } = this;
    this.#finish();
    observer?.onClientGone();
  }

  #finish(): void {
    this.state = "answered";
    this.observer = undefined;
    this.#unread.sink = undefined;
    this.#unread.clear();
  }

  #framing({ status, length, bodyless, upgrade }: ResponseHead): Framing {
    if (upgrade !== undefined) return "raw";
    if (this.request.method === "HEAD" || statusForbidsBody(status)) return "none";
    if (bodyless) return 0;
    return length ?? (this.request.version === "1.0" ? "raw" : "chunked");
  }

  /** A client that still waits for 100 Continue may next send its body or a new request, and the two look alike. */
  #mayWithholdBody(): boolean {
    return (
      this.#unread.trailers === undefined &&
      !this.#continued &&
      fieldValue(this.request.fields, "expect") !== undefined
    );
  }
}
