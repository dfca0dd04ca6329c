/** Counts Apps by their state. It is pure. */
import { APP_STATES } from "../../../shared/api/environment.ts";
import { keyOf } from "../../../shared/api/meta.ts";
import { ownerOf } from "../../../shared/api/names.ts";
import { appKeyOf } from "../../../shared/model/app.ts";
import type { AppState } from "../../../shared/model/app-state.ts";
import { routeInForce } from "../../../shared/model/last-valid-spec.ts";
import type { Peer } from "../../../shared/model/peer.ts";
import { inForce } from "../cluster/environments.ts";
import type { Inventory } from "../cluster/inventory.ts";
import { appStateOf } from "../cluster/object-summary.ts";

export type AppCounts = Readonly<Record<AppState, number>>;

export interface CountedApp {
  readonly owner: string | undefined;
  readonly state: AppState;
}

/** An Environment counts once with its members, and so do the route objects of one workload. Apps without a state do not. */
export function listApps(
  { objects, environments }: Inventory,
  shards: readonly Peer[] | undefined,
): CountedApp[] {
  const keyed = [
    ...environments
      .filter(({ environment }) => inForce(environment, shards))
      .map(({ object }) => ({ key: keyOf(object), object })),
    ...objects
      .filter(({ environment }) => !environment || !inForce(environment, shards))
      .map(({ object }) => {
        const route = routeInForce(object);
        return { key: route ? appKeyOf(route) : keyOf(object), object };
      }),
  ];
  const apps = new Map<string, CountedApp>();
  for (const { key, object } of keyed) {
    const state = appStateOf(object);
    if (state && !apps.has(key)) apps.set(key, { owner: ownerOf(object), state });
  }
  return [...apps.values()];
}

export function countApps(apps: readonly CountedApp[]): AppCounts {
  const counts = APP_STATES.map((state) => [state, apps.filter((app) => app.state === state).length]);
  return Object.fromEntries(counts) as AppCounts;
}
