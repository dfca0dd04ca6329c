import type { RouteObject, ServiceTarget, StaticRoute } from "../../../shared/api/route-object.ts";
import type { Location } from "../../../shared/model/location.ts";
import { MatchTable } from "../../../shared/model/match-table.ts";
import type { RouteLoad } from "../stats/route-load.ts";
import type { RouteStats } from "../stats/route-stats.ts";
import type { Backend, BackendOwner } from "./backend.ts";
import type { Backends } from "./backends.ts";

export interface HeldRequest {
  /** Dispatches the request again. It stays held if there is still no pod for it. */
  retry(): void;
}

/** A route object that this interceptor serves. The Route and its held requests survive edits of the object. */
export class Route implements BackendOwner {
  object: RouteObject;
  removed = false;
  readonly load: RouteLoad;
  readonly stats: RouteStats;
  /** The queue of held requests, in order of arrival. */
  readonly held = new Set<HeldRequest>();
  readonly #backends: Backends;
  // These are created on first use, because most routes of a large shard are asleep.
  #primary: Backend | undefined;
  #fallback: Backend | undefined;
  #staticRoutes: { route: StaticRoute; table: MatchTable<true> }[] | undefined;

  constructor(object: RouteObject, backends: Backends, load: RouteLoad, stats: RouteStats) {
    this.object = object;
    this.#backends = backends;
    this.load = load;
    this.stats = stats;
  }

  get primary(): Backend {
    const { namespace, target } = this.object;
    return (this.#primary ??= this.#backends.open({ ...target, namespace, role: "primary" }, this));
  }

  get fallback(): Backend | undefined {
    const { namespace, coldStart } = this.object;
    if (coldStart.fallback === undefined) return undefined;
    return (this.#fallback ??= this.#backends.open(
      { ...coldStart.fallback, namespace, role: "fallback" },
      this,
    ));
  }

  get hasHeld(): boolean {
    return this.held.size > 0;
  }

  staticRouteFor(location: Location): StaticRoute | undefined {
    if (this.object.staticRoutes.length === 0) return undefined;
    this.#staticRoutes ??= this.object.staticRoutes.map((route) => {
      const table = new MatchTable<true>();
      for (const match of route.matches) table.set(match, true);
      return { route, table };
    });
    return this.#staticRoutes.find(({ table }) => table.find(location))?.route;
  }

  update(object: RouteObject): void {
    this.object = object;
    this.#staticRoutes = undefined;
    this.#primary = this.#keep(this.#primary, object.target);
    this.#fallback = this.#keep(this.#fallback, object.coldStart.fallback);
    this.onBackendChange();
  }

  /** Refuses the held requests. Requests that have reached the app finish. */
  remove(): void {
    this.removed = true;
    this.#primary = this.#keep(this.#primary, undefined);
    this.#fallback = this.#keep(this.#fallback, undefined);
    this.onBackendChange();
  }

  onBackendChange(): void {
    // Answering one request can add the next one on its connection to the queue, so iterate over a copy.
    for (const request of Array.from(this.held)) if (this.held.has(request)) request.retry();
  }

  #keep(backend: Backend | undefined, target: ServiceTarget | undefined): Backend | undefined {
    if (backend === undefined) return undefined;
    if (backend.target.service === target?.service && backend.target.port === target.port) return backend;
    this.#backends.close(backend);
    return undefined;
  }
}
