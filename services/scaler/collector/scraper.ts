import { controllerOf, type Key, makeKey, type OwnerReference } from "../../../shared/api/meta.ts";
import { ROUTE_RESOURCES } from "../../../shared/api/resources.ts";
import { type EndpointSlice, watchSlicesOf } from "../../../shared/kube/backends.ts";
import type { Informer } from "../../../shared/kube/informer.ts";
import type { ServedRoutes } from "../../../shared/model/served-route.ts";
import { type InterceptorPod, interceptorPods } from "../../../shared/protocol/interceptor-pods.ts";
import type { LoadMessage } from "../../../shared/protocol/load-stream.ts";
import { monotonic, pause } from "../../../shared/runtime/clock.ts";
import { Listeners } from "../../../shared/runtime/listeners.ts";
import type { ServiceContext } from "../../../shared/service/run-service.ts";
import { type FindRoute, pollAddOn } from "./add-on.ts";
import type { MetricCollector } from "./metric-collector.ts";
import { readLoadStream, SilenceError } from "./stream.ts";

const RECONNECT_MS = 250;

interface Source {
  readonly pod: InterceptorPod;
  /** Yields the messages of one connection. */
  readonly read: (pod: InterceptorPod, signal: AbortSignal) => AsyncIterable<LoadMessage>;
}

/**
 * Reads the load of the shard's interceptors and, during a migration, of the KEDA HTTP add-on's. The scaler only ever
 * connects out, to addresses from its own namespace's EndpointSlices, so no other pod can feed it counts.
 */
export class Scraper {
  readonly #context: ServiceContext;
  readonly #own: Informer<EndpointSlice>;
  readonly #addOn: Informer<EndpointSlice>;
  readonly #findRoute: FindRoute;
  readonly #connections = new Map<string, AbortController>();
  readonly #listeners = new Listeners<[routeKey: Key]>();

  /** Calls the listener after the collector has recorded a report about a route object. */
  readonly onLoad = this.#listeners.add;

  constructor(context: ServiceContext, routes: ServedRoutes) {
    const { addOnInterceptors } = context.config.scaling;
    this.#context = context;
    this.#own = context.informers.interceptors;
    this.#addOn = watchSlicesOf(context, context.namespace, addOnInterceptors);
    this.#findRoute = (namespace, name) =>
      ROUTE_RESOURCES.map(({ kind }) => makeKey(kind, namespace, name)).find((key) => routes.served(key));
  }

  async waitForCacheSync(): Promise<void> {
    await this.#addOn.waitForCacheSync();
  }

  /** Keeps a connection to each interceptor, and passes its reports to the collector, until the service stops. */
  start(collector: MetricCollector): void {
    for (const slices of [this.#own, this.#addOn]) slices.onChange(() => this.#syncConnections(collector));
    this.#syncConnections(collector);
  }

  /** The interceptors' Service. It belongs to the Helm release, so whatever it owns is deleted with the release. */
  interceptorService(): OwnerReference | undefined {
    const [slice] = this.#own.values();
    const owner = slice && controllerOf(slice);
    return owner && { apiVersion: owner.apiVersion, kind: owner.kind, name: owner.name, uid: owner.uid };
  }

  #syncConnections(collector: MetricCollector): void {
    const poll: Source["read"] = (pod, signal) => pollAddOn(pod, this.#findRoute, signal);
    const sources = [
      ...interceptorPods(this.#addOn).map((pod) => ({ pod, read: poll })),
      ...interceptorPods(this.#own).map((pod) => ({ pod, read: readLoadStream })),
    ];
    const listed = new Map(
      sources.map((source) => [`${source.pod.address}:${source.pod.adminPort}`, source]),
    );
    collector.setInterceptors(new Map(listed.entries().map(([id, { pod }]) => [id, pod.ready])), monotonic());
    for (const [id, connection] of this.#connections) {
      if (listed.has(id)) continue;
      connection.abort();
      this.#connections.delete(id);
    }
    for (const [id, source] of listed) {
      if (this.#connections.has(id)) continue;
      const connection = new AbortController();
      this.#connections.set(id, connection);
      void this.#scrape(id, source, collector, AbortSignal.any([connection.signal, this.#context.signal]));
    }
  }

  async #scrape(id: string, source: Source, collector: MetricCollector, signal: AbortSignal): Promise<void> {
    let lastLogged: string | undefined;
    while (!signal.aborted) {
      try {
        for await (const message of source.read(source.pod, signal)) {
          collector.record(id, message, monotonic());
          if (message.type === "hello") lastLogged = undefined;
          if ("key" in message) this.#listeners.emit(message.key);
        }
        if (!signal.aborted) collector.disconnected(id, monotonic());
      } catch (error) {
        if (signal.aborted) return;
        const { code, message } = error as NodeJS.ErrnoException;
        if (!(error instanceof SilenceError)) collector.disconnected(id, monotonic());
        // Every interceptor refuses connections while it starts and after it has stopped.
        const level = code === "ECONNREFUSED" ? "debug" : "warn";
        if (message !== lastLogged)
          this.#context.log[level]({ interceptor: id }, `no load reports: ${message}`);
        lastLogged = message;
      }
      await pause(RECONNECT_MS, signal);
    }
  }
}
