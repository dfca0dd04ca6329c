import { once } from "node:events";
import { networkInterfaces } from "node:os";
import { ADMIN_PORT, MIRROR_PORT, PROXY_PORT, SLOTS_PORT, TLS_PORT } from "../../shared/api/names.ts";
import type { InterceptorSettings } from "../../shared/config/interceptor.ts";
import { interceptorPods } from "../../shared/protocol/interceptor-pods.ts";
import { probes, serveAdmin } from "../../shared/runtime/admin-server.ts";
import { repeat, untilAborted } from "../../shared/runtime/clock.ts";
import { type Logger, messageOf } from "../../shared/runtime/log.ts";
import type { ServiceContext } from "../../shared/service/run-service.ts";
import { adminRoutes, departureRoutes, frontPortRoutes } from "./admin.ts";
import { Limits } from "./control/limits.ts";
import { relayCluster } from "./control/relay/cluster.ts";
import { askSiblings } from "./control/relay/siblings.ts";
import { ScaleInOrders } from "./control/scale-in.ts";
import { drainingMatches, syncRoutes } from "./control/sync-routes.ts";
import { Certificates } from "./downstream/certificates.ts";
import { FrontPorts } from "./front-ports.ts";
import { checkParserBinding } from "./http/llhttp-check.ts";
import { runScavenger } from "./memory/scavenger.ts";
import { DEFAULT_CONTAINER_LIMIT } from "./memory/sizes.ts";
import { interceptorMetrics } from "./metrics.ts";
import { ProxyServer } from "./server.ts";
import { slotsCluster } from "./slots/cluster.ts";
import { slotsServer } from "./slots/slots-port.ts";
import { Slots } from "./slots/slots.ts";
import { LoadReporter } from "./stats/load-reporter.ts";
import { startOpenTelemetry } from "./telemetry/start-opentelemetry.ts";
import { Telemetry } from "./telemetry/telemetry.ts";
import { waitForAccess } from "../../shared/kube/wait-for-access.ts";
import type { Watch } from "../../shared/kube/watch.ts";

/** TLS files are polled, because Kubernetes updates a mounted Secret by a symlink swap that file watches miss. */
const RELOAD_INTERVAL_MS = 2000;
/** The last export must fit in the 5 s that the chart's grace period leaves after the drain. */
const LAST_EXPORT_TIMEOUT_MS = 3000;

