import { observeApp } from "../../../services/scaler/policy/observed-app.ts";
import { parseRoute } from "../../../shared/api/parse-route.ts";
import { scalingSettings } from "../../../shared/config/scaling.ts";
import { buildApp } from "../../../shared/model/app.ts";

export const OWNER = "shardgate.dev/owner";
export const PAUSED = { "autoscaling.keda.sh/paused": "true" };
export const SKIPPED = { "httpscaledobject.keda.sh/skip-scaledobject-creation": "true" };
export const READY = { type: "Ready", status: "True", reason: "Ready", message: "" };

/** The defaults: a stable window of 60 s, a panic window of 6 s, and so on. */
export const CONFIG = scalingSettings.parse({});

/** An HTTPScaledObject as the shard "ours" serves it. An empty `workload` or `owner` stands for none. */
export function served(name = "shop", options: any = {}) {
  const { workload = "shop", service = "shop", owner = "ours", year = 1970 } = options;
  const { namespace = "store", annotations, labels, spec, conditions = [READY] } = options;
  const resource: any = {
    kind: "HTTPScaledObject",
    metadata: {
      namespace,
      name,
      uid: name,
      creationTimestamp: `${year}-01-01T00:00:00Z`,
      annotations,
      labels: { ...(owner && { [OWNER]: owner }), ...labels },
    },
    spec: { scaleTargetRef: { name: workload, service, port: 80 }, ...spec },
    status: { conditions },
  };
  return { resource, route: parseRoute(resource).route!, owned: owner === "ours" };
}

export const hpa = (minReplicas?: number, workload = "shop"): any => ({
  kind: "HorizontalPodAutoscaler",
  metadata: { namespace: "store", name: `${workload}-cpu` },
  spec: { scaleTargetRef: { name: workload }, minReplicas },
});

export const scaledObject = (metadata = {}, workload = "shop"): any => ({
  kind: "ScaledObject",
  metadata: { namespace: "store", name: `${workload}-own`, ...metadata },
  spec: { scaleTargetRef: { name: workload } },
});

const ENDPOINTS: any = {
  none: [],
  terminating: [{ conditions: { ready: false, terminating: true } }],
  unready: [{ conditions: { ready: false } }],
  ready: [{ conditions: { ready: false } }, { conditions: { ready: true } }],
};

export const slice = (pods: string, service = "shop"): any => ({
  kind: "EndpointSlice",
  metadata: { namespace: "store", name: service, labels: { "kubernetes.io/service-name": service } },
  endpoints: ENDPOINTS[pods]?.map((endpoint: object, index: number) => ({
    addresses: [`10.0.0.${index + 1}`],
    ...endpoint,
  })),
});

/** A slice of named pods, each with whether it is ready. */
export const podSlice = (pods: Record<string, boolean>, service = "shop"): any => ({
  ...slice("none", service),
  endpoints: Object.entries(pods).map(([name, ready], index) => ({
    addresses: [`10.0.0.${index + 1}`],
    conditions: { ready },
    targetRef: { name },
  })),
});

const SERVICE = { kind: "Service", metadata: { namespace: "store", name: "shop" }, spec: {} };

/** Builds and observes the App of the first route object. Both clocks start at zero. */
export function observed(options: any = {}) {
  const { routes = [served()], hpas = [], scaledObjects = [], mode = "native", pods, before } = options;
  const { synced = true, handingOver = false, now = 0, wallNow = now } = options;
  const {
    directRoutes,
    foreignRoutes,
    backends = [SERVICE],
    slices = pods ? [slice(pods)] : [],
    wakeOnRelease = true,
  } = options;
  const app = buildApp(routes[0], { routes, hpas, scaledObjects, directRoutes, foreignRoutes }, mode);
  const facts = {
    shard: "ours",
    served: routes.filter(({ route }: any) => app.routes.includes(route)),
    slices,
    frontSlices: options.frontSlices,
    backends,
    wakeOnRelease,
    synced,
    handingOver,
  };
  return observeApp(app, facts, before, { now, wallNow });
}
