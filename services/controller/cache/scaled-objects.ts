import { controllerOf, type Key, makeKey, namespaceOf } from "../../../shared/api/meta.ts";
import { SCALED_OBJECTS } from "../../../shared/api/resources.ts";
import type { RouteObject } from "../../../shared/api/route-object.ts";
import type { RouteResource } from "../../../shared/api/route-resource.ts";
import type { Autoscalers, ScaledObject } from "../../../shared/kube/autoscalers.ts";
import type { AppIndex } from "../../../shared/model/app-index.ts";
import { isChildOf } from "../../../shared/model/writer.ts";
import { Listeners } from "../../../shared/runtime/listeners.ts";

/** Knows which route objects should have a ScaledObject, and which have one. */
export class ScaledObjects {
  readonly autoscalers: Autoscalers;
  /** Undefined in native mode, where no route object should have a ScaledObject. */
  readonly #apps: AppIndex | undefined;
  readonly #listeners = new Listeners<[key: Key]>();

  /** Calls the listener with a route object's key when a change to another object may have changed its answers. */
  readonly onChange = this.#listeners.add;

  constructor(apps: AppIndex | undefined, autoscalers: Autoscalers) {
    this.autoscalers = autoscalers;
    this.#apps = apps;
    this.#apps?.onChange((appKey, changedRoute) => {
      for (const { route } of this.#apps?.routesOf(appKey) ?? []) {
        if (route.scaling.workload && route.key !== changedRoute) this.#listeners.emit(route.key);
      }
    });
    autoscalers.onChange((autoscaler) => {
      const parent = controllerOf(autoscaler);
      if (parent) this.#listeners.emit(makeKey(parent.kind, namespaceOf(autoscaler), parent.name));
    });
  }

  /** Finds the child by its ownerReference, so that one which the KEDA HTTP add-on made is adopted too. */
  childOf({ metadata: { namespace = "", name, uid = "" } }: RouteResource): ScaledObject | undefined {
    const candidate = this.autoscalers.scaledObjects.find(SCALED_OBJECTS, namespace, name);
    return candidate && isChildOf({ uid }, candidate) ? candidate : undefined;
  }

  /** False too while another route object's child is in the way, as KEDA accepts only one for each workload. */
  isWantedFor(route: RouteObject): boolean {
    // The caller owns the route object, though the cache may not show its claim yet.
    const app = this.#apps?.appOf({ route, owned: true });
    if (!app?.workload || app.writer.kind !== "keda" || app.writer.route !== route) return false;
    const { scaledObjects } = app;
    return scaledObjects.length === 0 || scaledObjects.some((object) => isChildOf(route, object));
  }
}
