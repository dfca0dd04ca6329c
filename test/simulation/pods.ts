/** The product's processes: the controller and the scaler whole, and the interceptor's routing table and load reports. */
import { pino } from "pino";
import { run as runController } from "../../services/controller/run.ts";
import { adminRoutes } from "../../services/interceptor/admin.ts";
import type { FrontRouter } from "../../services/interceptor/control/front/front-router.ts";
import { FrontPorts } from "../../services/interceptor/front-ports.ts";
import { syncRoutes } from "../../services/interceptor/control/sync-routes.ts";
import { Router } from "../../services/interceptor/control/router.ts";
import type { Route } from "../../services/interceptor/control/route.ts";
import { LoadReporter } from "../../services/interceptor/stats/load-reporter.ts";
import { run as runScaler } from "../../services/scaler/run.ts";
import type { Component } from "../../shared/api/names.ts";
import type { Config } from "../../shared/config/schema.ts";
import type { AdminRoutes } from "../../shared/runtime/admin-server.ts";
import { Listeners } from "../../shared/runtime/listeners.ts";
import { Metrics } from "../../shared/runtime/metrics.ts";
import { Readiness } from "../../shared/runtime/readiness.ts";
import { startInformers } from "../../shared/service/informers.ts";
import { Process } from "./machine/scheduler.ts";
import { PERIODS } from "./shards.ts";
import type { World } from "./world.ts";

const HOUR_MS = 3_600_000;
const GRACE_MS = 6000;
const DRAIN_POLL_MS = 250;
/** The model of traffic finds pods by itself. */
const NO_BACKENDS: any = {
  open: (target: object) => ({ target, raiseFence() {}, liftFence() {} }),
  close() {},
};
const silent = pino({ enabled: false });

export class Pod extends Process {
  readonly shard: string;
  /** All three in a compact shard. */
  readonly components: readonly Component[];
  readonly address: string;
  /** These three are an interceptor's, once it is ready. */
  router: Router | undefined;
  admin: AdminRoutes | undefined;
  readyAt = Infinity;
  /** With front Services: the ports, and the router of each that is open. */
  frontPorts: FrontPorts | undefined;
  readonly listening = new Map<number, FrontRouter>();
  /** No load report leaves it before this time. */
  cutOffUntil = 0;
  /** When it was stopped and resumed. `to` is Infinity during a pause. */
  readonly pauses: { from: number; to: number }[] = [];
  /** Its Deployment replaces it at once, also if it is paused and has not heard. */
  terminating = false;
  readonly #stopping = new AbortController();
  readonly #drained = new AbortController();
  readonly #world: World;
  readonly #killed = new Listeners<[]>();

  readonly onKilled = this.#killed.add;

