import { once } from "node:events";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import { createServer as createTlsServer, type TLSSocket } from "node:tls";
import { withoutIpv6Mapping } from "../../../shared/runtime/address.ts";
import { HIGH_WATER_MARK } from "../http/http1-writer.ts";
import type { Handler, Remote } from "../http/message.ts";
import type { MemoryAccount } from "../memory/account.ts";
import { socketBytes } from "../memory/sizes.ts";
import { type Listed, OpenList } from "../../../shared/runtime/open-list.ts";
import type { Certificates } from "./certificates.ts";
import { type Connection, type ConnectionContext, type ListenerContext, Stopwatch } from "./connection.ts";
import { Http1Connection } from "./http1-connection.ts";
import { Http2Connection } from "./http2-connection.ts";

const SWEEP_INTERVAL_MS = 250;
/** In a drain, a connection closes after being idle this long. Any sooner, a request might be on its way. */
const DRAIN_IDLE_MS = 500;
const HTTP2_PREFACE = Buffer.from("PRI * HTTP/2.0");
const SOCKET_OPTIONS = {
  noDelay: true,
  keepAlive: true,
  keepAliveInitialDelay: 30_000,
  highWaterMark: HIGH_WATER_MARK,
};

/** A socket is always read until its protocol is known, so nothing piles up in the kernel. */
const EMPTY_BUFFERS = { bytes: 0, discard: (): void => {} };

/** An accepted TCP socket. */
interface Client extends Listed {
  readonly socket: Socket;
  /** Its account until its protocol is known. */
  readonly opening: MemoryAccount;
  /** Undefined during a TLS handshake. */
  connection: Connection | undefined;
}

/** One port that speaks HTTP/1.x and HTTP/2, with TLS if given certificates. */
export class Listener {
  readonly context: ConnectionContext;
  readonly #server: Server;
  readonly #clients = new OpenList<Client>();
  #sweeper: NodeJS.Timeout | undefined;
  #shedding = false;

