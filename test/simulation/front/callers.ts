/** Requests to front Services, as kube-proxy routes them from its lagging view of the EndpointSlices, and their rules. */
import { keyOf } from "../../../shared/api/meta.ts";
import { isFrontSlice, readyAddresses, serviceOfSlice } from "../../../shared/kube/backends.ts";
import { REPORT_LAG_MS, saysReady, SLEEPS_ONLY_IDLE } from "../app-rules.ts";
import { PERIODS } from "../shards.ts";
import type { Change } from "../stand-ins/api-server.ts";
import type { World } from "../world.ts";
import { FRONTED, type FrontedApp, keyOfApp } from "./apps.ts";

const FRONT_ANSWERS = "a front Service leads somewhere";
const RIGHT_APP = "a port leads to its own app";

const MAX_LAG_MS = PERIODS.propagation / 2;
/** A request that passes no interceptor is known to the scaler after a scrape, a poll and a reconcile. */
const DIRECT_LAG_MS = 3500;

export class Callers {
  readonly #world: World;
  readonly #slices = new Map<string, any>();
  /** When each app's requests were answered without an interceptor. */
  readonly #directAt = new Map(FRONTED.map((app) => [app, [] as number[]]));
  #lastArrivalAt = 0;

  constructor(world: World) {
    this.#world = world;
    world.api.onChange((change) => {
      const { kind } = change.now ?? change.before;
      if (kind === "EndpointSlice") this.#learn(change);
      if (kind === "EndpointSlice" && change.by && change.now) this.#checkListed(change.now);
      if (kind === "Deployment" && change.by && change.now.spec.replicas === 0) this.#checkIdle(change);
    });
  }

  call(app: FrontedApp): void {
    const { pods, prometheus, random, scheduler, traffic } = this.#world;
    const service = `${app.namespace}/${app.front}`;
    const { slice, address } = random.pick(this.#endpointsOf(app)) ?? {};
    prometheus.counters.set(service, (prometheus.counters.get(service) ?? 0) + 1);
    if (!slice) return this.#fail(app, "has no endpoint");
    if (!isFrontSlice(slice)) return void this.#directAt.get(app)!.push(scheduler.now);

    const { port } = slice.ports[0];
    const pod = pods.find((each) => each.address === address && !each.dead);
    if (!pod) return this.#fail(app, `lists ${address}, which has gone`);
    const router = pod.listening.get(port);
    if (!router)
      return this.#world.violate(RIGHT_APP, `${service} lists ${pod.name}, which does not listen on ${port}`);
    if (router.front.parent !== keyOfApp(app))
      return this.#world.violate(RIGHT_APP, `${service} leads to ${router.front.parent} at ${pod.name}`);
    const request = { lastsMs: random.between(1, 800), waitsMs: 20_000 };
    scheduler.after(0, () => traffic.intercept(pod, router.route, request), pod);
  }

  #learn({ now, before }: Change): void {
    const { random, scheduler } = this.#world;
    const key = keyOf(now ?? before);
    this.#lastArrivalAt = Math.max(this.#lastArrivalAt + 1e-3, scheduler.now + random.between(0, MAX_LAG_MS));
    scheduler.after(this.#lastArrivalAt - scheduler.now, () => {
      if (now) this.#slices.set(key, now);
      else this.#slices.delete(key);
      for (const app of FRONTED) if (this.#endpointsOf(app).length === 0) this.#fail(app, "has no endpoint");
    });
  }

  #endpointsOf({ namespace, front }: FrontedApp): { slice: any; address: string }[] {
    return [...this.#slices.values()]
      .filter((slice) => serviceOfSlice(slice) === `${namespace}/${front}`)
      .flatMap((slice) => readyAddresses(slice).map((address) => ({ slice, address })));
  }

  #checkListed(slice: any): void {
    const { port } = slice.ports[0];
    const deaf = this.#world.pods.find(
      ({ address, dead, listening }) =>
        !dead && readyAddresses(slice).includes(address) && !listening.has(port),
    );
    if (deaf) this.#world.violate(RIGHT_APP, `${keyOf(slice)} lists ${deaf.name}, which does not listen yet`);
  }

  #fail(app: FrontedApp, what: string): void {
    const { history, scheduler } = this.#world;
    if (
      history.isCalmSince(scheduler.now) &&
      history.throughout(scheduler.now - MAX_LAG_MS, keyOfApp(app), saysReady)
    )
      this.#world.violate(FRONT_ANSWERS, `Service ${app.namespace}/${app.front} ${what}`);
  }

  #checkIdle({ now: deployment, by }: Change): void {
    const { history, scheduler, traffic } = this.#world;
    const app = FRONTED.find(({ name }) => name === deployment.metadata.name)!;
    const since = scheduler.now - PERIODS.idle + REPORT_LAG_MS;
    const isUsed =
      this.#directAt.get(app)!.some((at) => at > since && at < scheduler.now - DIRECT_LAG_MS) ||
      traffic.visits.some(
        ({ key, arrivedAt, endedAt }) =>
          key === keyOfApp(app) && endedAt > since && arrivedAt < scheduler.now - REPORT_LAG_MS,
      );
    if (isUsed && history.isCalmSince(scheduler.now))
      this.#world.violate(SLEEPS_ONLY_IDLE, `${by!.pod} put ${app.name} to sleep while it was in use`);
  }
}
