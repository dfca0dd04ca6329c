import type { Socket } from "node:net";
import { endToEndTrailers, sortFields, toHttp1 } from "../http/fields.ts";
import { Http1Writer } from "../http/http1-writer.ts";
import { type ParsedHead, Parser, type ParserHandler } from "../http/llhttp.ts";
import { type Fields, NO_FIELDS, type ResponseHead, statusForbidsBody } from "../http/message.ts";
import { plainResponse } from "../http/plain-head.ts";
import { RESPONSE_BUFFER } from "../http/read-buffers.ts";
import { HeadScanner, repairHead } from "../http/response-head.ts";
import { receivedHead } from "../http/responses.ts";
import { expectsTrailers, withoutLength } from "../http/trailers.ts";
import type { MemoryAccount, MemoryUser } from "../memory/account.ts";
import { grownTlsBytes, socketBytes } from "../memory/sizes.ts";
import { SocketBuffers, type SocketOwner } from "../memory/socket-buffers.ts";
import { type Call, type CallFailure, type CallObserver, isRepeatable } from "./call.ts";
import type { Endpoint } from "./endpoint.ts";
import type { Http1Pool } from "./http1-pool.ts";
import { readOnAfterWriteError } from "./write-errors.ts";

/** How long to wait for a reset after an app's FIN. It is well above a round trip inside a cluster. */
const RESET_WAIT_MS = 25;
/** How long to wait for an app to stop working on an abandoned call. */
const ABANDON_WAIT_MS = 60_000;
const EXPECTS_BODY = new Set(["POST", "PUT", "PATCH"]);

/** An HTTP/1.1 connection to an app: one call at a time. Each read is parsed whole before anything acts on it. */
export class UpstreamConnection implements Call, MemoryUser, ParserHandler, SocketOwner {
  /** When the connection last became idle. */
  idleSince = 0;
  readonly buffers: SocketBuffers;
  readonly #pool: Http1Pool;
  readonly #socket: Socket;
  readonly #writer: Http1Writer;
  readonly #scanner = new HeadScanner();
  readonly #parser: Parser;
  readonly #account: MemoryAccount;
  readonly #secure: boolean;
  readonly #maxHeaderBytes: number;
  #observer: CallObserver | undefined;
  #reused = false;
  #reusable = true;
  #keepAlive: string | undefined;
  #requestEnded = false;
  #responding = false;
  /** Whether the answer is an error to a request with a body, which the app may not have read. */
  #refusesUpload = false;
  #tunnel = false;
  /** The bytes still to come of a response body whose length is known. */
  #bytesLeft = 0;
  #largestRead = 0;
  #paused = false;
  #writeError: NodeJS.ErrnoException | undefined;
  #awaitingReset = false;
  // These fields collect what the parser finds in the current read.
  #heads: ResponseHead[] = [];
  #chunks: Buffer[] = [];
  #trailers: Fields | undefined;
  #final = false;
  #invalid: string | undefined;

