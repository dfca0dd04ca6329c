import type { InterceptorSettings } from "../../../shared/config/interceptor.ts";
import { type CallObserver, isRepeatable } from "./call.ts";
import type { Endpoint } from "./endpoint.ts";
import { UpstreamConnection } from "./http1-connection.ts";

/**
 * Apps close idle connections, and a request sent at that moment is lost. One that cannot be repeated
 * therefore takes only a connection used this recently, well inside any server's idle timeout.
 */
const FRESH_MS = 500;

/** The idle HTTP/1.1 connections to one address. */
export class Http1Pool {
  readonly #settings: InterceptorSettings["upstream"];
  /** The most recently used connection is last and is reused first, so that spare ones expire. */
  readonly #idle: UpstreamConnection[] = [];
  #idleTimeout: number;
  #keepAlive: string | undefined;
  #expiry: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(settings: InterceptorSettings["upstream"]) {
    this.#settings = settings;
    this.#idleTimeout = settings.idleTimeout;
  }

  /** Without `reuse`, the request gets a new connection, which `endpoint` makes. */
  open(endpoint: Endpoint, observer: CallObserver, reuse: boolean): void {
    const connection = reuse ? this.#idle.pop() : undefined;
    if (connection !== undefined) {
      if (isRepeatable(observer.request) || performance.now() - connection.idleSince < FRESH_MS) {
        return connection.start(observer);
      }
      connection.cancel();
    }
    new UpstreamConnection(this, endpoint, observer);
  }

  /** Closes the idle connections. Calls in progress finish. */
  close(): void {
    this.#closed = true;
    clearTimeout(this.#expiry);
    for (const connection of this.#idle.splice(0)) connection.cancel();
  }

  /** `keepAlive` is the Keep-Alive field of the connection's last response. */
  onIdle(connection: UpstreamConnection, keepAlive: string | undefined): void {
    const { maxIdleConnections, idleTimeout } = this.#settings;
    if (this.#closed || this.#idle.length >= maxIdleConnections) return connection.cancel();
    if (keepAlive !== this.#keepAlive) {
      this.#keepAlive = keepAlive;
      const seconds = Number(/\btimeout=(\d+)/i.exec(keepAlive ?? "")?.[1] ?? Infinity);
      this.#idleTimeout = Math.min(idleTimeout, Math.max(FRESH_MS, (seconds - 1) * 1000));
    }
    connection.idleSince = performance.now();
    this.#idle.push(connection);
    this.#expiry ??= setTimeout(() => this.#expire(), this.#idleTimeout).unref();
  }

  onClose(connection: UpstreamConnection): void {
    const index = this.#idle.indexOf(connection);
    if (index >= 0) this.#idle.splice(index, 1);
  }

  #expire(): void {
    this.#expiry = undefined;
    for (let oldest = this.#idle[0]; oldest !== undefined; oldest = this.#idle[0]) {
      const left = oldest.idleSince + this.#idleTimeout - performance.now();
      if (left > 0) {
        this.#expiry = setTimeout(() => this.#expire(), left).unref();
        return;
      }
      oldest.cancel();
    }
  }
}
