import type { Key } from "../../../shared/api/meta.ts";
import { findServicePort } from "../../../shared/kube/backends.ts";
import type { DirectRoutes } from "../../../shared/kube/direct-routes.ts";
import { serviceKeyOf } from "../../../shared/model/app.ts";
import { frontsOwnService } from "../../../shared/model/front-service.ts";
import type { ServedRoutes } from "../../../shared/model/served-route.ts";
import { REPORT_INTERVAL_MS } from "../../../shared/protocol/load-stream.ts";
import { monotonic } from "../../../shared/runtime/clock.ts";
import { MultiMap } from "../../../shared/runtime/multimap.ts";
import type { ActivityPoller } from "./activity-poller.ts";
import { type DirectTraffic, seriesNames, trafficOf } from "./activity-source.ts";
import type { MetricCollector } from "./metric-collector.ts";

export interface DirectTrafficParts {
  readonly poller: ActivityPoller;
  readonly view: ServedRoutes;
  readonly directRoutes: DirectRoutes;
  readonly collector: MetricCollector;
  /** Whether the App of a route object has a ready pod. */
  readonly isAwake: (routeKey: Key) => boolean;
  /** Called after the collector has recorded traffic for a route object. */
  readonly onLoad: (routeKey: Key) => void;
}

/** Gives the collector what the activity queries say of the apps behind their own front Services, until the signal aborts. */
export async function collectDirectTraffic(parts: DirectTrafficParts, signal: AbortSignal): Promise<void> {
  const { poller, view, directRoutes, collector, isAwake, onLoad } = parts;
  const users = new MultiMap<string, Key>();
  const queryOf = (served: ReturnType<ServedRoutes["served"]>): string | undefined =>
    served && frontsOwnService(served.route) ? served.route.front.activity : undefined;
  const busy = new Map<Key, DirectTraffic & { query: string }>();
  const follow: Parameters<ServedRoutes["onChange"]>[0] = (key, now, before) => {
    const [query, former] = [queryOf(now), queryOf(before)];
    if (query === former) return;
    if (former) users.delete(former, key);
    if (query) users.add(query, key);
    busy.delete(key);
  };
  for (const served of view.allServed()) follow(served.route.key, served, undefined);
  view.onChange(follow);

  poller.onAnswers((query, answers, before) => {
    for (const key of users.get(query)) {
      const { route } = view.served(key)!;
      busy.delete(key);
      // The interceptors see all requests of a sleeping app. A count that arrives late must not wake it.
      if (!isAwake(key)) continue;
      const service = directRoutes.service(serviceKeyOf(route));
      const port = service && findServicePort(service, route.target.port);
      const names = seriesNames(
        poller.queries.get(query)!,
        route,
        port,
        directRoutes.to(serviceKeyOf(route)),
      );
      const traffic = trafficOf(names, answers, before);
      collector.recordDirect(key, traffic, monotonic());
      if (traffic.rate + traffic.concurrency > 0) busy.set(key, { ...traffic, query });
      if (traffic.active) onLoad(key);
    }
  });

  // The last answer stands for the load of each second until the next.
  let recordedAt = monotonic();
  const holdLoad = (): void => {
    const spanMs = monotonic() - recordedAt;
    recordedAt += spanMs;
    for (const [key, traffic] of busy) {
      if (poller.whyMissing(traffic.query)) busy.delete(key);
      else collector.recordDirectLoad(key, traffic, spanMs, recordedAt);
    }
  };
  const timer = setInterval(holdLoad, REPORT_INTERVAL_MS);
  // Without a Prometheus, this returns at once.
  await poller.run(() => new Set(users.keys()), signal).finally(() => clearInterval(timer));
}
