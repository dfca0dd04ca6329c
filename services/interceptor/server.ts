import { setTimeout as sleep } from "node:timers/promises";
import type { InterceptorSettings } from "../../shared/config/interceptor.ts";
import { monotonic } from "../../shared/runtime/clock.ts";
import { Backends } from "./control/backends.ts";
import type { Stores } from "./control/informers.ts";
import { Departures } from "./control/relay/departures.ts";
import { type RelayCluster, Relays } from "./control/relay/relays.ts";
import { Router } from "./control/router.ts";
import type { Certificates } from "./downstream/certificates.ts";
import { Listener } from "./downstream/listener.ts";
import { MemoryBudget } from "./memory/budget.ts";
import { proxyHandler } from "./proxy/handler.ts";
import { HoldLimits } from "./proxy/hold-limits.ts";
import { LocalReplyQueue } from "./proxy/local-reply-queue.ts";
import { Mirroring } from "./proxy/mirror/mirroring.ts";
import type { ProxyContext } from "./proxy/proxy-request.ts";
import type { LoadReporter } from "./stats/load-reporter.ts";
import { snapshotStats, type StatsSnapshot } from "./stats/route-stats.ts";
import type { Telemetry } from "./telemetry/telemetry.ts";
import { Dialer } from "./upstream/dialer.ts";

export interface ServerOptions {
  readonly settings: InterceptorSettings;
  readonly stores: Stores;
  /** Without it, requests for a match that has left the shard are not passed on. */
  readonly cluster?: RelayCluster | undefined;
  readonly loadReporter: LoadReporter;
  readonly telemetry: Telemetry;
  /** Without certificates, the TLS port stays closed. */
  readonly certificates: Certificates | undefined;
  readonly drainPeriod: number;
  /** The port on which peers accept copies for their mirrors. */
  readonly mirrorPort: number;
  /** The container's memory limit, in bytes. */
  readonly memoryLimit: number;
}

/** Wires up the request path, from the listeners to the dialer. It reads stores, and never calls the API server. */
export class ProxyServer {
  readonly memory: MemoryBudget;
  readonly dialer: Dialer;
  readonly router: Router;
  readonly departures: Departures;
  readonly mirroring: Mirroring;
  readonly telemetry: Telemetry;
  readonly listeners: { readonly http: Listener; readonly mirror: Listener; readonly tls?: Listener };
  readonly #relays: Relays | undefined;

  constructor(options: ServerOptions) {
    const { settings, stores, telemetry, certificates, cluster } = options;
    this.memory = new MemoryBudget(options.memoryLimit);
    this.telemetry = telemetry;
    this.dialer = new Dialer(settings, this.memory);
    this.departures = new Departures(settings.relayPeriod);
    this.#relays = cluster && new Relays(cluster, this.dialer, telemetry.unrouted);
    const relaying = this.#relays && { departures: this.departures, relays: this.#relays };
    this.router = new Router(
      new Backends(stores, this.dialer),
      options.loadReporter,
      options.drainPeriod,
      relaying,
    );
    const context: ProxyContext = {
      settings,
      telemetry,
      router: this.router,
      memory: this.memory,
      holdLimits: new HoldLimits(settings.holding),
      localReplies: new LocalReplyQueue(),
      configMaps: stores.configMaps,
    };
    this.mirroring = new Mirroring(context, this.router, this.dialer, options.mirrorPort);
    const handler = proxyHandler(context, this.router, this.mirroring);
    this.listeners = {
      http: new Listener(handler, context),
      mirror: new Listener((client) => this.mirroring.serve(client), context),
      ...(certificates && { tls: new Listener(handler, context, certificates) }),
    };
  }

  stats(): StatsSnapshot {
    return snapshotStats(this.router.routes.values(), this.telemetry.unrouted);
  }

  /**
   * Keeps serving until no request has come for `delay`, because a gateway can be slow to learn that the pod is
   * terminating. Meanwhile each HTTP/1.1 response closes its connection, so that few are still open for the drain.
   */
  async linger({ delay, maxDelay }: InterceptorSettings["shutdown"]): Promise<void> {
    const contexts = Object.values(this.listeners).map(({ context }) => context);
    for (const context of contexts) context.terminating = true;
    const began = monotonic();
    for (let left = delay; left > 0;) {
      await sleep(left);
      const quietSince = Math.max(began, ...contexts.map(({ lastRequestAt }) => lastRequestAt));
      left = Math.min(quietSince + delay, began + maxDelay) - monotonic();
    }
  }

  /** Stops accepting, lets open requests finish until `deadline`, then closes the connections to apps. */
  async drain(deadline: AbortSignal): Promise<void> {
    await Promise.all(Object.values(this.listeners).map((listener) => listener.drain(deadline)));
    for (const route of this.router.routes.values()) route.remove();
    this.#relays?.close();
    this.mirroring.close();
  }
}