  constructor(
    handler: Handler,
    { settings, memory, telemetry, trustedHops }: ListenerContext,
    certificates?: Certificates,
  ) {
    this.context = {
      settings,
      memory,
      telemetry,
      trustedHops,
      handler,
      terminating: false,
      lastRequestAt: -Infinity,
    };
    this.#server =
      certificates === undefined
        ? createServer(SOCKET_OPTIONS, (socket) => this.#accept(this.#track(socket, false), socket, false))
        : this.#createTlsServer(certificates);
  }

  /** Closes each new connection for which `refuses` is true, before it has sent anything. */
  refuseIf(refuses: (localAddress: string) => boolean): void {
    this.#server.on("connection", (socket: Socket) => {
      if (refuses(withoutIpv6Mapping(socket.localAddress))) socket.destroy();
    });
  }

  get connections(): number {
    return this.#clients.size;
  }

  /** Returns the port, which the system chooses if `port` is 0. */
  async listen(port: number, host?: string): Promise<number> {
    await once(this.#server.listen({ port, host, backlog: 4096 }), "listening");
    this.context.memory.socketLimit--;
    this.#server.once("close", () => this.context.memory.socketLimit++);
    // Accepting fails while file descriptors run out, and that must not end the open connections.
    this.#server.on("error", () => {});
    return (this.#server.address() as AddressInfo).port;
  }

  /** Goes on serving, but has clients open a new connection for their next request, which a Service may send elsewhere. */
  shedConnections(): void {
    this.#shedding = this.context.terminating = true;
  }

  /** Stops accepting, and resolves when the last connection has ended. `deadline` cuts the rest off. */
  async drain(deadline: AbortSignal): Promise<void> {
    this.context.terminating = true;
    const closed = new Promise((resolve) => this.#server.close(resolve));
    for (const { connection } of this.#clients.toArray()) connection?.drain?.();
    const cutOff = (): void => this.#clients.toArray().forEach(({ socket }) => socket.destroy());
    if (deadline.aborted) cutOff();
    deadline.addEventListener("abort", cutOff);
    await closed;
    deadline.removeEventListener("abort", cutOff);
  }

  #createTlsServer(certificates: Certificates): Server {
    // Node does not say which TCP socket a TLS socket is on, so they are matched by the addresses of their ends.
    const byEnds = new Map<string, Client>();
    const server = createTlsServer(
      {
        ...SOCKET_OPTIONS,
        ALPNProtocols: ["h2", "http/1.1", "http/1.0"],
        handshakeTimeout: this.context.settings.clients.headerTimeout,
        // Handing the context to the callback would lose ALPN, and so HTTP/2, whenever the hello is retried.
        SNICallback(this: TLSSocket, name, callback) {
          const context = certificates.contextFor(name);
          if (context !== undefined) this.setKeyCert(context);
          callback(null);
        },
      },
      (socket) => {
        const client = byEnds.get(endsOf(socket));
        // A socket that was reset meanwhile has no addresses.
        if (client === undefined) socket.destroy();
        else this.#accept(client, socket, true);
      },
    );
    server.on("connection", (socket: Socket) => {
      const [ends, client] = [endsOf(socket), this.#track(socket, true)];
      byEnds.set(ends, client);
      socket.on("close", () => byEnds.get(ends) === client && byEnds.delete(ends));
    });
    server.on("tlsClientError", (_error, socket: TLSSocket) => socket.destroy());
    certificates.onBase((options) => server.setSecureContext(options));
    return server;
  }

  #track(socket: Socket, secure: boolean): Client {
    const user = {
      // OpenSSL collects a handshake message of up to 128 KiB before it looks at it.
      get memoryBytes(): number {
        return socketBytes(secure) + socket.bytesRead;
      },
      buffers: EMPTY_BUFFERS,
      evict: () => socket.destroy(),
    };
    const client: Client = {
      openIndex: -1,
      socket,
      opening: this.context.memory.open(user),
      connection: undefined,
    };
    this.#clients.add(client);
    socket.on("close", () => {
      this.#clients.delete(client);
      client.opening.close();
    });
    this.#sweeper ??= setInterval(() => this.#sweep(), SWEEP_INTERVAL_MS).unref();
    return client;
  }

  /** With TLS, `socket` is the one on top of the client's. */
  #accept(client: Client, socket: Socket, secure: boolean): void {
    // "close" follows every error, and is what connections act on.
    socket.on("error", () => {});
    const remote: Remote = {
      address: withoutIpv6Mapping(socket.remoteAddress),
      secure,
      trustedHops: this.context.trustedHops,
    };
    if (secure && (socket as TLSSocket).alpnProtocol === "h2") this.#serveHttp2(client, socket, remote);
    else this.#sniff(client, socket, remote);
  }

  /** Reads until the first bytes tell HTTP/2 from HTTP/1.x. */
  #sniff(client: Client, socket: Socket, remote: Remote): void {
    const silent = new Stopwatch();
    client.connection = {
      sweep: (now, idleTimeout) => {
        if (silent.elapsed(now) >= Math.min(idleTimeout, this.context.settings.clients.headerTimeout))
          socket.destroy();
      },
    };
    let seen: Buffer | undefined;
    const onData = (chunk: Buffer): void => {
      seen = seen === undefined ? chunk : Buffer.concat([seen, chunk]);
      const length = Math.min(seen.length, HTTP2_PREFACE.length);
      const http2 = HTTP2_PREFACE.compare(seen, 0, length, 0, length) === 0;
      if (http2 && length < HTTP2_PREFACE.length) return;
      socket.off("data", onData);
      const first = seen;
      seen = undefined;
      if (http2) {
        socket.pause().unshift(first);
        this.#serveHttp2(client, socket, remote);
      } else {
        client.opening.close();
        client.connection = new Http1Connection(socket, remote, this.context, first);
      }
    };
    socket.on("data", onData);
  }

  #serveHttp2(client: Client, socket: Socket, remote: Remote): void {
    client.opening.close();
    client.connection = new Http2Connection(socket, remote, this.context);
  }

  #sweep(): void {
    const now = performance.now();
    const idleTimeout = this.#server.listening ? this.context.settings.clients.idleTimeout : DRAIN_IDLE_MS;
    for (const { opening, connection } of this.#clients.toArray()) {
      opening.update();
      if (this.#shedding) connection?.drain?.();
      connection?.sweep(now, idleTimeout);
    }
    if (this.#clients.size > 0) return;
    clearInterval(this.#sweeper);
    this.#sweeper = undefined;
  }
}

/** Returns a key that is the same for a TCP socket and for the TLS socket on top of it. */
function endsOf({ remoteAddress, remotePort, localAddress }: Socket): string {
  return `${remoteAddress} ${remotePort} ${localAddress}`;
}
