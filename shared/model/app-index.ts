import type { Key } from "../api/meta.ts";
import type { RouteObject } from "../api/route-object.ts";
import type { ScalingSettings } from "../config/scaling.ts";
import { type Autoscalers, scaledKeys } from "../kube/autoscalers.ts";
import { Listeners } from "../runtime/listeners.ts";
import { MultiMap } from "../runtime/multimap.ts";
import { type App, appKeyOf, type AppResources, type AppRoute, buildApp, serviceKeyOf } from "./app.ts";
import type { ServedRoute, ServedRoutes } from "./served-route.ts";

/** Finds what may lead to the Services of some route objects without passing this shard. */
export type FindBypasses = (
  routes: readonly RouteObject[],
) => Pick<AppResources, "directRoutes" | "foreignRoutes" | "missingActivity">;

/** Indexes the route objects that a shard serves, so that an App is built from only the objects that bear on it. */
export class AppIndex {
  readonly #routes: ServedRoutes;
  readonly #autoscalers: Autoscalers;
  readonly #mode: ScalingSettings["mode"];
  readonly #byApp = new MultiMap<string, Key>();
  /** Route objects by Service: those that name a workload, and those that name none. */
  readonly #withWorkload = new MultiMap<string, Key>();
  readonly #withoutWorkload = new MultiMap<string, Key>();
  readonly #listeners = new Listeners<[appKey: string, changedRoute?: Key]>();

  /** Calls the listener when an App appears, disappears or may have changed. A change of status does not count. */
  readonly onChange = this.#listeners.add;

  constructor(routes: ServedRoutes, autoscalers: Autoscalers, mode: ScalingSettings["mode"]) {
    this.#routes = routes;
    this.#autoscalers = autoscalers;
    this.#mode = mode;
    routes.onChange((key, now, before) => {
      if (
        now?.route !== before?.route ||
        now?.owned !== before?.owned ||
        now?.environment !== before?.environment
      ) {
        this.#reindex(key, now?.route, before?.route);
      }
    });
    autoscalers.onChange((autoscaler) => scaledKeys(autoscaler).forEach((key) => this.#listeners.emit(key)));
    for (const { route } of routes.allServed()) this.#add(route);
  }

  keys(): Iterable<string> {
    return this.#byApp.keys();
  }

  get(appKey: string, findBypasses?: FindBypasses): App | undefined {
    const [member] = this.routesOf(appKey);
    return member && this.appOf(member, findBypasses);
  }

  /** Builds the App of a route object. `member` may be newer than the cached version. */
  appOf(member: AppRoute, findBypasses?: FindBypasses): App {
    const appKey = appKeyOf(member.route);
    const members = this.routesOf(appKey);
    const services = new Set([member, ...members].map(({ route }) => serviceKeyOf(route)));
    const linked = [...services].flatMap((service) => this.#linkedTo(member.route, service));
    const bypasses = findBypasses?.(members.map(({ route }) => route));
    const resources = { routes: [...members, ...linked], ...this.#autoscalers.of(appKey), ...bypasses };
    return buildApp(member, resources, this.#mode);
  }

  routesOf(appKey: string): ServedRoute[] {
    return this.#served(this.#byApp.get(appKey));
  }

  /** The keys of the Apps that have this Service, given as `namespace/name`. */
  keysByService(service: string): Set<string> {
    return appKeysOf(
      this.#served([...this.#withWorkload.get(service), ...this.#withoutWorkload.get(service)]),
    );
  }

  /** The keys of the Apps for which a route object's traffic counts. */
  keysByTraffic(routeKey: Key): Set<string> {
    const served = this.#routes.served(routeKey);
    if (!served) return new Set();
    return appKeysOf([served, ...(served.route.scaling.workload ? [] : this.#linkedTo(served.route))]);
  }

  #reindex(key: Key, now: RouteObject | undefined, before: RouteObject | undefined): void {
    if (before) {
      this.#byApp.delete(appKeyOf(before), key);
      this.#byService(before).delete(serviceKeyOf(before), key);
    }
    if (now) this.#add(now);
    const affected = [before, now].flatMap((route) => (route ? [{ route }, ...this.#linkedTo(route)] : []));
    for (const appKey of appKeysOf(affected)) this.#listeners.emit(appKey, key);
  }

  #add(route: RouteObject): void {
    this.#byApp.add(appKeyOf(route), route.key);
    this.#byService(route).add(serviceKeyOf(route), route.key);
  }

  #byService({ scaling }: RouteObject): MultiMap<string, Key> {
    return scaling.workload ? this.#withWorkload : this.#withoutWorkload;
  }

  /** The route objects behind a Service that name no workload if `route` names one, and the other way round. */
  #linkedTo(route: RouteObject, service = serviceKeyOf(route)): ServedRoute[] {
    return this.#served((route.scaling.workload ? this.#withoutWorkload : this.#withWorkload).get(service));
  }

  #served(keys: Iterable<Key>): ServedRoute[] {
    return [...keys].flatMap((key) => this.#routes.served(key) ?? []);
  }
}

function appKeysOf(routes: readonly Pick<ServedRoute, "route">[]): Set<string> {
  return new Set(routes.map(({ route }) => appKeyOf(route)));
}
