/** One reconcile: wait for the caches, observe, plan, apply. */
import { splitKey, type Key } from "../../shared/api/meta.ts";
import { ENVIRONMENTS, NAMESPACES, TRAFFIC_SPLITS } from "../../shared/api/resources.ts";
import { hasStatus } from "../../shared/kube/error.ts";
import { compareVersions } from "../../shared/kube/version.ts";
import { monotonic, pause } from "../../shared/runtime/clock.ts";
import { messageOf, type Logger } from "../../shared/runtime/log.ts";
import { Applier, type Change } from "./apply.ts";
import { isSynced, storeOf, type Cluster } from "./cache/cluster.ts";
import type { Freshness } from "./freshness.ts";
import type { ControllerMetrics } from "./metrics.ts";
import type { Handler, ReconcileResult } from "./queue/worker.ts";
import { observeEnvironment } from "./reconcilers/environment/observe.ts";
import { planEnvironment } from "./reconcilers/environment/plan.ts";
import { observeNamespace } from "./reconcilers/grant/observe.ts";
import { planNamespace } from "./reconcilers/grant/plan.ts";
import { StaleError, type ReconcileContext, type Reconciler } from "./reconcilers/reconciler.ts";
import { observeRoute } from "./reconcilers/route/observe.ts";
import { planRoute } from "./reconcilers/route/plan.ts";
import { observeSplit } from "./reconcilers/split/observe.ts";
import { planSplit } from "./reconcilers/split/plan.ts";

export const reconcilers = {
  route: { observe: observeRoute, plan: planRoute },
  split: { observe: observeSplit, plan: planSplit },
  environment: { observe: observeEnvironment, plan: planEnvironment },
  grant: { observe: observeNamespace, plan: planNamespace },
};

const HAND_BACK_MS = 250;
const OWN_WRITES_POLL_MS = 4;
const OWN_WRITES_TIMEOUT_MS = 1000;

/** Gives the queue its handler, which runs one reconcile and counts it. */
export function reconcileHandler(
  context: Omit<ReconcileContext, "signal">,
  freshness: Freshness,
  metrics: ControllerMetrics,
  log: Logger,
): Handler {
  return async (key, job) => {
    const { kind, namespace } = splitKey(key);
    if (!(await freshness.reached(namespace, job))) return { requeueAfterMs: HAND_BACK_MS };

    const run = { ...context, signal: job.signal };
    const applier = new Applier(run);
    const outcome = await countReconcile(metrics, log, kind, key, applier, () =>
      reconcile(run, key, applier),
    );
    await waitForOwnWrites(run, applier.changes);
    return outcome;
  };
}

/** Runs one reconcile, counts and logs its result, and turns an error into a retry. */
export async function countReconcile(
  metrics: ControllerMetrics,
  log: Logger,
  kind: string,
  key: Key,
  applier: Applier,
  run: () => Promise<ReconcileResult>,
): Promise<ReconcileResult> {
  const began = monotonic();
  let result = "success";
  const outcome = await run().catch((error: unknown): ReconcileResult => {
    result = error instanceof StaleError || hasStatus(error, 404, 409) ? "conflict" : "error";
    log[result === "error" ? "warn" : "debug"]({ key }, `reconcile failed: ${messageOf(error)}`);
    return { failed: true };
  });
  if (result === "success" && outcome.failed) result = "retry";
  metrics.reconciles.inc({ kind, result });
  metrics.reconcileDuration.observe((monotonic() - began) / 1000);
  log.debug(
    { key, result, changes: applier.changes.map((each) => `${each.key} ${each.verb}`) },
    "reconciled",
  );
  return outcome;
}

/**
 * Brings the cluster one step closer to what a key's object asks for, whatever event led here. It may stop at any point,
 * by throwing or by a crash, and the next reconcile goes on from there.
 */
export async function reconcile(
  context: ReconcileContext,
  key: Key,
  applier: Applier,
): Promise<ReconcileResult> {
  const { cluster } = context;
  const { kind, namespace } = splitKey(key);
  // A shard can decide nothing without its Shard object. When that appears, every key is enqueued again.
  const self = cluster.peers.get(cluster.config.shard.name);
  if (!self) return {};
  // While a watch is down, an object that its cache lacks may still exist.
  if (!isSynced(cluster, namespace)) throw new StaleError("a watch is down");

  const reconciler = reconcilerOf(kind);
  const observed = await reconciler.observe(context, key, self);
  return observed ? applier.apply((refusals) => reconciler.plan(observed, refusals)) : {};
}

function reconcilerOf(kind: string): Reconciler<unknown> {
  if (kind === NAMESPACES.kind) return reconcilers.grant;
  if (kind === ENVIRONMENTS.kind) return reconcilers.environment;
  return kind === TRAFFIC_SPLITS.kind ? reconcilers.split : reconcilers.route;
}

/** A key's next reconcile often follows at once. On a cache without these writes it would repeat them, and get 409. */
export async function waitForOwnWrites(
  { cluster, signal }: ReconcileContext,
  changes: readonly Change[],
): Promise<void> {
  const deadline = monotonic() + OWN_WRITES_TIMEOUT_MS;
  while (!changes.every((change) => isCached(cluster, change)) && monotonic() < deadline && !signal.aborted)
    await pause(OWN_WRITES_POLL_MS, signal);
}

function isCached(cluster: Cluster, { verb, resource, key, object }: Change): boolean {
  const cached = storeOf(cluster, resource).get(key);
  // A patch can take an object out of its watch's label selector.
  if (!cached) return verb !== "created";
  const order = compareVersions(cached.metadata.resourceVersion, object.metadata.resourceVersion);
  return verb === "deleted" ? order > 0 : order >= 0;
}
