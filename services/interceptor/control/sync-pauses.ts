import type { KubeObject } from "../../../shared/api/meta.ts";
import type { Scaling } from "../../../shared/api/scaling.ts";
import { Autoscalers } from "../../../shared/kube/autoscalers.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import { Store } from "../../../shared/kube/store.ts";
import { AppIndex } from "../../../shared/model/app-index.ts";
import { appKeyOf } from "../../../shared/model/app.ts";
import type { ServedRoute, ServedRoutes } from "../../../shared/model/served-route.ts";
import type { Router } from "./router.ts";

/** Gives each route the pause of its App, which may come from another of the App's route objects. */
export function syncPauses(router: Router, view: ServedRoutes): void {
  // The interceptor watches no autoscalers. The `Scaling` condition tells of the only kind that overrides a pause.
  const none = (): Store<KubeObject> => new Store();
  const apps = new AppIndex(view, new Autoscalers(none(), none()), "native");
  const update = (appKey: string): void => {
    const members = apps.routesOf(appKey);
    const annotated = members.some(({ route }) => route.scaling.pause !== undefined);
    const app = annotated && !members.some(hasOwnScaledObject) ? apps.get(appKey) : undefined;
    const pause: Scaling["pause"] = app?.workload && app.settings?.pause;
    for (const { route } of members) router.routes.get(route.key)?.setPause(pause);
  };
  for (const appKey of apps.keys()) update(appKey);
  view.onChange((_key, now, before) => {
    for (const appKey of new Set([now, before].flatMap((served) => (served ? appKeyOf(served.route) : []))))
      update(appKey);
  });
}

function hasOwnScaledObject({ resource }: ServedRoute): boolean {
  return findCondition(resource.status?.conditions, "Scaling")?.reason === "ScaledByScaledObject";
}