  constructor(pool: Http1Pool, endpoint: Endpoint, first: CallObserver) {
    this.#pool = pool;
    this.#secure = endpoint.address.serverName !== undefined;
    this.#maxHeaderBytes = endpoint.dialer.settings.clients.maxHeaderBytes;
    let waiting: CallObserver | undefined = first;
    first.onWaiting(() => (waiting = undefined));
    this.#socket = endpoint.dial({
      protocol: "http/1.1",
      onread: {
        buffer: RESPONSE_BUFFER,
        callback: (length) => this.#read(RESPONSE_BUFFER.subarray(0, length)),
      },
      onConnect: () => {
        const observer = waiting;
        waiting = undefined;
        if (observer !== undefined) this.start(observer);
        else this.cancel();
      },
      onFailure: (failure, detail) => waiting?.onFailure(failure, detail),
    });
    this.buffers = new SocketBuffers(this.#socket, this);
    const onWriteError = (error: Error): void => this.#onWriteError(error);
    this.#writer = new Http1Writer(this.#socket, this.buffers, onWriteError);
    this.#parser = new Parser("RESPONSE", this.#maxHeaderBytes, this);
    this.#account = endpoint.dialer.memory.open(this, first.namespace);
    readOnAfterWriteError(this.#socket, onWriteError);
    this.#socket.on("drain", () => {
      this.#account.update();
      this.#observer?.onCallDrain();
    });
    this.#socket.on("end", () => this.#onHangUp());
    this.#socket.on("error", (error) => this.#onLost(error.message));
    this.#socket.on("close", () => {
      this.#onLost("the connection closed");
      this.#parser.close();
    });
  }

  get memoryBytes(): number {
    const input = this.#scanner.memoryBytes + this.#parser.memoryBytes;
    const tls = this.#secure ? grownTlsBytes(this.#largestRead, this.#writer.largestWrite) : 0;
    return socketBytes(this.#secure) + tls + input + this.#writer.memoryBytes;
  }

  get mayFill(): boolean {
    return this.#paused;
  }

  onMeasured(): void {
    this.#account.update();
  }

  evict(): void {
    this.#fail("evicted", "the connection to the app was closed to free memory");
  }

  start(observer: CallObserver): void {
    this.#observer = observer;
    this.#requestEnded = this.#responding = this.#final = this.#refusesUpload = false;
    const { method, target, bodyless, upgrade, version } = observer.request;
    const sent = { fields: observer.fields, length: observer.request.length };
    const hasTrailers = version === "2" && !bodyless && expectsTrailers(sent.fields);
    const { fields, length } = hasTrailers ? withoutLength(sent) : sent;
    let head = `${method} ${target} HTTP/1.1\r\n${toHttp1(fields)}`;
    if (upgrade !== undefined) head += `Connection: Upgrade\r\nUpgrade: ${upgrade}\r\n`;
    if (length === undefined) {
      if (!bodyless) head += "Transfer-Encoding: chunked\r\n";
      else if (version === "2" && EXPECTS_BODY.has(method)) head += "Content-Length: 0\r\n";
    }
    this.#writer.head(`${head}\r\n`, length ?? (bodyless ? "none" : "chunked"));
    if (bodyless) this.end(NO_FIELDS);
    observer.onOpen(this);
  }

  write(chunk: Buffer): void {
    this.#writer.write(chunk);
  }

  flush(): boolean {
    const hasRoom = this.#writer.flush();
    if (!hasRoom) this.#account.update();
    return hasRoom;
  }

  end(trailers: Fields): void {
    this.#requestEnded = this.#writer.end(trailers);
    this.#account.update();
    if (!this.#requestEnded) this.#halfClose();
  }

  resume(): void {
    if (!this.#paused) return;
    this.#paused = false;
    this.#socket.resume();
  }

  cancel(): void {
    this.#observer = undefined;
    this.#socket.destroy();
    this.#account.close();
    this.#pool.onClose(this);
  }

  /** An app that watches its connection closes it on seeing the FIN. Any other goes on until it has an answer. */
  abandon(onStopped: () => void): void {
    this.#observer = undefined;
    const timer = setTimeout(() => this.cancel(), ABANDON_WAIT_MS).unref();
    this.#socket.once("close", () => {
      clearTimeout(timer);
      onStopped();
    });
    this.#halfClose();
    this.resume();
  }

  onHead({ major, status, reason, fields, keepAlive, upgrade }: ParsedHead): boolean {
    const request = this.#observer?.request;
    if (request === undefined || this.#final) {
      this.#reusable = false;
      return false;
    }
    const sorted = sortFields(fields);
    const { transferEncoding, length } = sorted;
    if (major !== 1 || status < 100) {
      this.#invalid = "its status line is invalid";
    } else if (transferEncoding !== undefined && (transferEncoding !== "chunked" || length !== undefined)) {
      this.#invalid = "its framing is ambiguous";
    } else if (status === 101 && !(upgrade && request.upgrade !== undefined)) {
      this.#invalid = "it switches protocols unasked";
    } else if (/[^\t\x20-\x7e\x80-\xff]/.test(reason)) {
      reason = "";
    }
    this.#refusesUpload = status >= 400 && !request.bodyless;
    this.#tunnel = status === 101;
    this.#final = status >= 200 || this.#tunnel;
    if (this.#final) this.#reusable &&= keepAlive;
    this.#keepAlive = sorted.keepAlive;
    const skipBody = request.method === "HEAD" || statusForbidsBody(status);
    this.#heads.push(receivedHead(status, reason, sorted, !this.#tunnel && (skipBody || length === 0)));
    // A body of known length bypasses the parser, because each parser callback costs a microsecond.
    this.#bytesLeft = skipBody ? 0 : (length ?? 0);
    return skipBody || this.#bytesLeft > 0;
  }

  onBody(chunk: Buffer): void {
    if (this.#trailers === undefined) this.#chunks.push(chunk);
  }

  onEnd(trailers: Fields): void {
    if (this.#final && !this.#tunnel && this.#bytesLeft === 0) this.#trailers ??= endToEndTrailers(trailers);
  }

  /** Whether the kernel has taken all of the request. */
  get #sentWhole(): boolean {
    return this.#requestEnded && this.#writer.flush() && this.#socket.writableLength === 0;
  }

  #halfClose(): void {
    this.#writer.flush();
    this.#socket.end();
  }

  #read(data: Buffer): boolean {
    if (this.#observer === undefined) {
      this.cancel();
      return false;
    }
    this.#largestRead = Math.max(this.#largestRead, data.length);
    const rest = this.#readHeads(data);
    if (this.#invalid === undefined && rest.length > 0) this.#readBody(rest);
    if (this.#invalid === undefined) this.#deliver();
    else this.#fail("broken", `the response is not valid HTTP/1.1: ${this.#invalid}`);
    this.#account.update();
    return !this.#paused;
  }

  /** Parses heads up to the final one, and returns what follows that. */
  #readHeads(data: Buffer): Buffer {
    let rest = data;
    while (!this.#final && this.#invalid === undefined && rest.length > 0) {
      const end = this.#scanner.scan(rest);
      const head = this.#scanner.takeHead();
      this.#responding ||= head !== undefined || this.#scanner.length > 0;
      if (end < 0) this.#invalid = "it does not start with HTTP/";
      else if ((head ?? this.#scanner).length > this.#maxHeaderBytes)
        this.#invalid = "its header section is too large";
      else if (head !== undefined) this.#parseHead(head);
      rest = rest.subarray(end);
    }
    return rest;
  }

  #parseHead(head: Buffer): void {
    const plain = this.#parser.awaitsMessage && plainResponse(head, this.#maxHeaderBytes);
    if (plain) {
      this.onHead(plain);
      return this.onEnd(NO_FIELDS);
    }
    const parsed = this.#heads.length;
    let result = this.#parser.feed(head);
    if (this.#heads.length === parsed) {
      this.#parser.reset();
      result = this.#parser.feed(repairHead(head));
    }
    if (typeof result !== "number") this.#invalid ??= result.reason;
    else if (this.#heads.length === parsed) this.#invalid ??= "its header section has no end";
  }

  #readBody(data: Buffer): void {
    if (this.#tunnel) return void this.#chunks.push(data);
    if (this.#bytesLeft > 0) return this.#readSizedBody(data);
    const result = this.#parser.feed(data);
    // Bytes after a complete response belong to no request, so the connection is not reused.
    if (result === data.length && (this.#trailers === undefined || !this.#parser.inMessage)) return;
    this.#reusable = false;
    if (this.#trailers === undefined && typeof result !== "number") this.#invalid = result.reason;
  }

  #readSizedBody(data: Buffer): void {
    const chunk = data.length > this.#bytesLeft ? data.subarray(0, this.#bytesLeft) : data;
    this.#bytesLeft -= chunk.length;
    this.#chunks.push(chunk);
    if (this.#bytesLeft > 0) return;
    this.#trailers = NO_FIELDS;
    if (chunk !== data) this.#reusable = false;
  }

  #deliver(): void {
    for (const head of this.#heads) {
      if (head.upgrade !== undefined) this.#writer.head("", "raw");
      if (head.status < 200 && head.upgrade === undefined) this.#observer?.onInformation(head);
      else this.#observer?.onResponse(head);
    }
    this.#heads = [];
    const observer = this.#observer;
    if (observer === undefined) return;
    for (const chunk of this.#chunks) observer.write(chunk);
    this.#chunks = [];

    const trailers = this.#trailers;
    if (trailers === undefined) {
      if (this.#final && !observer.flush()) this.#paused = true;
      if (this.#paused) this.buffers.watch();
      return;
    }
    this.#trailers = this.#observer = undefined;
    this.#reused = true;
    if (this.#reusable && this.#sentWhole) {
      this.resume();
      this.#pool.onIdle(this, this.#keepAlive);
    } else {
      this.cancel();
    }
    observer.end(trailers);
  }

  #onHangUp(): void {
    const observer = this.#observer;
    this.#reusable = false;
    if (observer === undefined) return this.cancel();
    // If a write failed, the app reset the connection. Only EPIPE means that an orderly FIN came before the reset.
    const failed = this.#writeError;
    if (failed && (!this.#responding || failed.code !== "EPIPE")) return this.#onLost(failed.message);
    if (!this.#responding && !isRepeatable(observer.request)) return this.#awaitReset();
    if (this.#tunnel) this.#trailers = NO_FIELDS;
    else this.#parser.finish();
    if (this.#trailers === undefined) this.#onLost("the app closed the connection");
    else this.#deliver();
  }

  /**
   * A FIN and then a reset mean that the app had closed the connection before all of the request came, so
   * even a POST can go again. A FIN alone means that the app read it. An empty write reveals the reset.
   */
  #awaitReset(): void {
    const observer = this.#observer;
    if (!this.#reused || !this.#sentWhole) return this.#onLost("the app closed the connection");
    setTimeout(() => {
      if (this.#observer !== observer) return;
      this.#awaitingReset = true;
      this.#socket.write("", () => this.#onLost("the app closed the connection"));
    }, RESET_WAIT_MS);
  }

  /** After a write error the connection is still read, to get the app's response or the end of input. */
  #onWriteError(error: NodeJS.ErrnoException): void {
    this.#writeError ??= error;
    this.#reusable = false;
    if (this.#awaitingReset) this.#fail("declined", "the app had closed the connection");
  }

  #onLost(detail: string): void {
    // An app that closes with an upload unread sends a reset, not a FIN. That too ends a response without framing.
    if (this.#refusesUpload && this.#observer !== undefined) {
      this.#reusable = false;
      this.#parser.finish();
      if (this.#trailers !== undefined) return this.#deliver();
    }
    this.#fail(this.#responding ? "broken" : this.#reused ? "stale" : "reset", detail);
  }

  #fail(failure: CallFailure, detail: string): void {
    const observer = this.#observer;
    this.cancel();
    observer?.onFailure(failure, detail);
  }
}
