/** The product's processes: the controller whole, and the interceptor up to its routing table. */
import { pino } from "pino";
import { run as runController } from "../../services/controller/run.ts";
import { adminRoutes } from "../../services/interceptor/admin.ts";
import { syncRoutes } from "../../services/interceptor/control/sync-routes.ts";
import { Router } from "../../services/interceptor/control/router.ts";
import { RouteLoad } from "../../services/interceptor/stats/route-load.ts";
import type { Config } from "../../shared/config/schema.ts";
import { Metrics } from "../../shared/runtime/metrics.ts";
import { watchShard } from "../../shared/ownership/shard-informers.ts";
import { Process } from "./machine/scheduler.ts";
import type { World } from "./world.ts";

const HOUR_MS = 3_600_000;
const silent = pino({ enabled: false });

export class Pod extends Process {
  readonly shard: string;
  readonly component: "controller" | "interceptor";
  readonly address: string;
  /** These two are an interceptor's, once it is ready. */
  router: Router | undefined;
  report: ((key: string) => unknown) | undefined;
  /** Its Deployment replaces it at once, also if it is paused and has not heard. */
  terminating = false;
  readonly #stopping = new AbortController();
  readonly #world: World;

  constructor(world: World, config: Config, component: Pod["component"], serial: number) {
    const { scheduler, network } = world;
    const shard = config.shard.name;
    super(`${shard}-${component}-${serial}`, scheduler.random.pick([-HOUR_MS, 0, HOUR_MS]));
    this.shard = shard;
    this.component = component;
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
      component,
      shard,
      namespace: `shard-${shard}`,
      pod: this.name,
      kube: network.client(shard, this.name),
      log,
      metrics: new Metrics(shard),
      signal: this.#stopping.signal,
    };
    const main = () => (component === "controller" ? runController(context) : this.#intercept(context));
    scheduler.after(0, () => void main().catch((err) => report({ err }, "crashed")), this);
  }

  /** SIGTERM. */
  terminate(): void {
    const { scheduler } = this.#world;
    this.terminating = true;
    scheduler.after(0, () => this.#stopping.abort(), this);
    scheduler.after(6000, () => (this.dead = true));
  }

  async #intercept(context: any): Promise<void> {
    const watch = watchShard(context);
    await watch.waitForCacheSync();
    const meter: any = {
      route: (key: string) => new RouteLoad(key, { now: () => performance.now() } as any),
      remove: () => {},
    };
    const router = new Router(undefined as never, meter, context.config.handover.drainPeriod);
    syncRoutes(router, watch);
    for (const source of [watch.view, watch.splits.store, watch.peers])
      source.onChange(() => (this.#world.changed = true));

    const answer: any = adminRoutes(router, watch.splits, meter)["/routes/"];
    this.router = router;
    this.report = (key) =>
      this.#inside(() => {
        let report: unknown = "unknown";
        const end = (status: number) => (body: string) => status === 200 && (report = JSON.parse(body));
        answer({ url: `/routes/${key}` }, { writeHead: (status: number) => ({ end: end(status) }) });
        return report;
      });
    this.#world.scheduler.after(0, () => this.#world.publishEndpoints(this.shard));
  }

  /** Gives where a request for a host would end: the key of a route object, or undefined for a 404. */
  serve(host: string): string | undefined {
    const found: any = this.router?.find({ host, path: "/", fields: [] as never });
    const route = found?.pickBackend ? found.pickBackend(() => 0.5) : found;
    return route?.object.key;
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
