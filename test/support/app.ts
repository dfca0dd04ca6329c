import { GATEWAY_API_PORT, NODE_IP } from "../../tools/sandbox/layout.ts";
import { controllerOf, type Condition, type KubeObject, type StringMap } from "../../shared/api/meta.ts";
import { ownerOf } from "../../shared/api/names.ts";
import {
  HTTP_ROUTES,
  routeResourceOf,
  SERVICES,
  STATEFUL_SETS,
  type Resource,
} from "../../shared/api/resources.ts";
import type { RouteResource } from "../../shared/api/route-resource.ts";
import { merged } from "./merge.ts";
import { unique } from "./names.ts";
import type { Pod } from "./pod.ts";
import { DEPLOYMENTS } from "./resources.ts";
import type { Sandbox } from "./sandbox.ts";
import type { Answer, Load, LoadOptions, RequestOptions } from "./traffic.ts";
import { waitFor } from "./wait.ts";

export interface AppOptions {
  namespace: string;
  name?: string;
  kind?: "HTTPScaledObject" | "InterceptorRoute";
  /** `<name>.<namespace>.example.com` if unset. */
  host?: string;
  /** The labels and the annotations go on the route object. */
  labels?: StringMap;
  annotations?: StringMap;
  /** A merge patch over a spec that routes the host to the app. */
  spec?: object;
  replicas?: number;
  env?: StringMap;
  /** A program of this machine to run in place of the echo app. It must listen on port 8080. */
  command?: string[];
  /** Merge patches over the Service's spec and the Deployment's container. */
  service?: object;
  container?: object;
  /** More fields of the pod's spec. */
  pod?: object;
  /** Makes the workload a StatefulSet. */
  statefulSet?: boolean;
  /** If false, only the route object is created, without a Deployment or a Service. */
  workload?: boolean;
  /** Whether to wait until the app can be reached through the gateway. */
  wait?: boolean;
}

/** An echo Deployment, its Service and a route object, all of one name. */
export class App {
  readonly name: string;
  readonly namespace: string;
  readonly host: string;
  readonly resource: Resource;
  readonly #sandbox: Sandbox;
  readonly #options: AppOptions;
  readonly #workload: Resource;

  constructor(sandbox: Sandbox, options: AppOptions) {
    this.#sandbox = sandbox;
    this.#options = options;
    this.#workload = options.statefulSet ? STATEFUL_SETS : DEPLOYMENTS;
    this.name = options.name ?? unique("app");
    this.namespace = options.namespace;
    this.host = options.host ?? `${this.name}.${this.namespace}.example.com`;
    this.resource = routeResourceOf(options.kind);
  }

