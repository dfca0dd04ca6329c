/** The real request path on loopback ports, fed from stores in place of watches. */
import { pino } from "pino";
import { Certificates } from "../../../../services/interceptor/downstream/certificates.ts";
import { ProxyServer } from "../../../../services/interceptor/server.ts";
import { Slots } from "../../../../services/interceptor/slots/slots.ts";
import { LoadReporter } from "../../../../services/interceptor/stats/load-reporter.ts";
import { interceptorMetrics } from "../../../../services/interceptor/metrics.ts";
import { Telemetry } from "../../../../services/interceptor/telemetry/telemetry.ts";
import { parseRoute } from "../../../../shared/api/parse-route.ts";
import { interceptorSettings } from "../../../../shared/config/interceptor.ts";
import { Store } from "../../../../shared/kube/store.ts";
import { Metrics } from "../../../../shared/runtime/metrics.ts";
import { http2Session } from "./clients.ts";
import { onCleanup } from "./lifetime.ts";

/** Longer than any test, so that it passes only on a faked clock. */
export const DRAIN_PERIOD = 3_600_000;

const ALONE = { shard: "here", rosterOf: async () => [], keepsLimits: () => false };

export interface Pod {
  port: number;
  host?: string;
  conditions?: object;
  name?: string;
}

export type Rig = Awaited<ReturnType<typeof startRig>>;

/** `name` or `namespace/name`. */
export function named(qualified: string) {
  const [name, namespace = "shop"] = qualified.split("/").reverse();
  return { name: name!, namespace };
}

export function routeObject(qualified: string, spec: object = {}, annotations: object = {}) {
  const { name, namespace } = named(qualified);
  const { route, problem } = parseRoute({
    kind: "InterceptorRoute",
    metadata: { name, namespace, uid: name, generation: 1, annotations },
    spec: {
      target: { service: name, port: 80 },
      rules: [{ hosts: [`${name}.test`] }],
      scalingMetric: { concurrency: { targetValue: 1 } },
      ...spec,
    },
  } as any);
  if (!route) throw new Error(problem.message);
  return route;
}

export async function startRig(
  values: object = {},
  {
    mirrorPort = 0,
    memoryLimit = 2 ** 30,
    tracing,
    cluster,
    slotHolders = ALONE,
    interceptors = 1,
  }: any = {},
) {
  const settings = interceptorSettings.parse(values);
  const logs: any[] = [];
  const log = pino({}, { write: (line) => void logs.push(JSON.parse(line)) });
  const stores = { services: new Store<any>(), slices: new Store<any>(), configMaps: new Store<any>() };
  const stop = new AbortController();
  const certificates = settings.tls.enabled ? new Certificates(settings.tls, log) : undefined;
  await certificates?.reload();
  const loadReporter = new LoadReporter(stop.signal);
  const server = new ProxyServer({
    settings,
    stores,
    cluster,
    slots: new Slots(slotHolders, log),
    interceptors: () => interceptors,
    loadReporter,
    telemetry: new Telemetry(log, settings.accessLog, tracing),
    certificates,
    drainPeriod: DRAIN_PERIOD,
    mirrorPort,
    memoryLimit,
  });
  await server.dialer.credentials.reload();
  const metrics = new Metrics("test");
  interceptorMetrics(metrics, server);
  onCleanup(async () => {
    stop.abort();
    await server.drain(stop.signal);
  });

  const rig = {
    server,
    loadReporter,
    stores,
    certificates,
    logs,
    metrics,
    port: await server.listeners.http.listen(0, "127.0.0.1"),
    mirrorPort: await server.listeners.mirror.listen(0, "127.0.0.1"),
    tlsPort: (await server.listeners.tls?.listen(0, "127.0.0.1")) ?? 0,

    /** A route for the host `<name>.test`, its Service, and these pods. */
    app(qualified: string, pods: Pod[], spec: object = {}, servicePort: object = {}) {
      rig.service(qualified, servicePort);
      rig.pods(qualified, pods);
      return rig.route(qualified, spec);
    },

    route(qualified: string, spec: object = {}, annotations: object = {}) {
      const object = routeObject(qualified, spec, annotations);
      server.router.setRoute(object);
      for (const match of object.matches) server.router.assign(match, object.key, object.createdAt);
      return server.router.routes.get(object.key)!;
    },

    service(qualified: string, port: object = {}, spec: object = {}) {
      const ports = [{ name: "web", port: 80, ...port }];
      stores.services.set({ kind: "Service", metadata: named(qualified), spec: { ports, ...spec } });
    },

    /** Makes these the Service's only pods. Each has its own port, so each has its own slice. */
    pods(qualified: string, pods: Pod[]) {
      const { name, namespace } = named(qualified);
      const labels = { "kubernetes.io/service-name": name };
      const slices = pods.map(({ port, host = "127.0.0.1", conditions, name: pod }) => ({
        kind: "EndpointSlice",
        metadata: { name: `${name}:${port}`, namespace, labels },
        addressType: host.includes(":") ? "IPv6" : "IPv4",
        ports: [{ name: "web", port }],
        endpoints: [{ addresses: [host], conditions, targetRef: { name: pod ?? `${name}-${port}` } }],
      }));
      for (const slice of slices) stores.slices.set(slice);
      for (const key of Array.from(stores.slices.keys())) {
        const stale = !slices.some(({ metadata }) => key.endsWith(`/${metadata.name}`));
        if (stale && key.startsWith(`EndpointSlice/${namespace}/${name}:`)) stores.slices.delete(key);
      }
    },

    /** The sum of the series of this name that have all these labels. */
    async metric(name: string, labels: Record<string, string | number> = {}) {
      const wanted = Object.entries(labels).map(([label, value]) => `${label}="${value}"`);
      return (await metrics.render())
        .split("\n")
        .filter((line) => line.startsWith(`${name}{`) && wanted.every((label) => line.includes(label)))
        .reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
    },
  };
  return rig;
}

/** A rig whose host `app.test` leads to this pod, with an HTTP/2 client connected. */
export async function proxyTo(pod: Pod, servicePort = {}, values = {}) {
  const rig = await startRig(values);
  return { ...rig, load: rig.app("app", [pod], {}, servicePort).load, session: http2Session(rig.port) };
}
