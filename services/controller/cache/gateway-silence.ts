import type { HttpRoute, ParentRef } from "../../../shared/api/http-route.ts";
import { type Key, keyOf, namespaceOf } from "../../../shared/api/meta.ts";
import { ownerOf } from "../../../shared/api/names.ts";
import type { Store } from "../../../shared/kube/store.ts";
import type { Clock } from "../../../shared/runtime/clock.ts";

export const GATEWAY_MISSING = "GatewayMissing";
export const GATEWAY_TIMEOUT_MS = 15_000;

/** A Gateway that has not taken up an HTTPRoute. */
export interface Silence {
  readonly route: HttpRoute;
  /** As `namespace/name`. */
  readonly gateway: string;
  /** Since when the Gateway has taken up no other route either. A Gateway that works off a backlog is not missing. */
  readonly since: number;
  readonly overdue: boolean;
}

/** Times how long the shard's HTTPRoutes wait for a status. Nothing refuses a route whose Gateway does not exist. */
export class GatewaySilence {
  readonly #clock: Clock;
  readonly #waiting = new Map<Key, { route: HttpRoute; since: Map<string, number> }>();
  /** When each Gateway last took up a route. */
  readonly #answeredAt = new Map<string, number>();

  constructor(routes: Store<HttpRoute>, shard: string, clock: Clock) {
    this.#clock = clock;
    const update = (route: HttpRoute | undefined, key: Key): void =>
      this.#update(key, route && ownerOf(route) === shard ? route : undefined);
    routes.onChange((now, _before, key) => update(now, key));
    for (const route of routes.values()) update(route, keyOf(route));
  }

  all(): Silence[] {
    return [...this.#waiting.keys()].flatMap((key) => this.of(key));
  }

  /** Takes the key of an HTTPRoute. */
  of(key: Key): Silence[] {
    const waiting = this.#waiting.get(key);
    if (!waiting) return [];
    return [...waiting.since].map(([gateway, began]) => {
      const since = Math.max(began, this.#answeredAt.get(gateway) ?? -Infinity);
      return { route: waiting.route, gateway, since, overdue: this.#clock() - since >= GATEWAY_TIMEOUT_MS };
    });
  }

  #update(key: Key, route: HttpRoute | undefined): void {
    const before = this.#waiting.get(key)?.since;
    this.#waiting.delete(key);
    if (!route) return;
    const nameOf = ({ namespace = namespaceOf(route), name }: ParentRef): string => `${namespace}/${name}`;
    const answered = new Set(route.status?.parents?.map(({ parentRef }) => nameOf(parentRef)));
    const now = this.#clock();
    for (const gateway of answered) if (before?.has(gateway)) this.#answeredAt.set(gateway, now);

    const silent = (route.spec?.parentRefs ?? []).map(nameOf).filter((gateway) => !answered.has(gateway));
    if (silent.length === 0) return;
    this.#waiting.set(key, {
      route,
      since: new Map(silent.map((gateway) => [gateway, before?.get(gateway) ?? now])),
    });
  }
}

export function describeMissingGateways(gateways: readonly string[], whose: string): string {
  const names = [...new Set(gateways)].sort().join(", ");
  return `no gateway has taken up ${whose} HTTPRoutes; check that Gateway ${names} exists and that its controller runs and keeps up, or correct gateway.parentRefs in the shard's values`;
}
