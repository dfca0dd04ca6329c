import type { Key } from "../../../shared/api/meta.ts";
import type { ClientRequest } from "../../../shared/model/client-request.ts";
import { type LoadMessage, REPORT_INTERVAL_MS } from "../../../shared/protocol/load-stream.ts";
import type { DirectTraffic } from "./activity-source.ts";
import { LoadHistory, type Metric, type Seconds } from "./history.ts";
import { type PodLoad, PodReports, sumByPod } from "./pod-loads.ts";
import { ReportTimes } from "./report-times.ts";

/** An interceptor that misses three reports in a row is silent. */
export const SILENCE_MS = 3.5 * REPORT_INTERVAL_MS;

/** An interceptor can know a route before the scaler does. Its load is kept for this long meanwhile. */
const UNKNOWN_ROUTE_MS = 60_000;

export interface Activity {
  readonly open: number;
  readonly held: number;
  /** When a request was last open; -Infinity if none is known. */
  readonly lastActiveAt: number;
  /** Who sent the latest request, and who sent the first after the latest quiet spell. */
  readonly client?: ClientRequest | undefined;
  readonly firstClient?: ClientRequest | undefined;
}

interface RouteActivity extends Pick<Activity, "client" | "firstClient"> {
  readonly history: LoadHistory;
  lastActiveAt: number;
  queriedUntil?: number;
  lastLongAt?: number;
}

interface Interceptor {
  /** Whether the gateway may be sending it requests. */
  serving: boolean;
  /** An interceptor has `exited` once it has sent `bye`. One that vanishes without that is `unheard`. */
  state: "unheard" | "reporting" | "exited";
  /** The time of its last report or, before the first, when it began to serve. */
  heardAt: number;
  readonly open: Map<Key, { open: number; held: number }>;
  readonly pods: PodReports;
  readonly times: ReportTimes;
}

/** Adds up what a shard's interceptors report, and tracks whether any traffic may have gone unseen. It reads no clock. */
export class MetricCollector {
  readonly #interceptors = new Map<string, Interceptor>();
  readonly #routes = new Map<Key, RouteActivity>();
  readonly #retentionMs: (key: Key) => number | undefined;
  readonly #longRequestMs: number;
  /** The last time at which a request may have gone unseen. */
  #lastGapAt: number;

  /** `retentionMs` returns how long a route object's load is needed, or undefined if there is no such object. */
  constructor(retentionMs: (key: Key) => number | undefined, now: number, longRequestMs = Infinity) {
    this.#retentionMs = retentionMs;
    this.#longRequestMs = longRequestMs;
    this.#lastGapAt = now;
  }

