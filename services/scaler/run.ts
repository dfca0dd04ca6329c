/**
 * Wires the scaler together:
 *
 *   interceptors ─► Scraper ─► MetricCollector ─┐            ┌─► Waker ───────────────┬─► /scale, conditions
 *   Prometheus ───► ActivityPoller ─┘           ├─► policy/ ─┼─► Autoscaler (leader) ─┤
 *   informers ────► AppTracker ─────────────────┤            ├─► EnvironmentScalers ──┘
 *              └──► EnvironmentTracker ─────────┘            └─► KedaService ───────────► KEDA
 *
 * Every scaler replica can scale an App up from zero, and answers KEDA. Only the leader scales an App further, or down.
 */
import type { Key } from "../../shared/api/meta.ts";
import { COMPACT_SCALER_PORT, componentName, SCALER_PORT } from "../../shared/api/names.ts";
import { DirectRoutes } from "../../shared/kube/direct-routes.ts";
import { eventRecorder } from "../../shared/kube/events.ts";
import { LeaderElection } from "../../shared/kube/leader-election.ts";
import { SCALER_PROBE_PORT } from "../../shared/protocol/app-report.ts";
import { probes, serveAdmin } from "../../shared/runtime/admin-server.ts";
import { monotonic, repeat, untilAborted } from "../../shared/runtime/clock.ts";
import type { ServiceContext } from "../../shared/service/run-service.ts";
import { AppTracker } from "./app-tracker.ts";
import { ActivityPoller } from "./collector/activity-poller.ts";
import { collectDirectTraffic } from "./collector/direct-traffic.ts";
import { MetricCollector } from "./collector/metric-collector.ts";
import { Scraper } from "./collector/scraper.ts";
import { retentionFor } from "./collector/windows.ts";
import { EnvironmentTracker } from "./environment-tracker.ts";
import { serveKeda } from "./keda/server.ts";
import { KedaService } from "./keda/service.ts";
import { kedaSource } from "./keda/source.ts";
import { scalerMetrics, setAppGauges, setStateGauges } from "./metrics.ts";
import type { TrackedApp } from "./policy/scale-cache.ts";
import { type FindSummary, reportRoutes } from "./reports.ts";
import { Autoscaler } from "./targets/autoscaler.ts";
import { TargetClient } from "./targets/client.ts";
import { EnvironmentScalers } from "./targets/environment-scalers.ts";
import { FairLimiter } from "../../shared/runtime/fair-limiter.ts";
import { wakeIfStranded } from "./targets/release.ts";
import { Waker } from "./targets/waker.ts";
import { waitForAccess } from "../../shared/kube/wait-for-access.ts";

/** The scaler's Lease lasts longer than the controller's, since wake-ups need no leader and a new one reads every workload. */
const LEASE_FACTOR = 2.5;
const HOUSEKEEPING_MS = 5000;