export async function run(context: ServiceContext): Promise<void> {
  const { config, informers, readiness, log, signal: stopping } = context;
  const settings = config.interceptor;
  checkParserBinding();
  const openTelemetry = await startOpenTelemetry(settings, context);
  // The load stream and the admin port go on until the last request has finished.
  const drained = new AbortController();
  const closed = new AbortController();

  const { shard, interceptors, services, slices } = informers;
  let readyInterceptors = 1;
  const slotPeers = slotsCluster(config.shard.name, interceptors, shard.shards);
  const slots = new Slots(slotPeers, log);
  // The port opens before any other is dialled, so that of two interceptors which start together, one finds the other.
  await once(slotsServer(slots, slotPeers).listen({ port: SLOTS_PORT, signal: closed.signal }), "listening");
  const onRosterChange = (): void => {
    readyInterceptors = interceptorPods(interceptors).filter(({ ready }) => ready).length;
    slots.onRosterChange();
  };
  interceptors.onChange(onRosterChange);
  if (interceptors.size > 0) onRosterChange();
  const loadReporter = new LoadReporter(drained.signal);
  const certificates = settings.tls.enabled ? new Certificates(settings.tls, log) : undefined;
  const server = new ProxyServer({
    settings,
    stores: informers,
    cluster: relayCluster(context, shard),
    slots,
    interceptors: () => readyInterceptors,
    loadReporter,
    telemetry: new Telemetry(log, settings.accessLog, openTelemetry?.tracing),
    certificates,
    drainPeriod: config.handover.drainPeriod,
    mirrorPort: MIRROR_PORT,
    // The chart sets this variable to the container's limit, in bytes.
    memoryLimit: Number(process.env.MEMORY_LIMIT) || DEFAULT_CONTAINER_LIMIT,
  });
  void runScavenger(server.memory, log, drained.signal);
  syncRoutes(server.router, shard, new Limits(config.shard.name, (shards) => slots.setNeeded(shards)));
  new ScaleInOrders(server, loadReporter).follow(shard.view);
  const quarantineMs = config.frontServices.portQuarantine;
  const frontPorts = new FrontPorts({ server, shard, slices, quarantineMs, log });
  interceptorMetrics(context.metrics, server);
  openTelemetry?.metrics?.start(() => server.stats());

  const admin = {
    ...probes(readiness.whyNotReady),
    ...adminRoutes(server.router, shard.splits, loadReporter),
    ...frontPortRoutes(() => frontPorts.ready()),
    ...departureRoutes(() => [...server.departures.values(), ...drainingMatches(shard)]),
  };
  await serveAdmin(ADMIN_PORT, admin, log, closed.signal);
  await keepTlsFilesLoaded(server, certificates, log, drained.signal);

  // The ports open only after the caches have synced. Until then, routes that exist would get 404.
  await Promise.race([informers.waitForCacheSync(), untilAborted(stopping)]);
  const watches = (): Watch[] => [...shard.watches(), ...services.watches, ...slices.watches];
  await waitForAccess(context, watches, config.selector.namespaces);
  if (!stopping.aborted && settings.relayPeriod > 0) {
    // This follows the sync, so that an object which leaves in between is known from one or the other.
    for (const departed of await askSiblings(interceptorPods(interceptors), log, stopping))
      server.router.addDeparture(departed);
  }
  if (!stopping.aborted) {
    await server.listeners.http.listen(PROXY_PORT);
    await server.listeners.mirror.listen(MIRROR_PORT);
    await server.listeners.tls?.listen(TLS_PORT);
    if (config.frontServices.enabled) await frontPorts.start();
    readiness.markReady("interceptor");
    log.info({ routes: server.router.routes.size }, "serving");

    await untilAborted(stopping);
    readiness.markNotReady("interceptor", "shutting down");
    await shutDown(server, frontPorts, settings.shutdown, log);
  }
  drained.abort();
  await openTelemetry?.shutdown(AbortSignal.timeout(LAST_EXPORT_TIMEOUT_MS));
  // The streams' `bye` has been written, and must be sent before their readers' connections close.
  await new Promise(setImmediate);
  closed.abort();
}

async function shutDown(
  server: ProxyServer,
  frontPorts: FrontPorts,
  settings: InterceptorSettings["shutdown"],
  log: Logger,
): Promise<void> {
  const addresses = Object.values(networkInterfaces()).flatMap((links = []) =>
    links.map(({ address }) => address),
  );
  await server.linger(settings, () => frontPorts.isListed(addresses));
  frontPorts.stop();
  const { drainTimeout } = settings;
  const deadline = drainTimeout > 0 ? AbortSignal.timeout(drainTimeout) : new AbortController().signal;
  await server.drain(deadline);
  if (deadline.aborted)
    log.warn("requests were cut off; interceptor.shutdown.drainTimeout gives them longer");
}

/** Throws if a TLS file is unusable at the start. After that, a bad file is logged and the last good one is kept. */
async function keepTlsFilesLoaded(
  { dialer }: ProxyServer,
  certificates: Certificates | undefined,
  log: Logger,
  signal: AbortSignal,
): Promise<void> {
  const { tls } = dialer.settings;
  if (certificates === undefined && !dialer.credentials.mounted) return;
  const reload = async (): Promise<void> => {
    await certificates?.reload();
    await dialer.credentials.reload();
  };
  await reload();
  if (certificates?.size === 0) {
    throw new Error(
      `interceptor.tls: no valid NAME.crt and NAME.key in ${tls.directory}; list a TLS Secret in interceptor.tls.secrets`,
    );
  }
  let reported: string | undefined;
  void repeat(RELOAD_INTERVAL_MS, signal, async () => {
    const problem = await reload().then(() => undefined, messageOf);
    if (problem !== undefined && problem !== reported) log.error(problem);
    reported = problem;
  });
}
