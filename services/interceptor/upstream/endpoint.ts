import type { Socket } from "node:net";
import { backoff } from "../../../shared/runtime/clock.ts";
import type { Address } from "../http/message.ts";
import type { CallObserver } from "./call.ts";
import type { Dialer, DialRequest } from "./dialer.ts";
import { Http2Pool } from "./http2-pool.ts";
import type { PoolLease } from "./shared-pools.ts";

const FIRST_PROBE_MS = 10;
const SLOWEST_PROBE_MS = 200;

export interface EndpointOwner {
  /** Whether any request is held, and so would use the endpoint if it became reachable. */
  readonly hasHeld: boolean;
  onReachability(): void;
}

/** One address of an app. After a failed connect it takes no requests until a probe gets through. */
export class Endpoint {
  readonly address: Address;
  readonly dialer: Dialer;
  /** The number of requests that the endpoint is serving. */
  inFlight = 0;
  readonly #owner: EndpointOwner | undefined;
  #http1: PoolLease | undefined;
  #http2: Http2Pool | undefined;
  #failures = 0;
  #probing = false;
  #closed = false;

  constructor(dialer: Dialer, address: Address, owner?: EndpointOwner) {
    this.dialer = dialer;
    this.address = address;
    this.#owner = owner;
  }

  get reachable(): boolean {
    return this.#failures === 0;
  }

  /** Without `reuse`, the request gets a new connection. */
  openHttp1(observer: CallObserver, reuse: boolean): void {
    const lease = this.#http1 ?? this.dialer.pools.acquire(observer.namespace, this.address);
    if (this.#closed) lease.release();
    else this.#http1 = lease;
    lease.pool.open(this, observer, reuse);
  }

  openHttp2(observer: CallObserver): void {
    (this.#http2 ??= new Http2Pool(this)).open(observer);
  }

  /** Connects for a pool. A failure marks the endpoint unreachable, even if no request waits for it any more. */
  dial(request: DialRequest): Socket {
    return this.dialer.dial(this.address, {
      ...request,
      onFailure: (failure, detail) => {
        if (failure === "unreachable") this.#onUnreachable();
        request.onFailure(failure, detail);
      },
    });
  }

  /** Schedules a test connection. It is repeated only while requests are held, so an unused endpoint costs nothing. */
  probe(): void {
    if (this.#probing || this.#closed || this.reachable) return;
    this.#probing = true;
    setTimeout(() => this.#sendProbe(), backoff(this.#failures, FIRST_PROBE_MS, SLOWEST_PROBE_MS)).unref();
  }

  /** Closes the idle connections. Requests in progress finish. */
  close(): void {
    this.#closed = true;
    this.#http1?.release();
    this.#http1 = undefined;
    this.#http2?.close();
  }

  #onUnreachable(): void {
    if (!this.reachable) return;
    this.#failures = 1;
    this.probe();
    this.#owner?.onReachability();
  }

  #sendProbe(): void {
    if (this.#closed) return;
    const { host, port } = this.address;
    const socket = this.dialer.dial(
      { host, port },
      {
        protocol: "http/1.1",
        onConnect: () => {
          socket.destroy();
          this.#probing = false;
          this.#failures = 0;
          this.#owner?.onReachability();
        },
        onFailure: () => {
          this.#probing = false;
          this.#failures++;
          if (this.#owner?.hasHeld) this.probe();
        },
      },
    );
  }
}
