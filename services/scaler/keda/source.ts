import { controllerOf, type Key } from "../../../shared/api/meta.ts";
import { SCALED_OBJECTS } from "../../../shared/api/resources.ts";
import { monotonic } from "../../../shared/runtime/clock.ts";
import { scaledWorkloadKey } from "../../../shared/kube/autoscalers.ts";
import type { Apps, Cluster } from "../apps.ts";
import { measure, type Windows } from "../load/demand.ts";
import type { LoadLedger } from "../load/ledger.ts";
import { hasPods } from "../situation.ts";
import type { KedaSource } from "./service.ts";

/** Gathers what KEDA's questions are answered from. All of it is in memory, so every replica can answer. */
export function kedaSource(
  { view, autoscalers }: Cluster,
  apps: Apps,
  ledger: LoadLedger,
  windows: Windows,
): KedaSource {
  return {
    totalOpen: () => ledger.totalOpen(),
    subject(key: Key, scaledObjectName: string) {
      const route = view.served(key)?.route;
      const app = apps.of(key);
      if (!route || !app) return undefined;
      const { situation, watchedSince } = app;
      const scaledObject = autoscalers.scaledObjects.find(SCALED_OBJECTS, route.namespace, scaledObjectName);
      const hpa =
        scaledObject &&
        autoscalers
          .of(scaledWorkloadKey(scaledObject))
          .hpas.find((candidate) => controllerOf(candidate)?.uid === scaledObject.metadata.uid);
      // A generated ScaledObject speaks for all of a workload's route objects. The user's has a trigger for each.
      const keys =
        situation.writer.kind === "foreign"
          ? situation.keys.filter((other) => other === key || apps.of(other) !== app)
          : situation.keys;
      const now = monotonic();
      return {
        ...ledger.activity(keys, now),
        now,
        route,
        scaledObject,
        completeSince: app.completeSince(ledger, now),
        hasPods: hasPods(situation),
        replicas: hpa?.status?.currentReplicas ?? 0,
        demands: () =>
          route.scaling.targets.map((target) =>
            measure(ledger, { keys, watchedSince }, target, windows, now),
          ),
      };
    },
  };
}
