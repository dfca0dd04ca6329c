import type { ServerResponse } from "node:http";
import { splitKey } from "../../../shared/api/meta.ts";
import type { ClientRequest } from "../../../shared/model/client-request.ts";
import {
  encodeMessage,
  LOAD_VERSION,
  type LoadMessage,
  type PodRequests,
  PODS_PER_LINE,
  REPORT_INTERVAL_MS,
} from "../../../shared/protocol/load-stream.ts";
import { type LoadObserver, RouteLoad } from "./route-load.ts";

/** A reader that is this far behind is disconnected to free the memory. It gets a snapshot when it reconnects. */
const MAX_BACKLOG_BYTES = 16 * 1024 * 1024;

export interface RoutePods {
  readonly pods: readonly PodRequests[];
  /** The id of the scale-in order that is obeyed. */
  readonly order: number | undefined;
}

export interface PodSource {
  podsOf(key: string, now: number): RoutePods;
  /** The routes that have a scale-in order. */
  orderedKeys(): Iterable<string>;
}

/** Streams each route's load to the scalers. The periodic report visits only the busy routes. */
export class LoadReporter {
  /** Set this before the first reader connects. Without it, the scalers are not told which pods have the requests. */
  podSource: PodSource | undefined;
  /** The routes whose last `pods` message was not empty. */
  readonly #withPods = new Set<string>();
  readonly #routes = new Map<string, RouteLoad>();
  readonly #busy = new Set<RouteLoad>();
  readonly #removed = new Set<RouteLoad>();
  readonly #readers = new Set<ServerResponse>();
  readonly #observer: LoadObserver;
  readonly #signal: AbortSignal;
  #reportedAt: number;

  /** Abort `signal` only after the last request has finished, because that is what `bye` tells the scalers. */
  constructor(signal: AbortSignal, now: () => number = () => performance.now()) {
    this.#signal = signal;
    this.#reportedAt = now();
    this.#observer = {
      now,
      onBusy: (route, client) => {
        this.#busy.add(route);
        this.#wake(route, client);
      },
      onFirstHeld: (route, client) => this.#wake(route, client),
    };
    const timer = setInterval(() => this.#report(), REPORT_INTERVAL_MS).unref();
    signal.addEventListener("abort", () => {
      clearInterval(timer);
      this.#report();
      for (const reader of this.#readers) reader.end(encodeMessage({ type: "bye" }));
      this.#readers.clear();
    });
  }

  /** Returns the load of the route object with this key, and creates it on the first call. */
  route(key: string): RouteLoad {
    const route = this.#routes.get(key) ?? new RouteLoad(key, this.#observer);
    this.#routes.set(key, route);
    this.#removed.delete(route);
    return route;
  }

  /** Forgets a route. Its open requests are still reported until they finish. */
  remove(key: string): void {
    const route = this.#routes.get(key);
    if (route === undefined) return;
    if (this.#busy.has(route)) this.#removed.add(route);
    else this.#routes.delete(key);
  }

  /** Answers `GET /load`, until the reader disconnects or the reporter stops. */
  serve(response: ServerResponse): void {
    if (this.#signal.aborted) {
      response.writeHead(503).end();
      return;
    }
    response.writeHead(200, { "content-type": "application/x-ndjson", "cache-control": "no-store" });
    const used = this.#routes.values().filter((route) => route.used);
    const greeting: LoadMessage[] = [
      { type: "hello", version: LOAD_VERSION, scaleIn: this.podSource && true },
      ...used.map((route) => route.snapshot()),
    ];
    const pods = this.#podLines(this.#podKeys());
    this.#send(pods);
    response.write(greeting.map(encodeMessage).join("") + pods + encodeMessage({ type: "tick" }));
    this.#readers.add(response);
    response.once("close", () => this.#readers.delete(response));
  }

  /** Confirms a route's order. Its namespace's other routes come first, because they may lead to the same pods. */
  reportPodsNow(key: string): void {
    const { namespace } = splitKey(key);
    const others = [...this.#podKeys()].filter(
      (other) => other !== key && splitKey(other).namespace === namespace,
    );
    this.#send(this.#podLines([...others, key]));
  }

  #podKeys(): Set<string> {
    const keys = new Set([...this.#withPods, ...(this.podSource?.orderedKeys() ?? [])]);
    for (const { key, open } of this.#busy) if (open > 0) keys.add(key);
    return keys;
  }

  #podLines(keys: Iterable<string>): string {
    if (this.podSource === undefined) return "";
    const now = this.#observer.now();
    let lines = "";
    for (const key of keys) {
      const { pods, order } = this.podSource.podsOf(key, now);
      if (pods.length > 0 || order !== undefined) this.#withPods.add(key);
      else if (!this.#withPods.delete(key)) continue;
      let from = 0;
      for (; from + PODS_PER_LINE < pods.length; from += PODS_PER_LINE)
        lines += encodeMessage({
          type: "pods",
          key,
          pods: pods.slice(from, from + PODS_PER_LINE),
          more: true,
        });
      lines += encodeMessage({ type: "pods", key, pods: pods.slice(from), order });
    }
    return lines;
  }

  #wake({ key, held }: RouteLoad, client: ClientRequest | undefined): void {
    this.#send(encodeMessage({ type: "wake", key, held, client }));
  }

  #report(): void {
    const now = this.#observer.now();
    const spanMs = Math.round(now - this.#reportedAt);
    this.#reportedAt = now;
    let lines = "";
    for (const route of this.#busy) {
      const sample = route.collect(spanMs);
      if (sample !== undefined) {
        lines += encodeMessage(sample);
        continue;
      }
      this.#busy.delete(route);
      if (this.#removed.delete(route)) this.#routes.delete(route.key);
    }
    this.#send(lines + this.#podLines(this.#podKeys()) + encodeMessage({ type: "tick" }));
  }

  #send(lines: string): void {
    if (lines === "") return;
    for (const reader of this.#readers) {
      if (reader.writableLength > MAX_BACKLOG_BYTES) reader.destroy();
      else reader.write(lines);
    }
  }
}
