import type { Match } from "../../../shared/api/match.ts";
import { type Key, makeKey } from "../../../shared/api/meta.ts";
import type { RouteObject } from "../../../shared/api/route-object.ts";
import type { Location } from "../../../shared/model/location.ts";
import { MatchTable } from "../../../shared/model/match-table.ts";
import type { LoadReporter } from "../stats/load-reporter.ts";
import { RouteStats } from "../stats/route-stats.ts";
import type { Backends } from "./backends.ts";
import { Route } from "./route.ts";
import { Split, type SplitPlan } from "./split.ts";

/** A removed split's match is kept for at most this many drain periods. Later traffic is not from a slow gateway. */
const MAX_LINGER_PERIODS = 10;

interface SplitMatch {
  readonly split: Split;
  linger?: NodeJS.Timeout;
}

/** Finds the route or split for a request, among those that this interceptor serves. */
export class Router {
  readonly #backends: Backends;
  readonly #loadReporter: LoadReporter;
  readonly #drainPeriod: number;
  readonly #table = new MatchTable<Key | Split>();
  readonly #routes = new Map<Key, Route>();
  readonly #splitMatches = new Map<Match["id"], SplitMatch>();

  constructor(backends: Backends, loadReporter: LoadReporter, drainPeriod: number) {
    this.#backends = backends;
    this.#loadReporter = loadReporter;
    this.#drainPeriod = drainPeriod;
  }

  get routes(): ReadonlyMap<Key, Route> {
    return this.#routes;
  }

  find(location: Location): Route | Split | undefined {
    const found = this.#table.find(location);
    return typeof found === "string" ? this.#routes.get(found) : found;
  }

  setRoute(object: RouteObject): void {
    const known = this.#routes.get(object.key);
    if (known !== undefined) return known.update(object);
    const stats = this.#sameNamed(object)?.stats ?? new RouteStats(object.namespace, object.name);
    this.#routes.set(
      object.key,
      new Route(object, this.#backends, this.#loadReporter.route(object.key), stats),
    );
  }

  removeRoute(key: Key): void {
    const route = this.#routes.get(key);
    this.#routes.delete(key);
    route?.remove();
    this.#loadReporter.remove(key);
  }

  /** Gives a match to a split, or to the route object with this key. */
  assign(match: Match, to: Key | SplitPlan, createdAt: number): void {
    const existing = this.#splitMatches.get(match.id);
    clearInterval(existing?.linger);
    const target = typeof to === "string" ? to : new Split(to, this.#routes, existing?.split);
    if (target instanceof Split) this.#splitMatches.set(match.id, { split: target });
    else this.#splitMatches.delete(match.id);
    this.#table.set(match, target, createdAt);
  }

  /**
   * Removes a match. A split's match stays until it has been idle for a drain period, because the gateway goes on
   * sending by the old weights for a while.
   */
  unassign(match: Match): void {
    const existing = this.#splitMatches.get(match.id);
    if (existing === undefined) return this.#table.delete(match);
    existing.split.stopMirroring();
    let periods = 0;
    let seen = existing.split.picks;
    existing.linger ??= setInterval(() => {
      const inUse = existing.split.picks > seen;
      seen = existing.split.picks;
      if (inUse && ++periods < MAX_LINGER_PERIODS) return;
      clearInterval(existing.linger);
      this.#splitMatches.delete(match.id);
      this.#table.delete(match);
    }, this.#drainPeriod).unref();
  }

  /** Finds the route of the other kind with this name. The two share their stats, as metrics have no label for kind. */
  #sameNamed({ kind, namespace, name }: RouteObject): Route | undefined {
    const other = kind === "InterceptorRoute" ? "HTTPScaledObject" : "InterceptorRoute";
    return this.#routes.get(makeKey(other, namespace, name));
  }
}
