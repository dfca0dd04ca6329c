import { ownerOf } from "../../../shared/api/names.ts";
import { routeResourceOf } from "../../../shared/api/resources.ts";
import type { RouteResource } from "../../../shared/api/route-resource.ts";
import type { Autoscalers } from "../../../shared/kube/autoscalers.ts";
import type { ShardView } from "../../../shared/ownership/shard-view.ts";
import { backoff, pause } from "../../../shared/runtime/clock.ts";
import { messageOf } from "../../../shared/runtime/log.ts";
import type { ServiceContext } from "../../../shared/service/run-service.ts";
import type { TrackedApp } from "../policy/scale-cache.ts";
import { wakeOnRelease } from "../policy/wake.ts";
import type { AutoscalerParts } from "./autoscaler.ts";

/** With their back-off, the attempts take about a minute. */
const ATTEMPTS = 12;

/** Gives a sleeping workload one replica after its last route object was deleted, released or abandoned. Every scaler replica tries. */
export async function wakeIfStranded(
  tracked: TrackedApp,
  { apps, client, limiter }: Pick<AutoscalerParts, "apps" | "client" | "limiter">,
  { autoscalers, view }: { autoscalers: Autoscalers; view: Pick<ShardView, "identity" | "trusts"> },
  { kube, log, signal }: ServiceContext,
): Promise<void> {
  const { app, cache } = tracked;
  const write = wakeOnRelease(app);
  const route = app.settings?.from;
  if (!write || !route) return;

  // A route object that has taken the place of the last one may never find an owner.
  const isOwnedAgain = (): boolean =>
    apps.get(app.key)?.app.served.some(({ resource }) => ownerOf(resource) !== undefined) ?? false;

  /** Returns false if it should be tried again. */
  const tryToWake = async (): Promise<boolean> => {
    // A route object also goes out of sight when another shard takes it, or when it names another workload.
    const object = await kube.get<RouteResource>(routeResourceOf(route.kind), route.namespace, route.name);
    const owner = object && ownerOf(object);
    // Once its namespace grant is gone, this shard's own label counts for nothing.
    if (owner !== undefined && (owner !== view.identity.name || view.trusts(route.namespace))) return true;
    if (!(await client.readReplicas(tracked))) return cache.readProblem !== undefined;
    if (cache.scale?.replicas !== 0 || isOwnedAgain()) return true;
    return client.writeReplicas(tracked, write);
  };

  for (let attempt = 1; attempt <= ATTEMPTS && !isOwnedAgain(); attempt++) {
    try {
      // When a generated ScaledObject is deleted, KEDA restores the workload's first count, which may well be zero.
      const kedaIsDone = autoscalers.of(app.key).scaledObjects.length === 0;
      if (kedaIsDone && (await limiter.run(app.namespace, tryToWake))) return;
    } catch (error) {
      log.warn({ key: route.key }, `cannot tell whether the workload is stranded: ${messageOf(error)}`);
    }
    if (signal.aborted) return;
    await pause(backoff(attempt, 100, 15_000), signal);
  }
}