  async create(): Promise<void> {
    const { kube } = this.#sandbox;
    const { labels, annotations, spec = {}, workload = true, wait = true } = this.#options;
    const metadata = { name: this.name, namespace: this.namespace };
    if (workload) {
      await kube.create(this.#workload, { metadata, spec: this.#deploymentSpec() });
      await kube.create(SERVICES, {
        metadata,
        spec: merged(this.#serviceSpec(), this.#options.service ?? {}),
      });
    }
    await kube.create(this.resource, {
      metadata: { ...metadata, labels, annotations },
      spec: merged(this.#routeSpec(), spec),
    });
    if (wait) await this.ready();
  }

  /** Removes all three objects. */
  async remove(): Promise<void> {
    const resources =
      this.#options.workload === false ? [this.resource] : [this.resource, this.#workload, SERVICES];
    for (const resource of resources) await this.#delete(resource);
  }

  async object(): Promise<RouteResource> {
    const object = await this.#sandbox.kube.get<RouteResource>(this.resource, this.namespace, this.name);
    if (!object) throw new Error(`there is no ${this.resource.kind} ${this.namespace}/${this.name}`);
    return object;
  }

  patch(changes: object): Promise<RouteResource> {
    return this.#sandbox.patch(this.resource, this.namespace, this.name, changes);
  }

  /** Deletes the route object alone. */
  delete(): Promise<void> {
    return this.#delete(this.resource);
  }

  async owner(): Promise<string | undefined> {
    return ownerOf(await this.object());
  }

  async condition(type = "Ready"): Promise<Condition | undefined> {
    return (await this.object()).status?.conditions?.find((condition) => condition.type === type);
  }

  /** Waits until the current spec is Ready, and the gateway has accepted any HTTPRoutes that it has. */
  async ready(): Promise<void> {
    await waitFor(async () => {
      const { metadata, status } = await this.object();
      const ready = status?.conditions?.find(({ type }) => type === "Ready");
      if (ready?.status !== "True" || ready.observedGeneration !== metadata.generation) {
        throw new Error(`${this.namespace}/${this.name} is not ready: ${JSON.stringify(ready)}`);
      }
      const routes = await this.httpRoutes();
      const refused = routes.find((route) => !isAccepted(route));
      if (refused)
        throw new Error(
          `the gateway has not accepted ${refused.metadata.name}: ${JSON.stringify(refused.status)}`,
        );
      for (const { metadata: route } of routes) {
        if (!(await this.#isLoaded(route.name)))
          throw new Error(`the gateway does not serve ${route.name} yet`);
      }
    });
  }

  /** Traefik accepts a route before it serves it. A trial request would wake the app, so its API is asked. */
  async #isLoaded(route: string): Promise<boolean> {
    const via = `http://${await this.#sandbox.forward(`${NODE_IP}:${GATEWAY_API_PORT}`)}`;
    const name = `${this.namespace}-${route}`.replace(/[^a-z0-9]+/g, "-");
    const { json } = await this.#sandbox.request("traefik", {
      via,
      path: `/api/http/routers?search=${name}-gw-`,
    });
    return json.length > 0;
  }

  async httpRoutes(): Promise<(KubeObject & { spec: any; status?: any })[]> {
    const routes = await this.#sandbox.kube.list<any>(HTTP_ROUTES, { namespace: this.namespace });
    return routes.filter(
      (route) => controllerOf(route)?.name === this.name && controllerOf(route)?.kind === this.resource.kind,
    );
  }

  /** The Deployment's `spec.replicas`. */
  async replicas(): Promise<number> {
    return (await this.#sandbox.kube.get<any>(this.#workload, this.namespace, this.name)).spec.replicas;
  }

  async scale(replicas: number): Promise<void> {
    await this.#sandbox.patch(this.#workload, this.namespace, this.name, { spec: { replicas } });
  }

  pods(): Promise<Pod[]> {
    return this.#sandbox.pods(this.namespace, `app=${this.name}`);
  }

  request(options?: RequestOptions): Promise<Answer> {
    return this.#sandbox.request(this.host, options);
  }

  load(options?: LoadOptions): Load {
    return this.#sandbox.load(this.host, options);
  }

  #delete(resource: Resource): Promise<void> {
    return this.#sandbox.kube.delete(resource, { metadata: { name: this.name, namespace: this.namespace } });
  }

  #routeSpec(): object {
    const target = { service: this.name, port: 8080 };
    const kind = this.#options.statefulSet && { kind: "StatefulSet" };
    return this.resource.kind === "InterceptorRoute"
      ? { target, rules: [{ hosts: [this.host] }], scalingMetric: { concurrency: { targetValue: 100 } } }
      : { hosts: [this.host], scaleTargetRef: { name: this.name, ...kind, ...target } };
  }

  #serviceSpec(): object {
    const appProtocol = this.#options.env?.PROTOCOL === "h2c" ? "kubernetes.io/h2c" : undefined;
    return { selector: { app: this.name }, ports: [{ name: "http", port: 8080, appProtocol }] };
  }

  #deploymentSpec(): object {
    const { replicas = 0, env, command } = this.#options;
    const labels = { app: this.name };
    const container = {
      name: "app",
      image: command ? "shardgate/host" : "shardgate/echo",
      command,
      imagePullPolicy: "IfNotPresent",
      env: Object.entries({ APP_NAME: this.name, ...env }).map(([name, value]) => ({ name, value })),
      readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1 },
    };
    const spec = {
      automountServiceAccountToken: false,
      ...this.#options.pod,
      containers: [merged(container, this.#options.container ?? {})],
    };
    return { replicas, selector: { matchLabels: labels }, template: { metadata: { labels }, spec } };
  }
}

function isAccepted({ status }: { status?: any }): boolean {
  const conditions: Condition[] = status?.parents?.[0]?.conditions ?? [];
  return ["Accepted", "ResolvedRefs"].every((wanted) =>
    conditions.some(({ type, status }) => type === wanted && status === "True"),
  );
}
