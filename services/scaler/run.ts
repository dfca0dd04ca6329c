/**
 * The scaler. Interceptors' reports go into the ledger, and the cluster's objects into apps. From those two, every
 * replica wakes apps and answers KEDA, and the leader makes all other changes.
 */
import { componentName, SCALER_PORT } from "../../shared/api/names.ts";
import { watchEndpointSlices } from "../../shared/kube/backends.ts";
import { LeaderElection } from "../../shared/kube/leader-election.ts";
import { eventRecorder } from "../../shared/kube/events.ts";
import { probes, serveAdmin } from "../../shared/runtime/admin-server.ts";
import type { ServiceContext } from "../../shared/service/run-service.ts";
import { monotonic, repeat } from "../../shared/runtime/clock.ts";
import { watchAutoscalers } from "../../shared/kube/autoscalers.ts";
import { ScaleClient } from "../../shared/kube/scale.ts";
import { watchShard } from "../../shared/ownership/shard-informers.ts";
import type { App } from "./app.ts";
import { Apps } from "./apps.ts";
import { setAppGauges } from "./gauges.ts";
import { serveKeda } from "./keda/server.ts";
import { KedaService } from "./keda/service.ts";
import { kedaSource } from "./keda/source.ts";
import { reachOf } from "./load/demand.ts";
import { LoadDialer } from "./load/dialer.ts";
import { LoadLedger } from "./load/ledger.ts";
import { LoadSources } from "./load/sources.ts";
import { scalerMetrics } from "./metrics.ts";
import { Actuator } from "./native/actuator.ts";
import { Autoscaler } from "./native/autoscaler.ts";
import { wakeIfStranded } from "./native/release.ts";
import { Reporter } from "./native/reporter.ts";
import { Turns } from "./native/turns.ts";
import { Waker } from "./native/waker.ts";

const PROBE_PORT = 9091;
/** Wake-ups need no leader, and each new term reads every workload again. So a steady lead is worth more than a quick change. */
const LEASE_FACTOR = 2.5;
const HOUSEKEEPING_MS = 5000;

export async function run(context: ServiceContext): Promise<void> {
  const { config, shard, namespace, pod, kube, log, signal } = context;
  const { scaling, selector } = config;
  const name = componentName(shard, "scaler");
  const metrics = scalerMetrics(context.metrics);
  let whyNotReady: string | undefined = "reading the cluster";
  await serveAdmin(
    PROBE_PORT,
    probes(() => whyNotReady),
    log,
    signal,
  );

  const watch = watchShard(context);
  const autoscalers = watchAutoscalers(context, selector.namespaces);
  const slices = watchEndpointSlices(context, selector.namespaces);
  const sources = new LoadSources(context, watch.view);
  await Promise.all([watch, autoscalers, slices, sources].map((cache) => cache.waitForCacheSync()));
  if (signal.aborted) return;

  const cluster = { view: watch.view, peers: watch.peers, autoscalers, slices };
  const apps = new Apps(cluster, scaling.mode);
  const ledger = new LoadLedger(
    (key) =>
      reachOf(
        apps.counting(key).flatMap((app) => app.targets),
        scaling,
      ),
    monotonic(),
  );

  const recordEvent = eventRecorder(kube, name, log);
  const actuator = new Actuator(new ScaleClient(kube), recordEvent, metrics, log);
  const reporter = new Reporter(apps, kube, recordEvent, metrics, log);
  const waker = new Waker(ledger, actuator);
  const keda = new KedaService(kedaSource(cluster, apps, ledger, scaling), scaling);
  const turns = new Turns();

  const leaseDurationMs = LEASE_FACTOR * config.leaderElection.leaseDuration;
  const election = new LeaderElection(context, {
    namespace,
    name,
    pod,
    leaseDurationMs,
    owner: () => sources.service(),
  });
  let autoscaler: Autoscaler | undefined;
  election.onElected((term) => {
    const isLeader = (): boolean => election.isLeader;
    autoscaler = new Autoscaler({ config, apps, ledger, actuator, reporter, turns, isLeader }, term);
  });

  const attend = (app: App): void => {
    waker.consider(app);
    autoscaler?.stir(app);
    for (const { route } of app.situation.members) keda.notify(route.key);
  };
  apps.onChange(attend);
  const dialer = new LoadDialer(ledger, (key) => apps.counting(key).forEach(attend), log, signal);
  sources.subscribe((listed) => dialer.follow(listed));

  const releases = new Set<Promise<void>>();
  apps.onRemoved((app) => {
    if (!scaling.wakeOnRelease) return;
    const release = wakeIfStranded(app, { apps, autoscalers, actuator, turns, kube, log, signal });
    releases.add(release);
    void release.then(() => releases.delete(release));
  });

  context.metrics.beforeScrape(() => {
    const now = monotonic();
    metrics.leader.set(Number(election.isLeader));
    metrics.kedaStreams.set(keda.openStreams);
    for (const [state, count] of Object.entries(ledger.census(now)))
      metrics.interceptors.set({ state }, count);
    setAppGauges(metrics, autoscaler?.courses() ?? [], ledger, scaling, now);
  });

  await serveKeda(keda, `[::]:${SCALER_PORT}`, signal).catch(() =>
    serveKeda(keda, `0.0.0.0:${SCALER_PORT}`, signal),
  );
  whyNotReady = undefined;
  const housekeeping = repeat(HOUSEKEEPING_MS, signal, () => {
    ledger.sweep(monotonic());
    apps.followSync();
  });
  await Promise.all([election.run(), housekeeping]);
  await Promise.all(releases);
}
