import type { Socket } from "node:net";
import { endToEndTrailers, toHttp1 } from "../http/fields.ts";
import { type Framing, Http1Writer } from "../http/http1-writer.ts";
import { type ParsedHead, type ParseError, Parser, type ParserHandler } from "../http/llhttp.ts";
import { type Fields, NO_FIELDS, type Remote } from "../http/message.ts";
import { plainRequest } from "../http/plain-head.ts";
import { READ_BYTES, REQUEST_BUFFER, retain } from "../http/read-buffers.ts";
import { fromHttp1, Malformed } from "../http/request-head.ts";
import { textResponse } from "../http/responses.ts";
import { readInto } from "../memory/socket-handle.ts";
import type { MemoryAccount, MemoryUser } from "../memory/account.ts";
import { NO_NAMESPACE } from "../memory/budget.ts";
import { grownTlsBytes, socketBytes } from "../memory/sizes.ts";
import { SocketBuffers, type SocketOwner } from "../memory/socket-buffers.ts";
import { type Connection, type ConnectionContext, Stopwatch } from "./connection.ts";
import { DisconnectProbe } from "./disconnect-probe.ts";
import { Http1Downstream } from "./http1-downstream.ts";

/** A closing connection is read for this long. Closing with unread input sends a reset, which can lose the response. */
const LINGER_MS = 2000;
const TOO_SLOW = new Malformed(408, "The request's header section took too long to arrive.");

/** A client's HTTP/1.x connection. Each read is parsed whole before anything acts on it. */
export class Http1Connection implements Connection, MemoryUser, ParserHandler, SocketOwner {
  readonly writer: Http1Writer;
  readonly account: MemoryAccount;
  readonly buffers: SocketBuffers;
  readonly #socket: Socket;
  readonly #remote: Remote;
  readonly #context: ConnectionContext;
  readonly #parser: Parser;
  readonly #probe = new DisconnectProbe();
  readonly #waiting = new Stopwatch();
  /** Requests in order of arrival. Only the first is being served. */
  readonly #queue: Http1Downstream[] = [];
  /** The request whose body is arriving. */
  #receiving: Http1Downstream | undefined;
  /** The error response that will close the connection, once the requests before it are answered. */
  #refusal: Malformed | undefined;
  /** Whether that error is for a routed request, which its route's stats already count. */
  #refusalCounted = false;
  /** The memory of the requests behind the first, as of the last read. */
  #pipelinedBytes = 0;
  #largestRead = 0;
  #paused = false;
  #closing = false;
  #advancing = false;
  #again = false;

