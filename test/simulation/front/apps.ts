/** Two apps behind front Services, and what their teams do. */
import { makeKey } from "../../../shared/api/meta.ts";
import * as kinds from "../../../shared/api/resources.ts";
import { type Action, addObject, CHANGES } from "../changes.ts";
import { PERIODS } from "../shards.ts";
import type { World } from "../world.ts";

export interface FrontedApp {
  readonly namespace: string;
  /** Of the workload, its Service and its route object. */
  readonly name: string;
  /** The Service that callers use. */
  readonly front: string;
}

export const FRONTED: readonly FrontedApp[] = [
  { namespace: "red", name: "shop", front: "shop" },
  { namespace: "blue", name: "cart", front: "door" },
];

export function keyOfApp({ namespace, name }: FrontedApp): string {
  return makeKey(kinds.HTTP_SCALED_OBJECTS.kind, namespace, name);
}

export function createApps(world: World): void {
  const { api, random, workloads } = world;
  for (const app of FRONTED) {
    const { namespace, name, front } = app;
    api.create(kinds.NAMESPACES, { metadata: { name: namespace, labels: { tenancy: "shared" } } });
    workloads.create(namespace, name, random.pick([0, 1]));
    workloads.createService(namespace, name);
    if (front !== name) {
      const spec = { type: "ClusterIP", ports: [{ port: 80 }] };
      api.create(kinds.SERVICES, { metadata: { namespace, name: front }, spec });
    }
    addObject(world, kinds.HTTP_SCALED_OBJECTS, app, "web");
    const annotations = {
      "shardgate.dev/front-service": front,
      "shardgate.dev/skip-httproute": "true",
      ...(front === name && { "shardgate.dev/activity": "edge" }),
    };
    world.edit(api.find(keyOfApp(app)), { metadata: { annotations } });
  }
}

export function frontChanges(call: (app: FrontedApp) => void): Record<string, Action> {
  return {
    "call an app": ({ random }) => {
      const app = random.pick([...FRONTED]);
      call(app);
      return app.name;
    },
    "call an app for a while": ({ random, traffic }) => {
      const app = random.pick([...FRONTED]);
      traffic.repeat(random.between(1, 4) * PERIODS.idle, () => call(app));
      return app.name;
    },
    // The next call then comes at any point of going to sleep.
    "let apps fall asleep": (world) => ((world.lullMs = PERIODS.idle + world.random.between(0, 6000)), ""),
    relabel: CHANGES.relabel!,
    annotate: CHANGES.annotate!,
    "replace an interceptor": (world) => {
      const release = world.random.pick([...world.releases.values()]);
      const old = world.random.pick(world.interceptors(release.name));
      release.interceptors++;
      world.replacePods();
      world.scheduler.after(SURGE_MS, () => {
        release.interceptors--;
        old?.terminate();
      });
      return old?.name;
    },
    "lose Prometheus": ({ prometheus, random, scheduler, history }) => {
      const ms = random.between(500, 12_000);
      prometheus.state = random.pick(["down", "not scraping"] as const);
      scheduler.after(ms, () => (prometheus.state = "up"));
      history.noteFault(ms);
      return prometheus.state;
    },
  };
}

/** In a rolling update, the new pod is ready within this time. */
const SURGE_MS = 3000;
