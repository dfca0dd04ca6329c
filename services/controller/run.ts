import { controlledBy, type Problem } from "../../shared/api/meta.ts";
import { ADMIN_PORT, componentName, SYSTEM_NAMESPACE } from "../../shared/api/names.ts";
import { SHARDS } from "../../shared/api/resources.ts";
import type { Shard } from "../../shared/api/shard.ts";
import { eventRecorder } from "../../shared/kube/events.ts";
import { ScaleClient } from "../../shared/kube/scale.ts";
import { LeaderElection } from "../../shared/kube/leader-election.ts";
import { findSchemaProblem } from "../../shared/model/http-route-schema.ts";
import { probes, serveAdmin } from "../../shared/runtime/admin-server.ts";
import type { ServiceContext } from "../../shared/service/run-service.ts";
import { repeat, untilAborted } from "../../shared/runtime/clock.ts";
import { connectRedis, readRedisSecret } from "./queue/connection.ts";
import { WorkQueue } from "./queue/work-queue.ts";
import { interceptorPods } from "../../shared/protocol/interceptor-pods.ts";
import { watchCluster, type Cluster } from "./cache/cluster.ts";
import { Freshness } from "./freshness.ts";
import { controllerMetrics, type ControllerMetrics } from "./metrics.ts";
import { FrontEventHandlers } from "./reconcilers/front-service/event-handlers.ts";
import { FrontLoop } from "./reconcilers/front-service/loop.ts";
import { objectStates } from "./reconcilers/shard/object-states.ts";
import { reconcileShardStatus } from "./reconcilers/shard/loop.ts";
import type { Health } from "./reconcilers/shard/plan.ts";
import type { ReconcileContext } from "./reconcilers/reconciler.ts";
import { askInterceptors } from "./reconcilers/route/interceptors.ts";
import { WorkloadChecks } from "./cache/workload-checks.ts";
import { EventHandlers } from "./event-handlers.ts";
import { reconcileHandler } from "./reconcile.ts";

const OVERDUE_CHECK_MS = 1000;

/** Watches fill the caches, the leader turns their changes into jobs, and every replica reconciles those. */
export async function run(context: ServiceContext): Promise<void> {
  const { config, components, shard, pod, kube, informers, readiness, log, signal } = context;
  const metrics = controllerMetrics(context.metrics);
  // In a compact shard, the interceptor has this port and answers the probes.
  if (!components.includes("interceptor"))
    await serveAdmin(ADMIN_PORT, probes(readiness.whyNotReady), log, signal);

  const watch = watchCluster(context);
  const { cluster } = watch;
  const slices = informers.interceptors;
  await Promise.race([watch.waitForCacheSync(), untilAborted(signal)]);
  if (signal.aborted) return;
  const ownShard = (): Shard | undefined => cluster.shards.find(SHARDS, SYSTEM_NAMESPACE, shard);
  if (!ownShard())
    log.warn(`waiting for Shard ${shard} in ${SYSTEM_NAMESPACE}, which the shard's Helm release creates`);
  const watchProblems = (): Problem[] =>
    [...watch.watches(), ...slices.watches].flatMap(({ problem }) => problem ?? []);

  const scales = new ScaleClient(kube);
  const workloads = new WorkloadChecks(scales);
  const reconcileContext: Omit<ReconcileContext, "signal"> = {
    cluster,
    kube,
    askInterceptors: (key) => askInterceptors(interceptorPods(slices), key),
    readNamespace: watch.readNamespace,
    findHttpRoutes: (parent, runSignal) => watch.routeFinder.find(parent, runSignal),
    checkWorkload: (workload, runSignal) => workloads.check(workload, runSignal),
    readReplicas: (workload, runSignal) => scales.replicasIfScalable(workload, runSignal),
    recordEvent: eventRecorder(kube, componentName(shard, "controller"), log),
    countHandover: (stage) => metrics.handovers.inc({ stage }),
    sharedWrites: new Map(),
  };
  const freshness = new Freshness(context, watch.watches, informers.scope);
  const queue = new WorkQueue({
    shard,
    log,
    connect: async () => connectRedis(config.redis, await readRedisSecret(process.env.REDIS_SECRET_DIR)),
    concurrency: config.controller.concurrency,
    marks: () => freshness.marks(),
    handler: reconcileHandler(reconcileContext, freshness, metrics, log),
    onLockWait: (ms) => metrics.lockWaits.observe(ms / 1000),
  });

  const election = new LeaderElection(context, {
    namespace: SYSTEM_NAMESPACE,
    name: componentName(shard, "controller"),
    pod,
    leaseDurationMs: config.leaderElection.leaseDuration,
    needsOwner: true,
    owner: () => {
      const owner = ownShard();
      return owner && controlledBy(owner);
    },
  });
  const handlers = new EventHandlers(cluster, (key) => {
    if (election.isLeader) queue.add(key);
  });
  handlers.enqueueAll();
  queue.onReset(() => handlers.enqueueAll());
  // Workers hand jobs back while the leader's marks are of another width, and only a new job publishes those.
  informers.scope.onWidthChange(() => queueMicrotask(() => handlers.enqueueAll()));
  const frontParts = {
    handlers: new FrontEventHandlers(cluster, slices),
    interceptors: () => (slices.isSynced() && ownShard() ? interceptorPods(slices) : undefined),
    isLeader: () => election.isLeader,
    metrics,
    log,
  };
  election.onElected((term) => {
    void new FrontLoop({ ...reconcileContext, signal: term }, frontParts).run();
    queue.forgetMarks();
    void repeat(config.controller.resyncPeriod, term, () => handlers.enqueueAll());
    void repeat(OVERDUE_CHECK_MS, term, () => handlers.enqueueOverdue());
    const health = (): Health => ({
      interceptorReady:
        interceptorPods(slices).some(({ ready }) => ready) || (slices.isSynced() ? false : undefined),
      problems: [
        ...watchProblems(),
        queue.problem,
        findSchemaProblem(cluster.routeSchema.current, config.gateway),
      ].filter((problem) => problem !== undefined),
    });
    void reconcileShardStatus({ ...reconcileContext, signal: term }, health, log);
  });

  context.metrics.beforeScrape(async () => {
    metrics.leader.set(Number(election.isLeader));
    metrics.failingWatches.set(watchProblems().length);
    await measure(metrics, cluster, queue);
  });
  // Redis is no part of readiness: a controller that waits for it and says so is doing its job.
  readiness.markReady("controller");
  await Promise.all([election.run(), queue.run(signal)]);
}

async function measure(metrics: ControllerMetrics, cluster: Cluster, queue: WorkQueue): Promise<void> {
  for (const [state, keys] of Object.entries(objectStates(cluster)))
    metrics.objects.set({ state }, keys.length);
  metrics.deadPeers.reset();
  for (const { name, alive } of cluster.peers.all) if (!alive) metrics.deadPeers.set({ peer: name }, 1);
  const [depth, policy] = await Promise.all([queue.depth(), queue.evictionPolicy()]);
  metrics.evictionPolicy.reset();
  if (policy) metrics.evictionPolicy.set({ policy }, 1);
  metrics.redisUp.set(Number(depth !== undefined));
  metrics.redisError.reset();
  if (queue.problem) metrics.redisError.set({ cause: queue.problem.cause }, 1);
  metrics.oldestJob.set((depth?.oldestMs ?? 0) / 1000);
  metrics.queueDepth.reset();
  if (depth)
    for (const state of ["waiting", "active", "delayed"] as const)
      metrics.queueDepth.set({ state }, depth[state]);
}
