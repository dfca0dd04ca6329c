import { controllerOf } from "../../../shared/api/meta.ts";
import { SCALED_OBJECTS } from "../../../shared/api/resources.ts";
import type { ScalingSettings } from "../../../shared/config/scaling.ts";
import { scaledWorkloadKey } from "../../../shared/kube/autoscalers.ts";
import { appKeyOf, limitTargets } from "../../../shared/model/app.ts";
import { monotonic } from "../../../shared/runtime/clock.ts";
import type { AppTracker, Caches } from "../app-tracker.ts";
import type { MetricCollector } from "../collector/metric-collector.ts";
import { completeSince, measureLoad } from "../collector/windows.ts";
import { mayLosePods } from "../policy/sleep-gate.ts";
import type { KedaSource } from "./service.ts";

/** Gathers what KEDA's calls are answered from. All of it is in memory, so every scaler replica can answer. */
export function kedaSource(
  { view, autoscalers }: Caches,
  apps: AppTracker,
  collector: MetricCollector,
  settings: ScalingSettings,
  propagationDelayMs = 0,
): KedaSource {
  return {
    totalOpen: () => collector.totalOpen(),
    snapshot(key, scaledObjectName) {
      const route = view.served(key)?.route;
      const app = route && apps.get(appKeyOf(route))?.app;
      if (!route || !app) return undefined;
      const scaledObject = autoscalers.scaledObjects.find(SCALED_OBJECTS, route.namespace, scaledObjectName);
      const hpas = scaledObject ? autoscalers.of(scaledWorkloadKey(scaledObject)).hpas : [];
      const hpa = hpas.find((candidate) => controllerOf(candidate)?.uid === scaledObject?.metadata.uid);
      // A generated ScaledObject has one trigger for the whole App. The user's has one for each route object.
      const withOwnTrigger = new Set(app.writer.kind === "foreign" ? app.routes.map((own) => own.key) : []);
      const trafficKeys = app.trafficKeys.filter((other) => other === key || !withOwnTrigger.has(other));
      const now = monotonic();
      const targets = limitTargets(route.scaling.targets, app.maxConcurrency);
      return {
        ...collector.activity(trafficKeys, now),
        now,
        route: { ...route, scaling: { ...route.scaling, targets } },
        scaledObject,
        completeSince: completeSince(collector, app, now),
        pods: app.pods,
        stayAwake: app.stayAwake,
        awaitsInterceptors: !mayLosePods(app, collector, propagationDelayMs),
        readySince: app.readySince,
        lastReadyAt: app.lastReadyAt,
        watchedSince: app.watchedSince,
        startTimeoutMs: settings.startTimeout,
        replicas: hpa?.status?.currentReplicas ?? 0,
        wakeReplicas: app.writer.kind === "keda" ? app.settings?.wakeReplicas : undefined,
        loads: () =>
          targets.map((target) => measureLoad(collector, { ...app, trafficKeys }, target, settings, now)),
      };
    },
  };
}