  /** Sets the interceptors that exist, each with whether it is serving. */
  setInterceptors(listed: ReadonlyMap<string, boolean>, now: number): void {
    this.#noteGaps(now);
    for (const [id, { state }] of this.#interceptors) {
      if (listed.has(id)) continue;
      // Even one that was not ready may have been finishing requests, which it will never report.
      if (state !== "exited") this.#lastGapAt = now;
      this.disconnected(id, now);
      this.#interceptors.delete(id);
    }
    for (const [id, serving] of listed) {
      const known = this.#interceptors.get(id);
      if (!known)
        this.#interceptors.set(id, {
          serving,
          state: "unheard",
          heardAt: now,
          open: new Map(),
          pods: new PodReports(),
          times: new ReportTimes(),
        });
      else if (serving && !known.serving && known.state !== "reporting") {
        Object.assign(known, { serving, state: "unheard", heardAt: now });
      } else known.serving = serving;
    }
  }

  record(id: string, message: LoadMessage, now: number): void {
    const interceptor = this.#interceptors.get(id);
    if (!interceptor) return;
    interceptor.pods.record(message, now);
    interceptor.times.record(message, now);
    if (
      "key" in message &&
      interceptor.pods.get(message.key)?.pods.some(({ oldestMs }) => oldestMs >= this.#longRequestMs)
    ) {
      this.#markActive(message.key, -Infinity);
      this.#routes.get(message.key)!.lastLongAt = now;
    }
    switch (message.type) {
      case "pods":
        return;
      case "hello":
        return this.#closeRequests(interceptor, now);
      case "wake": {
        this.#noteClient(message.key, message.client, now, now);
        const open = Math.max(message.held, interceptor.open.get(message.key)?.open ?? 0);
        if (message.held > 0) interceptor.open.set(message.key, { open, held: message.held });
        this.#markActive(message.key, now);
        return;
      }
      case "sample": {
        const { key, open, held, idleMs } = message;
        this.#noteClient(key, message.client, now - idleMs, now);
        if (open > 0) interceptor.open.set(key, { open, held });
        else interceptor.open.delete(key);
        return this.#markActive(key, now - idleMs).add(
          message,
          interceptor.times.place(message.spanMs, now),
          this.#retentionMs(key) ?? UNKNOWN_ROUTE_MS,
        );
      }
      case "tick":
        this.#noteGaps(now);
        interceptor.state = "reporting";
        interceptor.heardAt = now;
        return;
      case "bye":
        interceptor.state = "exited";
        return this.#closeRequests(interceptor, now);
    }
  }

  /** Records an activity query's answer about the requests that bypass the interceptors. */
  recordDirect(key: Key, { active, completeUntil }: DirectTraffic, now: number): void {
    this.#markActive(key, active ? now : -Infinity);
    this.#routes.get(key)!.queriedUntil = completeUntil;
  }

  /** Adds the load of such requests over the span that ends now. */
  recordDirectLoad(key: Key, { rate, concurrency }: DirectTraffic, spanMs: number, now: number): void {
    const load = { spanMs, arrivals: (rate * spanMs) / 1000, busyMs: concurrency * spanMs };
    this.#markActive(key, -Infinity).add(
      load,
      { from: now - spanMs, to: now },
      this.#retentionMs(key) ?? UNKNOWN_ROUTE_MS,
    );
  }

  /** The time up to which the activity queries have counted the requests of all these route objects. */
  queriedUntil(keys: readonly Key[]): number {
    return Math.min(...keys.map((key) => this.#routes.get(key)?.queriedUntil ?? -Infinity));
  }

  /** Call this when an interceptor has gone, and its requests with it. The requests of one that only hangs stay open. */
  disconnected(id: string, now: number): void {
    const interceptor = this.#interceptors.get(id);
    if (!interceptor) return;
    this.#closeRequests(interceptor, now);
    if (interceptor.state !== "reporting") return;
    interceptor.state = "unheard";
    this.#lastGapAt = now;
  }

  /** Since when no request can have gone unseen. Infinity while some may. */
  completeSince(now: number): number {
    this.#noteGaps(now);
    const { reporting, silent } = this.countInterceptors(now);
    return reporting > 0 && silent === 0 ? this.#lastGapAt : Infinity;
  }

  /** Counts the interceptors that report, and those that serve without reporting. */
  countInterceptors(now: number): { reporting: number; silent: number } {
    const counts = { reporting: 0, silent: 0 };
    for (const { serving, state, heardAt } of this.#interceptors.values()) {
      if (state === "reporting" && now - heardAt <= SILENCE_MS) counts.reporting++;
      else if (serving && state !== "exited") counts.silent++;
    }
    return counts;
  }

  activity(keys: readonly Key[], now: number): Activity {
    const total = { open: 0, held: 0, lastActiveAt: -Infinity };
    for (const key of keys) {
      const { lastActiveAt = -Infinity, client, firstClient } = this.#routes.get(key) ?? {};
      if (lastActiveAt > total.lastActiveAt)
        Object.assign(total, { lastActiveAt }, client && { client, firstClient });
      for (const { open } of this.#interceptors.values()) {
        total.open += open.get(key)?.open ?? 0;
        total.held += open.get(key)?.held ?? 0;
      }
    }
    return total.open > 0 ? { ...total, lastActiveAt: now } : total;
  }

  /** The requests of these route objects that have reached pods. A scale-in order is in the status of those in `ordered`. */
  podLoad(keys: readonly Key[], ordered: readonly Key[], now: number): PodLoad {
    const all = [...this.#interceptors.values()];
    // An interceptor that is no longer ready still gets requests for a while.
    const sending = all.filter(({ serving, state, heardAt }) =>
      state === "reporting" ? serving || now - heardAt <= SILENCE_MS : serving && state !== "exited",
    );
    const orders = new Set(sending.flatMap(({ pods }) => ordered.map((key) => pods.get(key)?.order)));
    return {
      ...sumByPod(
        all.flatMap(({ pods }) => keys.flatMap((key) => pods.get(key) ?? [])),
        now,
      ),
      lastLongAt: Math.max(...keys.map((key) => this.#routes.get(key)?.lastLongAt ?? -Infinity)),
      takesOrders: sending.every(({ pods }) => pods.takesOrders !== false),
      obeyed: orders.size === 1 ? [...orders][0] : undefined,
    };
  }

  /** When a request was last open for one of these route objects that no longer exists. */
  lastActiveOfDeleted(keys: readonly Key[], now: number): number {
    return this.activity(
      keys.filter((key) => this.#retentionMs(key) === undefined),
      now,
    ).lastActiveAt;
  }

  average(keys: readonly Key[], metric: Metric, window: Seconds): number {
    return keys.reduce((sum, key) => sum + (this.#routes.get(key)?.history.average(metric, window) ?? 0), 0);
  }

  /** Counts the requests in progress in the whole shard. */
  totalOpen(): number {
    const counts = this.#interceptors.values().flatMap(({ open }) => open.values());
    return counts.reduce((sum, { open }) => sum + open, 0);
  }

  /** Frees the load that is too old for any window, and that of deleted route objects. */
  sweep(now: number): void {
    for (const [key, { history, lastActiveAt }] of this.#routes) {
      const retentionMs = this.#retentionMs(key);
      if (retentionMs === undefined && now - lastActiveAt > UNKNOWN_ROUTE_MS) this.#routes.delete(key);
      else history.forgetBefore(now - (retentionMs ?? UNKNOWN_ROUTE_MS));
    }
  }

  /** A new interceptor that answers promptly leaves no gap, because its first report covers all that it has served. */
  #noteGaps(now: number): void {
    let anyAlive = false;
    for (const { serving, state, heardAt } of this.#interceptors.values()) {
      if (state === "exited") continue;
      if (now - heardAt <= SILENCE_MS) anyAlive = true;
      else if (serving) this.#lastGapAt = now;
    }
    if (!anyAlive) this.#lastGapAt = now;
  }

  /** Call this before the message is counted. An interceptor's snapshot may tell of an older request than another's did. */
  #noteClient(key: Key, client: ClientRequest | undefined, activeAt: number, now: number): void {
    if (!client) return;
    const { lastActiveAt, firstClient } = this.activity([key], now);
    const quietMs = activeAt - lastActiveAt;
    if (quietMs < -REPORT_INTERVAL_MS) return;
    this.#markActive(key, activeAt);
    Object.assign(this.#routes.get(key)!, {
      client,
      firstClient: quietMs > REPORT_INTERVAL_MS ? client : (firstClient ?? client),
    });
  }

  #closeRequests({ open, pods }: Interceptor, now: number): void {
    for (const key of open.keys()) this.#markActive(key, now);
    open.clear();
    pods.clear();
  }

  #markActive(key: Key, activeAt: number): LoadHistory {
    const route = this.#routes.get(key) ?? { history: new LoadHistory(), lastActiveAt: activeAt };
    route.lastActiveAt = Math.max(route.lastActiveAt, activeAt);
    this.#routes.set(key, route);
    return route.history;
  }
}
