import type { InterceptorSettings } from "../../../shared/config/interceptor.ts";
import type { Handler } from "../http/message.ts";
import type { MemoryBudget } from "../memory/budget.ts";
import type { Telemetry } from "../telemetry/telemetry.ts";

export interface ListenerContext {
  readonly settings: InterceptorSettings;
  readonly memory: MemoryBudget;
  readonly telemetry: Telemetry;
  /** How many entries at the end of X-Forwarded-For are believed on this port. */
  readonly trustedHops: number;
}

/** What a listener shares with its connections. */
export interface ConnectionContext extends ListenerContext {
  readonly handler: Handler;
  /** True once the pod is terminating, so that clients should take their next request elsewhere. */
  terminating: boolean;
  /** When the last request arrived. Connections update it only while `terminating`. */
  lastRequestAt: number;
}

/** Connections have no timers, which would cost time in each request. The listener sweeps them all for timeouts. */
export interface Connection {
  sweep(now: number, idleTimeout: number): void;
  /** Called when the client should take its further requests elsewhere. It may be called again. */
  drain?(): void;
}

/** Measures how long a condition has lasted, from the first sweep that saw it. */
export class Stopwatch {
  #since: number | undefined;

  elapsed(now: number): number {
    return now - (this.#since ??= now);
  }

  reset(): void {
    this.#since = undefined;
  }
}
