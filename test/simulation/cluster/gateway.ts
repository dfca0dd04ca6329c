/** The shared Gateway: it reports on HTTPRoutes and sends requests where they say. */
import { controllerOf, keyOf } from "../../../shared/api/meta.ts";
import { SYSTEM_NAMESPACE } from "../../../shared/api/names.ts";
import { GATEWAYS, HTTP_ROUTES } from "../../../shared/api/resources.ts";
import type { Scheduler } from "../machine/scheduler.ts";
import type { ApiServer } from "../stand-ins/api-server.ts";

export const GATEWAY = { namespace: SYSTEM_NAMESPACE, name: "shared" };

export function shardsOf(route: any): string[] {
  return route.spec.rules[0].backendRefs.map(({ namespace }: any) => namespace.replace("shard-", ""));
}

export class Gateway {
  readonly #scheduler: Scheduler;
  readonly #api: ApiServer;

  constructor(scheduler: Scheduler, api: ApiServer) {
    this.#scheduler = scheduler;
    this.#api = api;
    api.onChange(({ now, before }) => {
      if (now?.kind === "Gateway") for (const route of api.list(HTTP_ROUTES)) this.#admit(route);
      if (now?.kind === "HTTPRoute" && now.metadata.generation !== before?.metadata.generation)
        this.#admit(now);
    });
  }

  get exists(): boolean {
    return this.#api.get(GATEWAYS, GATEWAY.namespace, GATEWAY.name) !== undefined;
  }

  create(): void {
    this.#api.create(GATEWAYS, { metadata: GATEWAY, spec: { gatewayClassName: "any", listeners: [] } });
  }

  delete(): void {
    this.#api.delete({ kind: "Gateway", metadata: GATEWAY });
  }

  /** The HTTPRoutes that shards wrote, without those of the teams. */
  generatedRoutes(): any[] {
    return this.#api.list(HTTP_ROUTES).filter((route) => controllerOf(route));
  }

  /** The shard that gets one request for a host, by the weights of the host's oldest route. */
  pickShard(host: string): string | undefined {
    const route = this.generatedRoutes().find(({ spec }) => spec.hostnames.includes(host));
    if (!route || !this.exists) return undefined;
    const weights: number[] = route.spec.rules[0].backendRefs.map(({ weight = 1 }) => weight);
    let point = this.#scheduler.random.next() * weights.reduce((sum, weight) => sum + weight, 0);
    return shardsOf(route)[weights.findIndex((weight) => (point -= weight) < 0)];
  }

  /** These status writes make the controllers' versions stale. Without its Gateway, a route's status stays as it was. */
  #admit(admitted: any): void {
    this.#scheduler.after(this.#scheduler.random.between(1, 200), () => {
      const route = this.#api.find(keyOf(admitted));
      if (!route || !this.exists) return;
      const conditions = [
        { type: "Accepted", status: "True", observedGeneration: route.metadata.generation },
      ];
      const parents = [{ parentRef: route.spec.parentRefs[0], conditions }];
      this.#api.patch(route, { status: { parents } }, { status: true });
    });
  }
}
