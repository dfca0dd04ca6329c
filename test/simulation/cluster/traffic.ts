/** Requests: through the gateway and a shard's interceptor, which counts and holds them, or straight to a Service. */
import type { Route } from "../../../services/interceptor/control/route.ts";
import { Listeners } from "../../../shared/runtime/listeners.ts";
import type { Pod } from "../pods.ts";
import type { World } from "../world.ts";
import type { Workload } from "./workloads.ts";

export interface Request {
  /** How long the app takes to answer. */
  readonly lastsMs: number;
  /** How long it is held for a pod. With 0 it gets a placeholder at once. */
  readonly waitsMs: number;
}

/** A request that an interceptor has counted for a route object. */
export interface Visit {
  readonly workload: Workload;
  readonly key: string;
  readonly interceptor: Pod;
  readonly arrivedAt: number;
  /** Infinity while it is open. -Infinity if its route object has left the interceptor first, so that it counts for no app. */
  endedAt: number;
  reachedApp: boolean;
}

export class Traffic {
  readonly visits: Visit[] = [];
  /** When the last request that is planned or open will have ended, at the latest. */
  #busyUntil = 0;
  readonly #world: World;
  /** This includes the requests whose route object has left. */
  readonly #open = new Set<Visit>();
  readonly #hosts = new Map<Visit, string>();
  readonly #held = new Set<() => void>();
  readonly #arrived = new Listeners<[Visit]>();
  readonly #refused = new Listeners<[Workload]>();

  readonly onVisit = this.#arrived.add;
  /** Calls the listener when a request that passed no interceptor has found no pod. */
  readonly onDirectFailure = this.#refused.add;

  constructor(world: World) {
    this.#world = world;
    world.workloads.onEndpoints(() => this.#held.forEach((retry) => retry()));
  }

  get isOver(): boolean {
    return this.#world.scheduler.now > this.#busyUntil && this.#open.size === 0;
  }

  /** Calls `send` now, and then at random for a while. */
  repeat(forMs: number, send: () => void): void {
    const { scheduler, random } = this.#world;
    this.#busyUntil = Math.max(this.#busyUntil, scheduler.now + forMs);
    for (let ms = 0; ms <= forMs; ms += random.between(200, 3000)) scheduler.after(ms, send);
  }

  /** `arrived` is not called for a request that no interceptor takes. */
  send(host: string, request: Request, arrived?: (visit: Visit) => void): void {
    const { gateway, random, scheduler } = this.#world;
    const pod = random.pick(this.#world.interceptors(gateway.pickShard(host) ?? ""));
    if (!pod) return;
    const note = (visit: Visit): void => (this.#hosts.set(visit, host), arrived?.(visit));
    scheduler.after(0, () => this.intercept(pod, pod.pick(host), request, note), pod);
  }

  /** Whether the interceptor has taken a request for the host after `time`. */
  wasVisitedSince(time: number, pod: Pod, host: string): boolean {
    return this.visits.some(
      (visit) => visit.arrivedAt > time && visit.interceptor === pod && this.#hosts.get(visit) === host,
    );
  }

  sendDirect(namespace: string, service: string): void {
    const { workloads } = this.#world;
    if (!workloads.answers(namespace, service))
      this.#refused.emit(workloads.of({ namespace, name: service }));
  }

  /** Call this in a task of the interceptor. */
  intercept(pod: Pod, route: Route | undefined, request: Request, arrived?: (visit: Visit) => void): void {
    const { scheduler, workloads } = this.#world;
    if (!route) return;
    const { key, namespace, target } = route.object;
    const workload = workloads.of({ namespace, name: target.service });
    const times = { arrivedAt: scheduler.now, endedAt: Infinity };
    const visit: Visit = { workload, key, interceptor: pod, ...times, reachedApp: false };
    const end = (): void => {
      visit.endedAt = Math.min(visit.endedAt, scheduler.now);
      this.#open.delete(visit);
    };
    const open = { onRouteRemoved: () => void (visit.endedAt = -Infinity) };
    const finish = (): void => (route.load.finish(), route.open.delete(open), end());
    route.open.add(open);
    const forward = (): void => {
      visit.reachedApp = true;
      scheduler.after(request.lastsMs, finish, pod);
    };
    this.visits.push(visit);
    this.#open.add(visit);
    pod.onKilled(end);
    route.load.arrive();
    arrived?.(visit);
    this.#arrived.emit(visit);
    if (workloads.answers(namespace, target.service)) return forward();
    if (request.waitsMs === 0) return finish();

    const release = (next: () => void): void => {
      if (this.#held.delete(retry)) scheduler.after(0, () => (route.load.release(), next()), pod);
    };
    const retry = (): void => {
      if (route.removed) release(finish);
      else if (workloads.answers(namespace, target.service)) release(forward);
    };
    route.load.hold();
    this.#held.add(retry);
    scheduler.after(request.waitsMs, () => release(finish));
  }
}
