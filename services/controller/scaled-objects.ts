import { controllerOf, type Key, makeKey, namespaceOf } from "../../shared/api/meta.ts";
import { SCALED_OBJECTS } from "../../shared/api/resources.ts";
import type { RouteObject } from "../../shared/api/route-object.ts";
import type { RouteResource } from "../../shared/api/route-resource.ts";
import type { ScalingSettings } from "../../shared/config/scaling.ts";
import { Listeners } from "../../shared/runtime/listeners.ts";
import { MultiMap } from "../../shared/runtime/multimap.ts";
import {
  type Autoscalers,
  type Hpa,
  type ScaledObject,
  scaledWorkloadKey,
  workloadKey,
} from "../../shared/kube/autoscalers.ts";
import { chooseWriter, isChildOf } from "../../shared/model/writer.ts";
import type { ServedRoute } from "../../shared/model/served-route.ts";
import type { ShardView } from "../../shared/ownership/shard-view.ts";

/** Knows which route objects should have a ScaledObject, and which have one. */
export class ScaledObjects {
  readonly autoscalers: Autoscalers;
  readonly #view: ShardView;
  readonly #mode: ScalingSettings["mode"];
  /** Route objects by workload. Only KEDA mode needs them. */
  readonly #routes = new MultiMap<string, Key>();
  readonly #listeners = new Listeners<[key: Key]>();

  /** Calls the listener with each route object for which something other than itself has changed the answer. */
  readonly onChange = this.#listeners.add;

  constructor(view: ShardView, autoscalers: Autoscalers, mode: ScalingSettings["mode"]) {
    this.autoscalers = autoscalers;
    this.#view = view;
    this.#mode = mode;
    for (const store of [autoscalers.hpas, autoscalers.scaledObjects]) {
      store.onChange((now, before) => this.#autoscalerChanged(now, before));
    }
    if (mode !== "keda") return;
    view.onChange((_key, now, before) => this.#routeChanged(now, before));
    for (const served of view.allServed()) this.#routeChanged(served, undefined);
  }

  /** Whoever made it: the add-on's are adopted by their ownerReference. */
  childOf({ metadata: { namespace = "", name, uid = "" } }: RouteResource): ScaledObject | undefined {
    const candidate = this.autoscalers.scaledObjects.find(SCALED_OBJECTS, namespace, name);
    return candidate && isChildOf({ uid }, candidate) ? candidate : undefined;
  }

  /** `later`: another route object's child is still in the way, and KEDA takes only one for each workload. */
  wantedFor(route: RouteObject): "yes" | "no" | "later" {
    const key = workloadKeyOf(route);
    if (this.#mode !== "keda" || key === undefined) return "no";
    const siblings = [...this.#routes.get(key)].flatMap((other) => this.#view.served(other) ?? []);
    // The claim of `route` itself may not have come back as an event yet.
    const routes = [route, ...siblings.filter(({ owned }) => owned).map((served) => served.route)];
    const { hpas, scaledObjects } = this.autoscalers.of(key);
    const writer = chooseWriter({ routes, hpas, scaledObjects }, this.#mode);
    if (writer.kind !== "keda" || writer.route.key !== route.key) return "no";
    const live = scaledObjects.filter(({ metadata }) => !metadata.deletionTimestamp);
    return live.length === 0 || live.some((object) => isChildOf(route, object)) ? "yes" : "later";
  }

  #routeChanged(now: ServedRoute | undefined, before: ServedRoute | undefined): void {
    if (now?.route === before?.route && now?.owned === before?.owned) return;
    const [was, is] = [before, now].map((served) => served && workloadKeyOf(served.route));
    if (before && was) this.#routes.delete(was, before.route.key);
    if (now && is) this.#routes.add(is, now.route.key);
    for (const workload of new Set([was, is])) if (workload) this.#tell(workload, (now ?? before)?.route.key);
  }

  /** KEDA and the HPA controller write statuses all the time, and those bear on nothing here. */
  #autoscalerChanged(now: Hpa | ScaledObject | undefined, before: Hpa | ScaledObject | undefined): void {
    if (now && before && essenceOf(now) === essenceOf(before)) return;
    for (const object of [now, before]) {
      if (!object) continue;
      this.#tell(scaledWorkloadKey(object));
      const owner = controllerOf(object);
      if (owner) this.#listeners.emit(makeKey(owner.kind, namespaceOf(object), owner.name));
    }
  }

  #tell(workload: string, except?: Key): void {
    for (const key of this.#routes.get(workload)) if (key !== except) this.#listeners.emit(key);
  }
}

function workloadKeyOf({ namespace, scaling }: RouteObject): string | undefined {
  return scaling.workload && workloadKey(namespace, scaling.workload);
}

function essenceOf({ metadata, spec }: Hpa | ScaledObject): string {
  return JSON.stringify([{ ...metadata, resourceVersion: undefined }, spec]);
}
