/** A preview environment for tests: a web app that calls an API that calls a database, and a worker. */
import assert from "node:assert/strict";
import type { EnvironmentResource } from "../../shared/api/environment.ts";
import type { Condition, StringMap } from "../../shared/api/meta.ts";
import { DEPLOYMENTS, ENVIRONMENTS, SERVICES, STATEFUL_SETS } from "../../shared/api/resources.ts";
import type { App, AppOptions } from "./app.ts";
import type { Mark } from "./audit.ts";
import { merged } from "./merge.ts";
import type { Sandbox } from "./sandbox.ts";
import { waitFor } from "./wait.ts";

export const WORKLOADS = [
  { name: "db", kind: "StatefulSet", service: "db" },
  { name: "api", service: "api", after: ["db"] },
  { name: "web", service: "web", after: ["api"] },
  { name: "worker", after: ["db"] },
];
export const ASLEEP = { db: 0, api: 0, web: 0, worker: 0 };
/** The counts that the workloads are created with. */
export const AWAKE = { db: 2, api: 1, web: 1, worker: 2 };

export interface PreviewOptions {
  /** A new one if unset. */
  namespace?: string;
  /** The Environment's. */
  labels?: StringMap;
  annotations?: StringMap;
  /** A merge patch over the Environment's spec, whose `idleAfter` is 3s. */
  spec?: object;
  web?: Partial<AppOptions>;
  /** Variables for the echo apps, by workload. */
  env?: Record<string, StringMap>;
}

export class Preview {
  readonly name = "preview";
  readonly namespace: string;
  readonly web: App;
  readonly #sandbox: Sandbox;

  constructor(sandbox: Sandbox, web: App) {
    this.#sandbox = sandbox;
    this.namespace = web.namespace;
    this.web = web;
  }

  /** Creates the workloads with replicas, and then the Environment. It does not wait for that. */
  static async create(sandbox: Sandbox, options: PreviewOptions = {}): Promise<Preview> {
    const { namespace = await sandbox.namespace(), labels, annotations, spec = {}, env = {} } = options;
    const calls = (service: string) => ({ NEXT_URL: `http://${service}.${namespace}.svc:8080` });
    await sandbox.apply(
      ...workload(namespace, "db", { kind: "StatefulSet", replicas: AWAKE.db, env: env.db }),
      ...workload(namespace, "api", { replicas: AWAKE.api, env: { ...calls("db"), ...env.api } }),
      ...workload(namespace, "worker", { replicas: AWAKE.worker, service: false }),
    );
    const web = await sandbox.app({
      namespace,
      name: "web",
      replicas: 1,
      env: { ...calls("api"), ...env.web },
      ...options.web,
    });
    const preview = new Preview(sandbox, web);
    await sandbox.apply({
      apiVersion: ENVIRONMENTS.apiVersion,
      kind: ENVIRONMENTS.kind,
      metadata: { namespace, name: preview.name, labels, annotations },
      spec: merged({ routes: ["web"], idleAfter: "3s", workloads: WORKLOADS }, spec),
    });
    return preview;
  }

  async object(): Promise<EnvironmentResource> {
    const object = await this.#sandbox.kube.get<EnvironmentResource>(ENVIRONMENTS, this.namespace, this.name);
    if (!object) throw new Error(`there is no Environment ${this.namespace}/${this.name}`);
    return object;
  }

  patch(changes: object): Promise<EnvironmentResource> {
    return this.#sandbox.patch(ENVIRONMENTS, this.namespace, this.name, changes);
  }

  delete(): Promise<void> {
    return this.#sandbox.kube.delete(ENVIRONMENTS, {
      metadata: { namespace: this.namespace, name: this.name },
    });
  }

  async condition(type = "Ready"): Promise<Condition | undefined> {
    return (await this.object()).status?.conditions?.find((condition) => condition.type === type);
  }

  /** Waits until a condition has this reason, and gives its message. */
  reports(reason: string, type = "Ready"): Promise<string> {
    return waitFor(async () => {
      const condition = await this.condition(type);
      assert.partialDeepStrictEqual(condition, { reason });
      return condition!.message;
    });
  }

  async reaches(state: string): Promise<void> {
    await waitFor(async () => assert.partialDeepStrictEqual((await this.object()).status, { state }));
  }

  async counts(): Promise<Record<string, number>> {
    const scope = { namespace: this.namespace };
    const lists = await Promise.all(
      [DEPLOYMENTS, STATEFUL_SETS].map((kind) => this.#sandbox.kube.list<any>(kind, scope)),
    );
    return Object.fromEntries(lists.flat().map(({ metadata, spec }) => [metadata.name, spec.replicas]));
  }

  async hasCounts(counts: Record<string, number>): Promise<void> {
    await waitFor(async () => assert.deepEqual(await this.counts(), counts));
  }

  async scale(name: string, replicas: number): Promise<void> {
    await this.#sandbox.patch(name === "db" ? STATEFUL_SETS : DEPLOYMENTS, this.namespace, name, {
      spec: { replicas },
    });
  }

  /** The scalers' successful writes of counts since the mark, such as `db=2`, in order. */
  async countsWritten(mark: Mark): Promise<string[]> {
    const writes = await this.#sandbox.audit.writesSince(mark, {
      component: "scaler",
      namespace: this.namespace,
      code: 200,
    });
    return writes
      .filter(({ resource }) => resource.endsWith("/scale"))
      .sort((a, b) => a.time - b.time)
      .map(({ name, body }) => `${name}=${Array.isArray(body) ? body.at(-1).value : body.spec.replicas}`);
  }
}

/** An echo workload and, unless `service` is false, its Service. */
export function workload(
  namespace: string,
  name: string,
  { kind = "Deployment", replicas = 1, service = true, env = {} as StringMap | undefined } = {},
): object[] {
  const labels = { app: name };
  const container = {
    name: "app",
    image: "shardgate/echo",
    imagePullPolicy: "IfNotPresent",
    env: Object.entries({ APP_NAME: name, ...env }).map(([key, value]) => ({ name: key, value })),
    readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1 },
  };
  const spec = {
    replicas,
    ...(kind === "StatefulSet" && { serviceName: name, podManagementPolicy: "Parallel" }),
    selector: { matchLabels: labels },
    template: {
      metadata: { labels },
      spec: { automountServiceAccountToken: false, containers: [container] },
    },
  };
  const metadata = { namespace, name };
  const serviceSpec = { selector: labels, ports: [{ name: "http", port: 8080 }] };
  return [
    { apiVersion: "apps/v1", kind, metadata, spec },
    ...(service
      ? [{ apiVersion: SERVICES.apiVersion, kind: SERVICES.kind, metadata, spec: serviceSpec }]
      : []),
  ];
}
