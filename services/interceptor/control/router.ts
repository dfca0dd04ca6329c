import type { Match } from "../../../shared/api/match.ts";
import { type Key, makeKey } from "../../../shared/api/meta.ts";
import type { RouteObject } from "../../../shared/api/route-object.ts";
import type { Location } from "../../../shared/model/location.ts";
import { MatchTable } from "../../../shared/model/match-table.ts";
import type { LoadReporter } from "../stats/load-reporter.ts";
import { RouteStats } from "../stats/route-stats.ts";
import type { Backends } from "./backends.ts";
import type { Destination } from "./destination.ts";
import { type DepartedMatch, Departure, type Departures } from "./relay/departures.ts";
import type { Relays } from "./relay/relays.ts";
import { Route } from "./route.ts";
import { Split, type SplitPlan } from "./split.ts";

/** A removed split's match is kept for at most this many drain periods. Later traffic is not from a slow gateway. */
const MAX_LINGER_PERIODS = 10;

interface SplitMatch {
  readonly split: Split;
  linger?: NodeJS.Timeout | undefined;
  /** Set while a route object has the match. If that object leaves before this timer ends, the split lingers after all. */
  displaced?: NodeJS.Timeout | undefined;
}

/** What a router needs to pass on the requests for matches that it no longer serves. */
export interface Relaying {
  readonly departures: Departures;
  readonly relays: Relays;
}

/** What a match leads to. */
export type Found = Route | Split | Departure;

/** Finds where a request goes: by its host and path, or by the port on which it came. */
export interface RouteFinder {
  find(location: Location): Found | undefined;
  /** Picks the destination of a request, for which `find` gave `found`. */
  pick(found: Found | undefined, location: Location, secure: boolean): Destination | undefined;
  /** Whether the callers would speak to this destination's pods directly, if the interceptor were not in between. */
  standsInFor?(destination: Destination): boolean;
}

/** Finds the route or split for a request, or else the shard that its match has moved to. */
export class Router implements RouteFinder {
  readonly #backends: Backends;
  readonly #loadReporter: LoadReporter;
  readonly #drainPeriod: number;
  readonly #table = new MatchTable<Key | Split | Departure>();
  readonly #relaying: Relaying | undefined;
  readonly #routes = new Map<Key, Route>();
  readonly #splitMatches = new Map<Match["id"], SplitMatch>();
  /** The splits of removed matches, each with the function that ends its stay. */
  readonly #lingering = new WeakMap<Split, () => void>();

  constructor(backends: Backends, loadReporter: LoadReporter, drainPeriod: number, relaying?: Relaying) {
    this.#relaying = relaying;
    relaying?.departures.onDelete(({ match }) => this.#table.delete(match));
    this.#backends = backends;
    this.#loadReporter = loadReporter;
    this.#drainPeriod = drainPeriod;
  }

  get routes(): ReadonlyMap<Key, Route> {
    return this.#routes;
  }

  find(location: Location): Found | undefined {
    const found = this.#table.find(location);
    return typeof found === "string" ? this.#routes.get(found) : found;
  }

  pick(found: Found | undefined, location: Location, secure: boolean): Destination | undefined {
    if (found === undefined || found instanceof Route) return found;
    if (found instanceof Split) {
      const backend = found.pickBackend(Math.random);
      const endLinger = this.#lingering.get(found);
      if (backend !== undefined || endLinger === undefined) return backend;
      endLinger();
    } else {
      const { departures, relays } = this.#relaying!;
      const relay = departures.isExpired(found) ? undefined : relays.relayFor(found, secure);
      if (relay !== undefined) return relay;
      departures.delete(found.match);
    }
    // The match is gone now, and a less specific one may apply.
    return this.pick(this.find(location), location, secure);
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
    this.#relaying?.departures.delete(match);
    if (typeof to !== "string") {
      clearTimeout(existing?.displaced);
      const split = new Split(to, this.#routes, existing?.split);
      this.#splitMatches.set(match.id, { split });
      this.#table.set(match, split, createdAt);
      return;
    }
    this.#table.set(match, to, createdAt);
    if (existing === undefined) return;
    // The object may be one that another shard is about to claim, while the gateway still sends the split's share here.
    existing.linger = undefined;
    existing.displaced ??= setTimeout(() => this.#splitMatches.delete(match.id), this.#drainPeriod).unref();
  }

  /**
   * Replaces a match by a departure. A split's match stays until it has been idle for a drain period, because the
   * gateway goes on sending by the old weights for a while.
   */
  unassign(departed: DepartedMatch): void {
    const { match } = departed;
    const existing = this.#splitMatches.get(match.id);
    const remove = (): void => {
      clearInterval(existing?.linger);
      this.#splitMatches.delete(match.id);
      this.#table.delete(match);
      this.addDeparture(departed);
    };
    if (existing === undefined) return remove();
    clearTimeout(existing.displaced);
    existing.displaced = undefined;
    this.#table.set(match, existing.split, departed.createdAt);
    this.#lingering.set(existing.split, remove);
    existing.split.stopMirroring();
    let periods = 0;
    let seen = existing.split.picks;
    existing.linger ??= setInterval(() => {
      const inUse = existing.split.picks > seen;
      seen = existing.split.picks;
      if (!inUse || ++periods >= MAX_LINGER_PERIODS) remove();
    }, this.#drainPeriod).unref();
  }

  /** Does nothing if the match is served, or already has a departure. */
  addDeparture(departed: DepartedMatch): void {
    const departures = this.#relaying?.departures;
    if (departures === undefined || departures.isExpired(departed) || this.#table.has(departed.match)) return;
    const departure = new Departure(departed);
    this.#table.set(departure.match, departure, departure.createdAt);
    departures.add(departure);
  }

  /** Finds the route of the other kind with this name. The two share their stats, as metrics have no label for kind. */
  #sameNamed({ kind, namespace, name }: RouteObject): Route | undefined {
    const other = kind === "InterceptorRoute" ? "HTTPScaledObject" : "InterceptorRoute";
    return this.#routes.get(makeKey(other, namespace, name));
  }
}