  constructor(socket: Socket, remote: Remote, context: ConnectionContext, first: Buffer) {
    this.#socket = socket;
    this.#remote = remote;
    this.#context = context;
    this.buffers = new SocketBuffers(socket, this);
    this.writer = new Http1Writer(socket, this.buffers);
    this.#parser = new Parser("REQUEST", context.settings.clients.maxHeaderBytes, this);
    this.account = context.memory.open(this);
    socket.on("data", (chunk: Buffer) => this.#read(chunk));
    if (!remote.secure)
      readInto(socket, REQUEST_BUFFER, (length) => {
        this.#read(REQUEST_BUFFER.subarray(0, length));
        return !this.#paused;
      });
    socket.on("drain", () => {
      this.#queue[0]?.observer?.onClientDrain?.();
      this.advance();
    });
    socket.on("end", () => this.#onHangUp());
    socket.on("close", () => {
      this.#stopServing();
      this.account.close();
    });
    this.#read(first);
  }

  get terminating(): boolean {
    return this.#context.terminating && this.#queue.length === 1;
  }

  get memoryBytes(): number {
    // The rest of a body may still be arriving after its request was answered.
    const request = (this.#queue[0] ?? this.#receiving)?.memoryBytes ?? 0;
    // A paused socket completes one more read.
    const input = this.#parser.memoryBytes + (this.#paused ? READ_BYTES : 0);
    const { secure } = this.#remote;
    const tls = secure ? grownTlsBytes(this.#largestRead, this.writer.largestWrite) : 0;
    return socketBytes(secure) + tls + input + request + this.#pipelinedBytes + this.writer.memoryBytes;
  }

  get mayFill(): boolean {
    return this.#paused;
  }

  onMeasured(): void {
    this.account.update();
  }

  evict(): void {
    this.#queue[0]?.observer?.onRefused?.("memory_full", 503);
    this.destroy();
  }

  onHead(parsed: ParsedHead): boolean {
    if (this.#refusal !== undefined) return false;
    const request = fromHttp1(parsed, this.#remote);
    if (request instanceof Malformed) {
      this.#refusal = request;
    } else {
      this.#receiving = new Http1Downstream(this, request, parsed.keepAlive);
      this.#queue.push(this.#receiving);
    }
    return false;
  }

  onBody(chunk: Buffer): void {
    this.#receiving?.receive(chunk);
  }

  onEnd(trailers: Fields): void {
    if (this.#receiving?.request.upgrade !== undefined) return;
    this.#receiving?.receiveEnd(endToEndTrailers(trailers));
    this.#receiving = undefined;
  }

  /** Queues a response head. `text` starts after "HTTP/1.1 ". */
  writeHead(text: string, framing: Framing): void {
    this.writer.head(this.#probe.takeResponseStart() + text, framing);
  }

  onTunnel(): void {
    this.#socket.allowHalfOpen = true;
  }

  onResponseEnd(reusable: boolean): void {
    this.#queue.shift();
    if (this.#queue.length <= 1) this.#pipelinedBytes = 0;
    this.account.moveTo(NO_NAMESPACE);
    this.#waiting.reset();
    if (reusable) this.advance();
    else this.#close();
  }

  destroy(): void {
    this.#stopServing();
    this.#socket.destroy();
  }

  sweep(now: number, idleTimeout: number): void {
    const { headerTimeout } = this.#context.settings.clients;
    const current = this.#queue[0];
    this.writer.flush();
    const sent = this.#socket.writableLength === 0 && this.buffers.bytes === 0;
    if (this.#closing) {
      if (this.#waiting.elapsed(now) >= (sent ? LINGER_MS : headerTimeout)) this.destroy();
    } else if (current?.state === "serving" || current?.state === "responding") {
      if (this.#paused) this.#probe.probe(this.#socket, now, current.state === "serving");
      else if (this.#socket.readableEnded && this.#waiting.elapsed(now) >= headerTimeout) this.destroy();
    } else if (current === undefined && !this.#parser.inMessage) {
      if (this.#waiting.elapsed(now) >= idleTimeout) this.#close();
    } else if (this.#waiting.elapsed(now) >= headerTimeout) {
      if (this.#receiving === undefined && current === undefined) this.#refuse(TOO_SLOW);
      else this.#close();
    }
  }

  #read(chunk: Buffer): void {
    if (this.#closing) return;
    this.#largestRead = Math.max(this.#largestRead, chunk.length);
    const wasIdle = this.#queue.length === 0 && !this.#parser.inMessage;
    this.#parse(chunk);
    if (wasIdle && (this.#queue.length > 0 || this.#parser.inMessage)) this.#waiting.reset();
    this.#pipelinedBytes = 0;
    for (let i = 1; i < this.#queue.length; i++) this.#pipelinedBytes += this.#queue[i]!.memoryBytes;
    this.advance();
  }

  #parse(chunk: Buffer): void {
    const isBetweenRequests = this.#receiving === undefined && this.#parser.awaitsMessage;
    const plain = isBetweenRequests && plainRequest(chunk, this.#context.settings.clients.maxHeaderBytes);
    if (plain) {
      this.onHead(plain);
      return this.onEnd(NO_FIELDS);
    }
    for (let rest = chunk; this.#refusal === undefined;) {
      if (this.#receiving?.request.upgrade !== undefined) {
        this.#receiving.receive(retain(rest));
        break;
      }
      const taken = this.#parser.feed(rest);
      if (typeof taken !== "number") this.#onParseError(taken);
      else if (taken < rest.length) rest = rest.subarray(taken);
      else break;
    }
  }

  #onParseError({ code, reason }: ParseError): void {
    this.#refusal ??=
      code === "HPE_HEADER_OVERFLOW"
        ? new Malformed(
            431,
            `The header section is over ${this.#context.settings.clients.maxHeaderBytes} bytes.`,
          )
        : new Malformed(400, `The request is not valid HTTP/1.1: ${reason}.`);
    const broken = this.#receiving;
    if (broken === undefined) return;
    this.#receiving = undefined;
    broken.observer?.onRefused?.("malformed", this.#refusal.status);
    if (broken.state === "responding" || broken.state === "answered") return this.#close();
    this.#refusalCounted = broken.state === "serving";
    this.#queue.pop();
    broken.abandon();
  }

  /** Serves the first request in the queue. That can finish it and call this method again, so it loops, not recurses. */
  advance(): void {
    this.#again = true;
    if (this.#advancing) return;
    this.#advancing = true;
    while (this.#again && !this.#closing) {
      this.#again = false;
      const current = this.#queue[0];
      if (current === undefined) {
        if (this.#refusal !== undefined) this.#refuse(this.#refusal);
      } else if (current.state === "queued" && !this.#socket.writableNeedDrain) {
        current.state = "serving";
        if (this.#context.terminating) this.#context.lastRequestAt = performance.now();
        this.#context.handler(current);
      }
      current?.deliver();
    }
    this.#advancing = false;
    const current = this.#queue[0];
    this.#pause(current !== undefined && (current.full || this.#queue.length > 1));
    this.account.update();
  }

  #pause(paused: boolean): void {
    if (paused === this.#paused) return;
    this.#paused = paused;
    this.#probe.onReading();
    if (!paused) return void this.#socket.resume();
    this.#socket.pause();
    this.buffers.watch();
  }

  /** Treats a client's FIN as a disconnect, as most servers do. Only a tunnel passes a half-close on. */
  #onHangUp(): void {
    if (!this.#socket.allowHalfOpen || this.#closing) return this.#stopServing();
    this.#receiving?.receiveEnd(NO_FIELDS);
    this.#waiting.reset();
    this.advance();
  }

  #refuse({ status, text }: Malformed): void {
    if (!this.#refusalCounted) this.#context.telemetry.onMalformed(status);
    const { head, body } = textResponse(status, text, ["Connection", "close"]);
    this.writeHead(`${status} ${head.reason}\r\n${toHttp1(head.fields)}\r\n`, head.length ?? 0);
    for (const part of body) this.writer.write(part);
    this.writer.end(NO_FIELDS);
    this.#close();
  }

  #close(): void {
    this.#stopServing();
    this.#pause(false);
    this.#socket.end();
  }

  #stopServing(): void {
    this.#closing = true;
    this.writer.flush();
    this.#waiting.reset();
    this.#parser.close();
    this.#receiving = undefined;
    this.#pipelinedBytes = 0;
    for (const client of this.#queue.splice(0)) client.abandon();
    this.account.update();
  }
}
