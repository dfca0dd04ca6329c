/** Chooses who writes an App's replicas. */
import { controllerOf, type KubeObject, createdAt } from "../api/meta.ts";
import type { RouteObject } from "../api/route-object.ts";
import type { ScalingSettings } from "../config/scaling.ts";
import { type Hpa, type ScaledObject, TRIGGER_KEYS } from "../kube/autoscalers.ts";

/** Everything that names one workload. */
export interface WriterCandidates {
  /** The route objects whose settings may apply. */
  readonly routes: readonly RouteObject[];
  readonly scaledObjects: readonly ScaledObject[];
  readonly hpas: readonly Hpa[];
}

export type Writer =
  /** This shard's scaler, or KEDA through a child ScaledObject, by the settings of `route`. */
  | { readonly kind: "native" | "keda"; readonly route: RouteObject }
  /** The user's HPA, while the scaler moves the workload between zero and the HPA's minimum. */
  | { readonly kind: "hpa"; readonly route: RouteObject; readonly hpa: Hpa }
  /** KEDA, through a ScaledObject of the user or of another shard. */
  | { readonly kind: "foreign"; readonly scaledObject: ScaledObject }
  /** Every route object has opted out. */
  | { readonly kind: "nobody" };

export function chooseWriter(
  { routes, scaledObjects, hpas }: WriterCandidates,
  mode: ScalingSettings["mode"],
): Writer {
  const live = scaledObjects.filter(isLive);
  const ours = live.filter((object) => routes.some((route) => isChildOf(route, object)));
  const scaledObject = live.find(
    (object) => !ours.includes(object) && !ours.some((own) => yieldsTo(object, own)),
  );
  if (scaledObject) return { kind: "foreign", scaledObject };

  const [route] = routes.filter(({ scaling }) => !scaling.optOut).sort(byAge);
  if (!route) return { kind: "nobody" };

  const hpa = hpas.find((object) => isLive(object) && !isManagedByKeda(object));
  return hpa ? { kind: "hpa", route, hpa } : { kind: mode, route };
}

/** An autoscaler that is being deleted scales nothing, and without KEDA a ScaledObject's finalizer keeps it for ever. */
export function isLive({ metadata }: Hpa | ScaledObject): boolean {
  return !metadata.deletionTimestamp;
}

/** If two shards have each generated a ScaledObject, the younger yields. Otherwise both would go and return for ever. */
function yieldsTo(other: ScaledObject, own: ScaledObject): boolean {
  const generated = Object.hasOwn(TRIGGER_KEYS, controllerOf(other)?.kind ?? "");
  const younger = createdAt(other) - createdAt(own) || (other.metadata.name > own.metadata.name ? 1 : -1);
  return generated && younger > 0;
}

export function isChildOf(route: { readonly uid?: string | undefined }, child: KubeObject): boolean {
  return controllerOf(child)?.uid === route.uid;
}

function isManagedByKeda(hpa: Hpa): boolean {
  return controllerOf(hpa)?.kind === "ScaledObject";
}

export function byAge(a: RouteObject, b: RouteObject): number {
  return a.createdAt - b.createdAt || (a.key < b.key ? -1 : 1);
}
