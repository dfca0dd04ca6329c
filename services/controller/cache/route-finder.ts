import type { HttpRoute } from "../../../shared/api/http-route.ts";
import { controllerOf, type KubeObject, namespaceOf } from "../../../shared/api/meta.ts";
import { PARENT_LABEL } from "../../../shared/api/names.ts";
import { HTTP_ROUTES } from "../../../shared/api/resources.ts";
import type { KubeApi } from "../../../shared/kube/client.ts";
import { ignoreNotFound } from "../../../shared/kube/error.ts";
import type { Informer } from "../../../shared/kube/informer.ts";
import { type Source, sourceId } from "../../../shared/kube/reflector.ts";
import type { GeneratedRoutes } from "./generated-routes.ts";

/** A namespace that needs more lists than this, with no long pause between them, is watched instead. */
const LISTS_BEFORE_WATCHING = 32;
const FORGET_AFTER_MS = 20_000;

interface Demand {
  readonly lists: number;
  readonly expiry: NodeJS.Timeout;
}

/**
 * Finds a route object's HTTPRoutes, whichever shard wrote them. The API server reads all of a namespace's routes to answer
 * a list by label, so one list for each object would make the move of a namespace quadratic.
 */
export class RouteFinder {
  readonly #kube: Pick<KubeApi, "list">;
  readonly #informer: Informer<HttpRoute>;
  readonly #routes: GeneratedRoutes;
  readonly #usualSources: readonly Source[];
  readonly #demands = new Map<string, Demand>();

  /** `routes` indexes `informer`, which has `usualSources`. */
  constructor(
    kube: Pick<KubeApi, "list">,
    informer: Informer<HttpRoute>,
    routes: GeneratedRoutes,
    usualSources: readonly Source[],
  ) {
    this.#kube = kube;
    this.#informer = informer;
    this.#routes = routes;
    this.#usualSources = usualSources;
  }

  async find(parent: KubeObject, signal: AbortSignal): Promise<HttpRoute[]> {
    const namespace = namespaceOf(parent);
    const { lists } = this.#count(namespace);
    if (lists === LISTS_BEFORE_WATCHING) this.#updateSources();
    if (lists > LISTS_BEFORE_WATCHING && this.#isWatched(namespace)) return this.#routes.childrenOf(parent);

    const { uid } = parent.metadata;
    const scope = { namespace, labelSelector: `${PARENT_LABEL}=${uid}` };
    const listed = await this.#kube.list<HttpRoute>(HTTP_ROUTES, scope, signal).catch(ignoreNotFound);
    return listed?.filter((route) => controllerOf(route)?.uid === uid) ?? [];
  }

  #isWatched(namespace: string): boolean {
    const wanted = sourceId(sourceOf(namespace));
    return this.#informer.watches.some(
      ({ id, position, problem }) => id === wanted && position !== "" && !problem,
    );
  }

  #count(namespace: string): Demand {
    const before = this.#demands.get(namespace);
    clearTimeout(before?.expiry);
    const expiry = setTimeout(() => {
      this.#demands.delete(namespace);
      this.#updateSources();
    }, FORGET_AFTER_MS).unref();
    const demand = { lists: (before?.lists ?? 0) + 1, expiry };
    this.#demands.set(namespace, demand);
    return demand;
  }

  #updateSources(): void {
    const busy = [...this.#demands].filter(([, { lists }]) => lists >= LISTS_BEFORE_WATCHING);
    this.#informer.setSources([...this.#usualSources, ...busy.map(([namespace]) => sourceOf(namespace))]);
  }
}

function sourceOf(namespace: string): Source {
  return { resource: HTTP_ROUTES, namespace, labelSelector: PARENT_LABEL };
}