  constructor(world: World, config: Config, components: readonly Component[], serial: number) {
    const { scheduler, network } = world;
    const shard = config.shard.name;
    super(
      `${shard}-${components.length > 1 ? "compact" : components[0]}-${serial}`,
      scheduler.random.pick([-HOUR_MS, 0, HOUR_MS]),
    );
    this.shard = shard;
    this.components = components;
    this.address = `10.0.0.${serial}`;
    this.#world = world;

    const report = ({ err }: any, message: string): void => {
      const expected = /Connection is closed/.test(err?.message);
      if (!expected) world.violate("no crash", `${this.name}: ${message}: ${err?.stack ?? err}`);
    };
    const note = (...parts: unknown[]): void => world.trace?.(`${this.name} logs ${JSON.stringify(parts)}`);
    const log: any = Object.create(silent);
    Object.assign(log, { child: () => log, error: report, warn: note, info: note });
    const context: any = {
      config,
      components,
      readiness: new Readiness(components),
      shard,
      namespace: `shard-${shard}`,
      pod: this.name,
      kube: network.client(shard, this),
      log,
      metrics: new Metrics(shard),
      signal: this.#stopping.signal,
    };
    const services = {
      controller: runController,
      scaler: runScaler,
      interceptor: () => this.#intercept(context),
    };
    const main = () => {
      context.informers = startInformers({ ...context, signal: this.#drained.signal });
      return Promise.all(components.map((component) => services[component](context)));
    };
    scheduler.after(0, () => void main().catch((err) => report({ err }, "crashed")), this);
  }

  runs(component: Component): boolean {
    return this.components.includes(component);
  }

  kill(): void {
    this.dead = true;
    this.#killed.emit();
  }

  /** SIGTERM. An interceptor gets no new request, and ends after its last. */
  terminate(): void {
    const world = this.#world;
    const { scheduler } = world;
    if (this.terminating) return;
    this.terminating = true;
    scheduler.after(0, () => this.#stopping.abort(), this);
    scheduler.after(GRACE_MS, () => this.dead || world.kill([this]));
    if (!this.runs("interceptor")) return;

    world.publishEndpoints(this.shard);
    let lingerUntil = 0;
    const drain = (): void => {
      const isBusy = world.traffic.visits.some(
        (visit) => visit.interceptor === this && visit.endedAt === Infinity,
      );
      if (this.frontPorts?.isListed([this.address])) lingerUntil = scheduler.now + PERIODS.propagation;
      if (isBusy || scheduler.now < lingerUntil) return void scheduler.after(DRAIN_POLL_MS, drain, this);
      this.#drained.abort();
      scheduler.after(DRAIN_POLL_MS, () => world.kill([this]));
    };
    scheduler.after(DRAIN_POLL_MS, drain, this);
  }

  async #intercept(context: any): Promise<void> {
    const watch = context.informers.shard;
    await context.informers.waitForCacheSync();
    const reporter = new LoadReporter(this.#drained.signal);
    const router = new Router(NO_BACKENDS, reporter, context.config.handover.drainPeriod);
    syncRoutes(router, watch);
    for (const source of [watch.view, watch.splits.store, watch.peers])
      source.onChange(() => (this.#world.changed = true));

    if (context.config.frontServices.enabled) await this.#openFrontPorts(context, router);
    this.router = router;
    this.admin = adminRoutes(router, watch.splits, reporter);
    this.readyAt = this.#world.scheduler.now;
    this.#world.scheduler.after(0, () => this.#world.publishEndpoints(this.shard));
  }

  async #openFrontPorts({ config, informers: { shard, slices }, log }: any, router: Router): Promise<void> {
    const addListener = (front: FrontRouter) => ({
      front,
      listen: async (port: number) => void this.listening.set(port, front),
      refuseIf() {},
      shedConnections() {},
    });
    const removeListener = async ({ front }: any) => {
      if (this.listening.get(front.front.port) === front) this.listening.delete(front.front.port);
    };
    const server: any = { router, telemetry: {}, addListener, removeListener };
    const quarantineMs = config.frontServices.portQuarantine;
    this.frontPorts = new FrontPorts({ server, shard, slices, quarantineMs, log });
    await this.frontPorts.start();
  }

  /** What an interceptor tells the controller about a route object. */
  report(key: string): unknown {
    let report: unknown = "unknown";
    const end = (status: number) => (body: string) => status === 200 && (report = JSON.parse(body));
    const [request, response]: any[] = [
      { url: `/routes/${key}` },
      { writeHead: (status: number) => ({ end: end(status) }) },
    ];
    void this.#inside(() => this.admin!["/routes/"]!(request, response));
    return report;
  }

  /** Gives the route that gets a request for a host, or undefined for a 404. */
  pick(host: string): Route | undefined {
    const found = this.#find(host);
    return found?.pickBackend ? found.pickBackend(Math.random) : found;
  }

  /** Whether a request for the host would find a route. Unlike a request, this does not prolong a removed split's stay. */
  serves(host: string): boolean {
    const found = this.#find(host);
    if (!found?.pickBackend) return found !== undefined;
    const { picks } = found;
    const backend = found.pickBackend(() => 0.5);
    found.picks = picks;
    return backend !== undefined;
  }

  #find(host: string): any {
    return this.router?.find({ host, path: "/", fields: [] as never });
  }

  /** Runs a synchronous function on this process's clock. */
  #inside<T>(action: () => T): T {
    const { scheduler } = this.#world;
    const before = scheduler.current;
    scheduler.current = this;
    try {
      return action();
    } finally {
      scheduler.current = before;
    }
  }
}
