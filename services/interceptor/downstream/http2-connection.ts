import { performServerHandshake, type ServerHttp2Session, type ServerHttp2Stream } from "node:http2";
import type { Socket } from "node:net";
import { SESSION_WINDOW, sessionOptions } from "../http/http2.ts";
import { Http2Reader } from "../http/http2-reader.ts";
import { superviseSession } from "../http/http2-watchdog.ts";
import { type Fields, type Remote } from "../http/message.ts";
import { fromHttp2, Malformed } from "../http/request-head.ts";
import { SessionAccount } from "../memory/session-account.ts";
import { fieldsBytes, HTTP2_STREAM_BYTES, http2SessionBytes } from "../memory/sizes.ts";
import { type Connection, type ConnectionContext, Stopwatch } from "./connection.ts";
import { Http2Downstream } from "./http2-downstream.ts";

/** How long a client gets to close its side after the GOAWAY. */
const GOAWAY_WAIT_MS = 2000;

/** A client's HTTP/2 connection, over TLS or by prior knowledge. */
export class Http2Connection implements Connection {
  readonly #socket: Socket;
  readonly #remote: Remote;
  readonly #context: ConnectionContext;
  readonly #session: ServerHttp2Session;
  readonly #account: SessionAccount;
  readonly #quiet = new Stopwatch();
  #bytesWritten = 0;

  constructor(socket: Socket, remote: Remote, context: ConnectionContext) {
    const { maxHeaderBytes, maxStreams } = context.settings.clients;
    this.#socket = socket;
    this.#remote = remote;
    this.#context = context;
    this.#session = performServerHandshake(socket, {
      ...sessionOptions(maxHeaderBytes),
      settings: { maxConcurrentStreams: maxStreams, maxHeaderListSize: maxHeaderBytes },
    });
    this.#session.setLocalWindowSize(SESSION_WINDOW);
    superviseSession(this.#session, socket);
    // A failed session closes its streams, and each stream reports its own end.
    this.#session.on("error", () => {});
    this.#session.on("stream", (stream: ServerHttp2Stream, _headers: unknown, _flags: number, raw: Fields) =>
      this.#onStream(stream, raw),
    );
    this.#account = new SessionAccount(
      context.memory,
      socket,
      http2SessionBytes(remote.secure, maxHeaderBytes),
    );
  }

  sweep(now: number, idleTimeout: number): void {
    if (this.#account.streams > 0) return;
    // Without a stream, a client can still have its PINGs answered and not read the answers.
    this.#account.buffers.onWritten(this.#socket.bytesWritten - this.#bytesWritten);
    this.#bytesWritten = this.#socket.bytesWritten;
    const quiet = this.#quiet.elapsed(now);
    if (quiet >= idleTimeout + GOAWAY_WAIT_MS) this.#socket.destroy();
    else if (quiet >= idleTimeout) this.drain();
  }

  drain(): void {
    this.#session.close();
  }

  #onStream(stream: ServerHttp2Stream, raw: Fields): void {
    const context = this.#context;
    stream.on("error", () => {});
    // The client reset the stream in the same read that opened it.
    if (stream.destroyed || stream.closed) return;
    // Eviction frees memory too late for a flood: one iteration of the event loop can open a million streams.
    if (context.memory.overrun) return this.#session.destroy();
    this.#account.onStream();
    this.#quiet.reset();
    stream.on("close", () => this.#account.streams--);
    const request = fromHttp2(raw, stream.endAfterHeaders, this.#remote);
    if (request instanceof Malformed) return this.#refuse(stream, request, fieldsBytes(raw));
    if (context.terminating) context.lastRequestAt = performance.now();
    context.handler(new Http2Downstream(stream, request, this.#account));
  }

  #refuse(stream: ServerHttp2Stream, { status, text }: Malformed, headBytes: number): void {
    this.#context.telemetry.onMalformed(status);
    stream.respond({ ":status": status, "content-type": "text/plain; charset=utf-8" });
    if (stream.writable) stream.end(`${text}\n`);
    // The stream takes memory until the client reads that response.
    const memoryBytes = HTTP2_STREAM_BYTES + headBytes;
    const account = this.#context.memory.open({ memoryBytes, evict: () => stream.destroy() });
    stream.once("close", () => account.close());
    new Http2Reader(stream, () => {}).discard();
  }
}
