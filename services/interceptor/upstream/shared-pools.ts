import type { InterceptorSettings } from "../../../shared/config/interceptor.ts";
import { type Address, addressKey } from "../http/message.ts";
import { Http1Pool } from "./http1-pool.ts";

export interface PoolLease {
  readonly pool: Http1Pool;
  /** Call this once. The last release closes the pool. */
  release(): void;
}

/**
 * Lets the routes that lead to one pod share their connections to it, so that an app with many hosts needs few.
 * Namespaces share none, because whoever can write an EndpointSlice can name any address.
 */
export class SharedPools {
  readonly #settings: InterceptorSettings["upstream"];
  readonly #pools = new Map<string, PoolLease & { holders: number }>();

  constructor(settings: InterceptorSettings["upstream"]) {
    this.#settings = settings;
  }

  acquire(namespace: string, address: Address): PoolLease {
    const key = `${namespace} ${addressKey(address)}`;
    const shared = this.#pools.get(key) ?? this.#create(key);
    shared.holders++;
    return shared;
  }

  #create(key: string): PoolLease & { holders: number } {
    const shared = {
      pool: new Http1Pool(this.#settings),
      holders: 0,
      release: (): void => {
        if (--shared.holders > 0) return;
        this.#pools.delete(key);
        shared.pool.close();
      },
    };
    this.#pools.set(key, shared);
    return shared;
  }
}
