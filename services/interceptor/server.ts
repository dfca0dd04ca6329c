import { setTimeout as sleep } from "node:timers/promises";
import type { InterceptorSettings } from "../../shared/config/interceptor.ts";
import { monotonic } from "../../shared/runtime/clock.ts";
import type { Directory } from "./directory.ts";
import type { Certificates } from "./downstream/certificates.ts";
import { Listener } from "./downstream/listener.ts";
import type { LoadReporter } from "./stats/load-reporter.ts";
import { MemoryBudget } from "./memory/budget.ts";
import { Mirroring } from "./proxy/mirror/mirroring.ts";
import { LocalReplyQueue } from "./proxy/local-reply-queue.ts";
import type { ProxyContext } from "./proxy/proxy-request.ts";
import { HoldLimits } from "./proxy/hold-limits.ts";
import { ProxyHandler } from "./proxy/handler.ts";
import { Router } from "./control/router.ts";
import type { Telemetry } from "./telemetry/telemetry.ts";
import { Backends } from "./control/backends.ts";
import { Dialer } from "./upstream/dialer.ts";

export interface ServerOptions {
  readonly settings: InterceptorSettings;
  readonly directory: Directory;
  readonly meter: LoadReporter;
  readonly telemetry: Telemetry;
  /** Undefined leaves the TLS port closed. */
  readonly certificates: Certificates | undefined;
  readonly drainPeriod: number;
  /** Where other shards take copies. */
  readonly mirrorPort: number;
  /** The container's, in bytes. */
  readonly memoryLimit: number;
}

/** The whole request path, which knows nothing of the API server: listener, proxy, router, backend. */
export class ProxyServer {
  readonly memory: MemoryBudget;
  readonly dialer: Dialer;
  readonly router: Router;
  readonly mirroring: Mirroring;
  readonly telemetry: Telemetry;
  readonly listeners: { readonly http: Listener; readonly mirror: Listener; readonly tls?: Listener };

  constructor({
    settings,
    directory,
    meter,
    telemetry,
    certificates,
    drainPeriod,
    mirrorPort,
    memoryLimit,
  }: ServerOptions) {
    const memory = new MemoryBudget(memoryLimit);
    const context: ProxyContext = {
      settings,
      telemetry,
      memory,
      limits: new HoldLimits(settings.holding),
      answers: new LocalReplyQueue(),
      findConfigMap: (namespace, name) => directory.findConfigMap(namespace, name),
    };
    this.memory = memory;
    this.telemetry = telemetry;
    this.dialer = new Dialer(settings, memory);
    const backends = new Backends(directory, this.dialer);
    directory.onServiceChange((service) => backends.refresh(service));
    this.router = new Router(backends, meter, drainPeriod);
    this.mirroring = new Mirroring(context, this.router, this.dialer, mirrorPort);
    const proxy = new ProxyHandler(context, this.router, this.mirroring);
    this.listeners = {
      http: new Listener(proxy, settings.clients, memory),
      mirror: new Listener(this.mirroring, settings.clients, memory),
      ...(certificates && { tls: new Listener(proxy, settings.clients, memory, certificates) }),
    };
  }

  /**
   * Serves on until no request has come for `delay`, since a gateway learns of a pod's end late, and a busy one later
   * still. Meanwhile each HTTP/1.1 answer closes its connection, so that few are left to close under a client.
   */
  async linger({ delay, maxDelay }: InterceptorSettings["shutdown"]): Promise<void> {
    const listeners = Object.values(this.listeners);
    for (const listener of listeners) listener.leaving = true;
    const began = monotonic();
    for (let left = delay; left > 0;) {
      await sleep(left);
      const quietSince = Math.max(began, ...listeners.map((listener) => listener.lastLateRequest));
      left = Math.min(quietSince + delay, began + maxDelay) - monotonic();
    }
  }

  /** Stops accepting, lets open requests finish until `deadline`, then closes the connections to apps. */
  async drain(deadline: AbortSignal): Promise<void> {
    await Promise.all(Object.values(this.listeners).map((listener) => listener.drain(deadline)));
    for (const route of this.router.routes.values()) route.remove();
    this.mirroring.close();
  }
}
