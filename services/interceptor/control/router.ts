import type { Match } from "../../../shared/api/match.ts";
import { type Key, makeKey } from "../../../shared/api/meta.ts";
import type { RouteObject } from "../../../shared/api/route-object.ts";
import type { LoadReporter } from "../stats/load-reporter.ts";
import { RouteStats } from "../stats/route-stats.ts";
import type { Backends } from "./backends.ts";
import type { Location } from "../../../shared/model/location.ts";
import { Route } from "./route.ts";
import { Split, type SplitPlan } from "./split.ts";
import { MatchTable } from "../../../shared/model/match-table.ts";

/** A gateway that lags this many drain periods is not lagging: something else sends that traffic. */
const MAX_LINGER_PERIODS = 10;

interface SplitMatch {
  readonly split: Split;
  linger?: NodeJS.Timeout;
}

/** The route objects and splits that this interceptor serves, and which match leads to which. */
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
    const splitMatch = this.#splitMatches.get(match.id);
    clearInterval(splitMatch?.linger);
    const target = typeof to === "string" ? to : new Split(to, this.#routes, splitMatch?.split);
    if (target instanceof Split) this.#splitMatches.set(match.id, { split: target });
    else this.#splitMatches.delete(match.id);
    this.#table.set(match, target, createdAt);
  }

  /** A split's match keeps its backends until it has been idle for a drain period: the gateway goes on weighing for a while. */
  unassign(match: Match): void {
    const splitMatch = this.#splitMatches.get(match.id);
    if (splitMatch === undefined) return this.#table.delete(match);
    splitMatch.split.stopMirroring();
    let periods = 0;
    let seen = splitMatch.split.picks;
    splitMatch.linger ??= setInterval(() => {
      const inUse = splitMatch.split.picks > seen;
      seen = splitMatch.split.picks;
      if (inUse && ++periods < MAX_LINGER_PERIODS) return;
      clearInterval(splitMatch.linger);
      this.#splitMatches.delete(match.id);
      this.#table.delete(match);
    }, this.#drainPeriod).unref();
  }

  /** The metrics have no label for the kind, so objects of one name share their series. */
  #sameNamed({ kind, namespace, name }: RouteObject): Route | undefined {
    const other = kind === "InterceptorRoute" ? "HTTPScaledObject" : "InterceptorRoute";
    return this.#routes.get(makeKey(other, namespace, name));
  }
}
