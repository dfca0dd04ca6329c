import type { Key } from "../../../shared/api/meta.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import { serviceKeyOf } from "../../../shared/model/app.ts";
import { ORDER_LIFETIME_MS, SCALING_IN, scaleInOrderOf } from "../../../shared/model/scale-in.ts";
import type { ServedRoute, ServedRoutes } from "../../../shared/model/served-route.ts";
import type { LoadReporter, PodSource, RoutePods } from "../stats/load-reporter.ts";
import type { Backends } from "./backends.ts";
import type { Router } from "./router.ts";

interface Received {
  readonly id: number;
  readonly service: string;
  /** The condition's message, which changes with each renewal. */
  readonly message: string | undefined;
  /** Ends the order. Undefined once it has lapsed. */
  timer: NodeJS.Timeout | undefined;
}

/**
 * The interceptor's part in a scale-in. It obeys the orders in route objects' status, and tells the scalers which pods have
 * requests. An order binds only the Service of its own route object, so no tenant can touch another's pods.
 */
export class ScaleInOrders implements PodSource {
  readonly #router: Router;
  readonly #backends: Backends;
  readonly #reporter: LoadReporter;
  readonly #orders = new Map<Key, Received>();

  constructor({ router, backends }: { router: Router; backends: Backends }, reporter: LoadReporter) {
    this.#router = router;
    this.#backends = backends;
    this.#reporter = reporter;
    reporter.podSource = this;
  }

  follow(routes: ServedRoutes): void {
    for (const served of routes.allServed()) this.set(served.route.key, served);
    routes.onChange((key, served) => this.set(key, served));
  }

  set(key: Key, served: Pick<ServedRoute, "resource" | "route"> | undefined): void {
    const before = this.#orders.get(key);
    const order = served && scaleInOrderOf(served.resource);
    if (!order) {
      this.#end(key);
      this.#orders.delete(key);
      return;
    }
    const service = serviceKeyOf(served.route);
    const message = findCondition(served.resource.status?.conditions, SCALING_IN)?.message;
    if (before?.service === service && before.message === message) return;
    if (before?.service !== service) this.#end(key);
    clearTimeout(before?.timer);
    const timer = setTimeout(() => this.#end(key), ORDER_LIFETIME_MS[order.type]).unref();
    this.#orders.set(key, { id: order.id, service, message, timer });
    this.#backends.setOrder(service, key, order);
    this.#reporter.reportPodsNow(key);
  }

  podsOf(key: Key, now: number): RoutePods {
    const route = this.#router.routes.get(key);
    const order = this.#orders.get(key);
    // Kubernetes takes a while to notice that a pod has crashed. The drained ones are then better than none.
    if (order?.timer && this.#backends.isUnreachable(order.service)) this.#end(key);
    const obeys = order?.timer && this.#backends.obeys(order.service);
    return { pods: route?.open.byPod(route.held, now) ?? [], order: obeys ? order.id : undefined };
  }

  orderedKeys(): Iterable<Key> {
    return this.#orders.entries().flatMap(([key, { timer }]) => (timer ? [key] : []));
  }

  #end(key: Key): void {
    const order = this.#orders.get(key);
    if (!order?.timer) return;
    clearTimeout(order.timer);
    order.timer = undefined;
    this.#backends.setOrder(order.service, key, undefined);
  }
}
