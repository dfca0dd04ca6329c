import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { InterceptorSettings } from "../../shared/config/interceptor.ts";
import { monotonic } from "../../shared/runtime/clock.ts";
import { Backends } from "./control/backends.ts";
import type { Stores } from "./control/stores.ts";
import { Departures } from "./control/relay/departures.ts";
import { type RelayCluster, Relays } from "./control/relay/relays.ts";
import { type RouteFinder, Router } from "./control/router.ts";
import type { Certificates } from "./downstream/certificates.ts";
import { Listener } from "./downstream/listener.ts";
import { MemoryBudget } from "./memory/budget.ts";
import { socketLimit } from "./memory/open-files.ts";
import { FairQueue } from "./proxy/fair-queue.ts";
import { proxyHandler } from "./proxy/handler.ts";
import { HoldLimits } from "./proxy/hold-limits.ts";
import { LocalReplyQueue } from "./proxy/local-reply-queue.ts";
import { Mirroring } from "./proxy/mirror/mirroring.ts";
import { OpenLimit } from "./proxy/open-limit.ts";
import type { ProxyContext } from "./proxy/proxy-request.ts";
import type { Slots } from "./slots/slots.ts";
import type { LoadReporter } from "./stats/load-reporter.ts";
import { snapshotStats, type StatsSnapshot } from "./stats/route-stats.ts";
import type { Telemetry } from "./telemetry/telemetry.ts";
import { Dialer } from "./upstream/dialer.ts";

const UNLISTED_POLL_MS = 100;

export interface ServerOptions {
  readonly settings: InterceptorSettings;
  readonly stores: Stores;
  /** Without it, requests for a match that has left the shard are not passed on. */
  readonly cluster?: RelayCluster | undefined;
  readonly slots: Slots;
  /** The number of the shard's ready interceptors. */
  readonly interceptors: () => number;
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
  readonly backends: Backends;
  readonly router: Router;
  readonly departures: Departures;
  readonly mirroring: Mirroring;
  readonly slots: Slots;
  readonly telemetry: Telemetry;
  readonly listeners: { readonly http: Listener; readonly mirror: Listener; readonly tls?: Listener };
  readonly #relays: Relays | undefined;
  readonly #context: ProxyContext;
  /** The listeners of front ports. */
  readonly #added = new Set<Listener>();

  constructor(options: ServerOptions) {
    const { settings, stores, telemetry, certificates, cluster } = options;
    this.memory = new MemoryBudget(options.memoryLimit, socketLimit());
    this.telemetry = telemetry;
    this.slots = options.slots;
    this.dialer = new Dialer(settings, this.memory);
    this.departures = new Departures(settings.relayPeriod);
    this.#relays = cluster && new Relays(cluster, this.dialer, telemetry.unrouted);
    const relaying = this.#relays && { departures: this.departures, relays: this.#relays };
    this.backends = new Backends(stores, this.dialer);
    this.router = new Router(this.backends, options.loadReporter, options.drainPeriod, relaying);
    const { maxOpenPerNamespace } = settings.clients;
    const context: ProxyContext = {
      settings,
      telemetry,
      router: this.router,
      slots: this.slots,
      bursts: { periodMs: settings.holding.releasePeriod, interceptors: options.interceptors },
      memory: this.memory,
      holdLimits: new HoldLimits(settings.holding),
      openLimit: maxOpenPerNamespace > 0 ? new OpenLimit(maxOpenPerNamespace) : undefined,
      fairQueue: new FairQueue(),
      localReplies: new LocalReplyQueue(),
      configMaps: stores.configMaps,
    };
    this.#context = context;
    this.mirroring = new Mirroring(context, this.router, this.dialer, options.mirrorPort);
    const handler = proxyHandler(context, this.router, this.mirroring);
    const behindGateway = { ...context, trustedHops: settings.clients.trustedHops };
    this.listeners = {
      http: new Listener(handler, behindGateway),
      mirror: new Listener((client) => this.mirroring.serve(client), behindGateway),
      ...(certificates && { tls: new Listener(handler, behindGateway, certificates) }),
    };
  }

  /** The open client connections, by port. All front ports count as one. */
  connections(): Record<string, number> {
    const counts = Object.entries(this.listeners).map(
      ([name, { connections }]) => [name, connections] as const,
    );
    const front = this.#added.values().reduce((sum, { connections }) => sum + connections, 0);
    return { ...Object.fromEntries(counts), ...(this.#added.size > 0 && { front }) };
  }

  get #allListeners(): Listener[] {
    return [...Object.values(this.listeners), ...this.#added];
  }

  /** Makes a listener whose requests go where `router` says. It shuts down with the others. */
  addListener(router: RouteFinder): Listener {
    const context = { ...this.#context, router };
    const trustedHops = context.settings.clients.frontTrustedHops;
    const listener = new Listener(proxyHandler(context, router, this.mirroring), { ...context, trustedHops });
    this.#added.add(listener);
    return listener;
  }

  /** Stops accepting at once, and resolves when the listener's last connection has ended. */
  async removeListener(listener: Listener): Promise<void> {
    await listener.drain(new AbortController().signal);
    this.#added.delete(listener);
  }

  stats(): StatsSnapshot {
    return snapshotStats(this.router.routes.values(), this.telemetry.unrouted);
  }

  /**
   * Keeps serving until no request has come for `delay`, because a gateway can be slow to learn that the pod is
   * terminating. Meanwhile each HTTP/1.1 response closes its connection, so that few are still open for the drain.
   * The delay begins only once `isListed` says that no front slice has the pod.
   */
  async linger(
    { delay, maxDelay }: InterceptorSettings["shutdown"],
    isListed = (): boolean => false,
  ): Promise<void> {
    const contexts = this.#allListeners.map(({ context }) => context);
    for (const context of contexts) context.terminating = true;
    const began = monotonic();
    while (isListed() && monotonic() - began < maxDelay) await sleep(UNLISTED_POLL_MS);
    for (let left = delay; left > 0;) {
      await sleep(left);
      const quietSince = Math.max(began, ...contexts.map(({ lastRequestAt }) => lastRequestAt));
      left = Math.min(quietSince + delay, began + maxDelay) - monotonic();
    }
  }

  /** Stops accepting, lets open requests finish until `deadline`, then closes the connections to apps. */
  async drain(deadline: AbortSignal): Promise<void> {
    setMaxListeners(0, deadline);
    await Promise.all(this.#allListeners.map((listener) => listener.drain(deadline)));
    for (const route of this.router.routes.values()) route.remove();
    this.#relays?.close();
    this.mirroring.close();
    await this.slots.close(deadline);
  }
}
