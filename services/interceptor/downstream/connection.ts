import type { InterceptorSettings } from "../../../shared/config/interceptor.ts";
import type { Downstream } from "../http/message.ts";
import type { MemoryBudget } from "../memory/budget.ts";

/** What a listener gives each of its connections. */
export interface ConnectionContext {
  readonly limits: InterceptorSettings["clients"];
  readonly memory: MemoryBudget;
  /** True once clients should take their next request elsewhere. */
  readonly leaving: boolean;
  serve(client: Downstream): void;
  /** A request was refused before it could be routed. */
  onMalformed(status: number): void;
}

/** Connections keep no timers. The listener sweeps them all, which costs nothing per request. */
export interface Connection {
  sweep(now: number, idleTimeout: number): void;
  /** The listener has closed. */
  drain?(): void;
}

/** How long something has been so, as seen by successive sweeps. */
export class Stopwatch {
  #since: number | undefined;

  elapsed(now: number): number {
    return now - (this.#since ??= now);
  }

  reset(): void {
    this.#since = undefined;
  }
}