export async function run(context: ServiceContext): Promise<void> {
  const { config, components, shard, namespace, pod, kube, informers, readiness, log, signal } = context;
  const { scaling, selector } = config;
  const name = componentName(shard, "scaler");
  const metrics = scalerMetrics(context.metrics);
  let findSummary: FindSummary | undefined;
  const admin = { ...probes(readiness.whyNotReady), ...reportRoutes(() => findSummary) };
  await serveAdmin(SCALER_PROBE_PORT, admin, log, signal);

  const { shard: watch, autoscalers, slices } = informers;
  const directRoutes = new DirectRoutes(informers.routes, informers.services);
  const scraper = new Scraper(context, watch.view);
  const synced = Promise.all([informers.waitForCacheSync(), scraper.waitForCacheSync()]);
  await Promise.race([synced, untilAborted(signal)]);
  await waitForAccess(context, watch.watches, selector.namespaces);
  if (signal.aborted) return;

  // In: the Apps and their activity.
  const activity = new ActivityPoller(scaling.activity, log);
  const caches = { view: watch.view, peers: watch.peers, autoscalers, slices, directRoutes, activity };
  const apps = new AppTracker(caches, scaling);
  const collector = new MetricCollector(
    (key) => {
      const routes = apps.byTraffic(key).flatMap(({ app }) => app.routes);
      return retentionFor(routes, scaling);
    },
    monotonic(),
    scaling.longRequest,
  );
  const environments = new EnvironmentTracker(caches, apps, collector, scaling.wakeOnRelease);

  // Out: writes to the API server, and answers to KEDA.
  const client = new TargetClient(kube, eventRecorder(kube, name, log), metrics, log);
  const waker = new Waker(collector, client);
  const keda = new KedaService(
    kedaSource(caches, apps, collector, scaling, config.frontServices.propagationDelay),
    scaling,
  );
  const election = new LeaderElection(context, {
    namespace,
    name,
    pod,
    leaseDurationMs: LEASE_FACTOR * config.leaderElection.leaseDuration,
    owner: () => scraper.interceptorService(),
  });
  const parts = { config, apps, environments, collector, client, limiter: new FairLimiter(), election };
  let autoscaler: Autoscaler | undefined;
  const environmentScalers = new EnvironmentScalers({ ...parts, urgentLimiter: new FairLimiter() });
  election.onElected((term) => {
    const leader = (autoscaler = new Autoscaler(parts, term));
    findSummary = (key) =>
      environmentScalers.summaryOf(key) ??
      apps
        .byTraffic(key)
        .map((tracked) => leader.scalerOf(tracked)?.summary(monotonic()))
        .find(Boolean);
    environmentScalers.reconcileAll();
    term.addEventListener("abort", () => {
      findSummary = undefined;
      environmentScalers.reconcileAll();
    });
  });

  const notifyTargets = (tracked: TrackedApp): void => {
    void waker.wakeIfNeeded(tracked);
    autoscaler?.loadReported(tracked);
    for (const { key } of tracked.app.routes) keda.notify(key);
  };
  apps.onChange(notifyTargets);
  const onLoad = (key: Key): void => {
    environmentScalers.loadReported(key);
    apps.byTraffic(key).forEach(notifyTargets);
  };
  scraper.onLoad(onLoad);
  scraper.start(collector);
  const isAwake = (key: Key): boolean => apps.byTraffic(key).some(({ app }) => app.pods === "ready");
  void collectDirectTraffic(
    { poller: activity, view: watch.view, directRoutes, collector, isAwake, onLoad },
    signal,
  );

  const releases = new Set<Promise<void>>();
  const onReleased = (tracked: TrackedApp): void => {
    if (!scaling.wakeOnRelease) return;
    const release = wakeIfStranded(tracked, parts, { autoscalers, view: watch.view }, context);
    releases.add(release);
    void release.then(() => {
      releases.delete(release);
      // If a new route object has brought the App back, that App knows nothing of the write.
      apps.invalidate(tracked.app.key);
    });
  };
  apps.onRemoved(onReleased);
  apps.onAbandoned(onReleased);

  context.metrics.beforeScrape(() => {
    const now = monotonic();
    metrics.leader.set(Number(election.isLeader));
    metrics.kedaStreams.set(keda.openStreams);
    for (const [state, count] of Object.entries(collector.countInterceptors(now))) {
      metrics.interceptors.set({ state }, count);
    }
    metrics.activityUp.reset();
    for (const [query, hasData] of activity.status()) metrics.activityUp.set({ query }, Number(hasData));
    const scalers = [...(autoscaler?.scalers() ?? [])];
    const summaries = scalers.flatMap((scaler) => scaler.summary(now) ?? []);
    setAppGauges(metrics, scalers, now);
    setStateGauges(metrics, [...summaries, ...environmentScalers.summaries()], Date.now());
  });

  await serveKeda(
    keda,
    { port: components.includes("interceptor") ? COMPACT_SCALER_PORT : SCALER_PORT },
    signal,
  );
  readiness.markReady("scaler");
  const housekeeping = repeat(HOUSEKEEPING_MS, signal, () => {
    collector.sweep(monotonic());
    apps.checkSync();
    // No request and no change repeats a failed wake-up of these Apps.
    for (const tracked of apps.all()) if (tracked.app.stayAwake) void waker.wakeIfNeeded(tracked);
  });
  await Promise.all([election.run(), housekeeping]);
  await Promise.all([...releases, environmentScalers.stop()]);
}
