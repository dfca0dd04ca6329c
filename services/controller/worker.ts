import { splitKey } from "../../shared/api/meta.ts";
import { HTTP_ROUTES, ROUTE_RESOURCES, SCALED_OBJECTS, TRAFFIC_SPLITS } from "../../shared/api/resources.ts";
import { hasStatus } from "../../shared/kube/error.ts";
import { eventRecorder } from "../../shared/kube/events.ts";
import { messageOf } from "../../shared/runtime/log.ts";
import type { ServiceContext } from "../../shared/service/run-service.ts";
import { monotonic } from "../../shared/runtime/clock.ts";
import type { Handler, Outcome } from "./queue/runner.ts";
import { ScaleClient } from "../../shared/kube/scale.ts";
import type { InterceptorPod } from "../../shared/protocol/interceptor-pods.ts";
import { namespaceGrantResource } from "../../shared/ownership/shard-informers.ts";
import { componentName } from "../../shared/api/names.ts";
import type { Cluster, ClusterWatch } from "./cluster.ts";
import type { Freshness } from "./freshness.ts";
import { askInterceptors } from "./interceptors.ts";
import type { ControllerMetrics } from "./metrics.ts";
import { passApi, type StoreOf } from "./own-writes.ts";
import { StaleError, type Effects } from "./reconcile/pass.ts";
import { reconcile } from "./reconcile/reconcile.ts";
import { WorkloadChecks } from "./workloads.ts";

export interface WorkerParts {
  readonly watch: ClusterWatch;
  readonly freshness: Freshness;
  readonly interceptors: () => InterceptorPod[];
  readonly metrics: ControllerMetrics;
}

const HAND_BACK_MS = 250;

/** The queue's handler: all the I/O round one reconcile. */
export function reconcileHandler(
  context: ServiceContext,
  { watch, freshness, interceptors, metrics }: WorkerParts,
): Handler {
  const { log, shard } = context;
  const workloads = new WorkloadChecks(new ScaleClient(context.kube));
  const recordEvent = eventRecorder(context.kube, componentName(shard, "controller"), log);
  const storeOf = storesOf(watch.cluster);

  return async (key, run): Promise<Outcome> => {
    const { kind, namespace } = splitKey(key);
    if (!(await freshness.reached(namespace, run))) return { requeueAfterMs: HAND_BACK_MS };

    const began = monotonic();
    const { kube, settled } = passApi(context.kube, storeOf, run.signal);
    const effects: Effects = {
      kube,
      recordEvent,
      askInterceptors: (routeKey) => askInterceptors(interceptors(), routeKey),
      checkWorkload: (workload) => workloads.check(workload, run.signal),
      readNamespace: watch.readNamespace,
      countHandover: (stage) => metrics.handovers.inc({ stage }),
      now: () => new Date(),
    };
    let result = "success";
    const outcome = await reconcile(watch.cluster, effects, key).catch((error: unknown): Outcome => {
      result = error instanceof StaleError || hasStatus(error, 404, 409) ? "conflict" : "error";
      if (result === "error") log.warn({ key }, `reconcile failed: ${messageOf(error)}`);
      else log.debug({ key }, `reconcile was overtaken: ${messageOf(error)}`);
      return { failed: true };
    });
    if (result === "success" && outcome.failed) result = "retry";
    metrics.reconciles.inc({ kind, result });
    metrics.reconcileDuration.observe((monotonic() - began) / 1000);
    log.debug({ key, result }, "reconciled");
    await settled();
    return outcome;
  };
}

function storesOf({ view, routes, scaledObjects, splits, config }: Cluster): StoreOf {
  return (resource) => {
    if (ROUTE_RESOURCES.includes(resource)) return view.stores.objects;
    if (resource === HTTP_ROUTES) return routes.store;
    if (resource === SCALED_OBJECTS) return scaledObjects.autoscalers.scaledObjects;
    if (resource === TRAFFIC_SPLITS) return splits.store;
    return resource === namespaceGrantResource(config) ? view.stores.namespaceGrants : undefined;
  };
}
