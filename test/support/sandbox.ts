import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { V1Pod } from "@kubernetes/client-node";
import { parse } from "yaml";
import { credentialsOf } from "../../tools/sandbox/api.ts";
import type { ProgramName } from "../../tools/sandbox/control-plane.ts";
import { Installer } from "../../tools/sandbox/install.ts";
import { Layout, ROOT, type Endpoints, type SHARDS } from "../../tools/sandbox/layout.ts";
import { run } from "../../tools/sandbox/shell.ts";
import type { KubeObject, StringMap } from "../../shared/api/meta.ts";
import { SYSTEM_NAMESPACE } from "../../shared/api/names.ts";
import {
  ENVIRONMENTS,
  NAMESPACES,
  ROUTE_RESOURCES,
  STATEFUL_SETS,
  TRAFFIC_SPLITS,
  type Resource,
} from "../../shared/api/resources.ts";
import { groupPath, KubeClient } from "../../shared/kube/client.ts";
import { hasStatus, ignoreNotFound } from "../../shared/kube/error.ts";
import type { InformerContext } from "../../shared/kube/informer.ts";
import { createLogger } from "../../shared/runtime/log.ts";
import { App, type AppOptions } from "./app.ts";
import { AuditLog } from "./audit.ts";
import { Forwards } from "./forwards.ts";
import { unique } from "./names.ts";
import { Pod } from "./pod.ts";
import { Guest, Supervised } from "./process.ts";
import { DEPLOYMENTS, PODS } from "./resources.ts";
import { ShardRelease, type ReleaseOptions, type Values } from "./shard.ts";
import { Load, send, type Answer, type LoadOptions, type RequestOptions } from "./traffic.ts";

/** An administrator's handle on a running sandbox. It remembers what it makes, for `cleanUp`. */
export class Sandbox {
  readonly layout: Layout;
  readonly audit: AuditLog;
  readonly #forwards: Forwards;
  readonly #running: { stop(): Promise<unknown> }[] = [];
  readonly #apps: App[] = [];
  readonly #releases: ShardRelease[] = [];
  readonly #namespaces = new Set<string>();
  readonly #manifests: string[] = [];
  #kube?: KubeClient;

  /** `folder` is the one in which the sandbox is, or will be, started. */
  constructor(folder: string) {
    this.layout = new Layout(folder);
    this.audit = new AuditLog(this.layout.auditLog);
    this.#forwards = new Forwards(this.layout);
  }

  get kubeconfig(): string {
    return this.layout.kubeconfig;
  }

  get endpoints(): Endpoints {
    return JSON.parse(readFileSync(this.layout.endpoints, "utf8")) as Endpoints;
  }

  get kube(): KubeClient {
    if (this.#kube) return this.#kube;
    const { server, ca, authorization } = credentialsOf(this.kubeconfig);
    const requestOptions = async () => ({ ca, headers: { authorization } });
    return (this.#kube = new KubeClient(
      { server: new URL(server), namespace: "default", requestOptions },
      "test",
    ));
  }

  /** For an Informer that watches as the administrator until `signal` aborts. */
  informerContext(signal: AbortSignal): InformerContext {
    return { kube: this.kube, log: createLogger("error", {}), signal };
  }

  kubectl(...args: string[]): Promise<string> {
    return run(this.layout.bin("kubectl"), args);
  }

  helm(...args: string[]): Promise<string> {
    return run(this.layout.bin("helm"), args);
  }

  /** Runs the `shardgate` command against this sandbox. */
  cli(...args: string[]): Promise<string> {
    return run(this.layout.bin("shardgate"), args);
  }

  redisCli(...args: string[]): Promise<string> {
    return run(this.layout.bin("redis-cli"), args);
  }

  /** Takes objects, or YAML as text. */
  async apply(...manifests: (object | string)[]): Promise<void> {
    const yaml = manifests
      .map((part) => `---\n${typeof part === "string" ? part : JSON.stringify(part)}\n`)
      .join("");
    await run(
      this.layout.bin("kubectl"),
      ["apply", "--server-side", "--force-conflicts", "--filename=-"],
      yaml,
    );
    this.#manifests.push(yaml);
  }

  /** A JSON merge patch, without a precondition. */
  patch<T extends KubeObject = any>(
    resource: Resource,
    namespace: string,
    name: string,
    changes: object,
  ): Promise<T> {
    return this.kube.patch(
      resource,
      { metadata: { name, namespace } } as T,
      changes as Record<string, unknown>,
    );
  }

  /** Makes a namespace of a new name. With the default labels, the shards `general` and `canary` select it. */
  async namespace(prefix = "test", labels: StringMap = { tenancy: "shared" }): Promise<string> {
    const name = unique(prefix);
    await this.#createNamespace(name, labels);
    return name;
  }

  async app(options: AppOptions): Promise<App> {
    const app = new App(this, options);
    this.#apps.push(app);
    await app.create();
    return app;
  }

  request(host: string, options: RequestOptions = {}): Promise<Answer> {
    return send(options.via ?? this.endpoints.gateway, host, options);
  }

  load(host: string, options: LoadOptions = {}): Load {
    const via = options.via ?? this.endpoints.gateway;
    return this.#track(new Load(() => send(via, host, options), options));
  }

  /** One of the shards that the sandbox starts with. */
  shard(name: (typeof SHARDS)[number]): ShardRelease {
    const values = parse(readFileSync(join(ROOT, `tools/sandbox/shards/${name}.yaml`), "utf8")) as Values;
    return new ShardRelease(this, name, `shard-${name}`, values);
  }

  async installShard(
    name: string,
    values: Values,
    { namespace = `shard-${name}`, ...options }: ReleaseOptions & { namespace?: string } = {},
  ): Promise<ShardRelease> {
    await this.#createNamespace(namespace, {}).catch((error: unknown) => {
      if (!hasStatus(error, 409)) throw error;
    });
    const release = this.release(name, namespace, values);
    // The only hook of an install checks the values, which would add seconds to every test.
    await release.upgrade({}, { args: ["--no-hooks"], ...options });
    return release;
  }

  /** A release that the caller installs itself, with `upgrade`. */
  release(name: string, namespace: string, values: Values): ShardRelease {
    const release = new ShardRelease(this, name, namespace, values);
    this.#releases.push(release);
    return release;
  }

  /** Adds the CRDs of Gateway API and KEDA, and the Gateway, to a sandbox that was started without. */
  async installCrds(): Promise<void> {
    await new Installer(this.layout).platform(true);
    // Traefik would look for its kinds again only after a back-off.
    await this.program("traefik").signal("SIGKILL");
  }

  /** The pods that are not terminating. */
  async pods(namespace: string, labelSelector?: string): Promise<Pod[]> {
    const pods = await this.kube.list(PODS, { namespace, labelSelector });
    return pods
      .filter(({ metadata }) => !metadata.deletionTimestamp)
      .map((pod) => new Pod(this, pod as V1Pod));
  }

  program(name: ProgramName): Supervised {
    return new Supervised(this.layout, name, this.layout.program(name));
  }

  /** The shared Redis. It comes back empty from a restart. */
  async redis(): Promise<Pod> {
    return (await this.pods(SYSTEM_NAMESPACE, "app.kubernetes.io/name=shardgate-redis"))[0]!;
  }

  /** Gives a `127.0.0.1:port` that leads to `host:port` inside the sandbox. */
  forward(address: string): Promise<string> {
    return this.#forwards.to(address);
  }

  /** Runs a program of this machine to its end, inside the sandbox's network. */
  exec(command: string, args: string[] = []): Promise<string> {
    return run(this.layout.bin("enter"), [command, ...args]);
  }

  spawn(command: string, args: string[] = [], { env }: { env?: NodeJS.ProcessEnv } = {}): Guest {
    return this.#track(new Guest(this.layout, command, args, env));
  }

  /** Ends what runs on this side of the sandbox. */
  async disconnect(): Promise<void> {
    await Promise.all(this.#running.splice(0).map((running) => running.stop()));
    this.#forwards.close();
    this.#kube?.close();
    this.#kube = undefined;
  }

  /** Removes what was made through this handle. Namespaces finish terminating in the background. */
  async cleanUp(): Promise<void> {
    await Promise.all(this.#running.splice(0).map((running) => running.stop()));
    for (const app of this.#apps.splice(0)) if (!this.#namespaces.has(app.namespace)) await app.remove();
    if (this.#manifests.length > 0) {
      const args = ["delete", "--ignore-not-found", "--wait=false", "--filename=-"];
      // It fails for kinds whose CRD a test has removed, having deleted all the rest.
      await run(this.layout.bin("kubectl"), args, this.#manifests.splice(0).join("")).catch(() => {});
    }
    await Promise.all(this.#releases.splice(0).map((release) => release.uninstall("--no-hooks")));
    for (const name of this.#namespaces) {
      // The namespace controller waits five seconds, in which these would still show up in the next file's tests.
      for (const { apiVersion, plural } of [
        ...ROUTE_RESOURCES,
        TRAFFIC_SPLITS,
        DEPLOYMENTS,
        STATEFUL_SETS,
        ENVIRONMENTS,
      ]) {
        await this.kube
          .call({
            method: "DELETE",
            path: `${groupPath(apiVersion)}/namespaces/${name}/${plural}`,
          })
          .catch(ignoreNotFound);
      }
      // A finalizer holds a sleeping Environment until it is awake, and for ever if its shard has been uninstalled.
      for (const { metadata } of (await this.kube
        .list(ENVIRONMENTS, { namespace: name })
        .catch(ignoreNotFound)) ?? [])
        await this.patch(ENVIRONMENTS, name, metadata.name, { metadata: { finalizers: null } }).catch(
          ignoreNotFound,
        );
      await this.kube.delete(NAMESPACES, { metadata: { name } });
    }
    this.#namespaces.clear();
    await this.disconnect();
  }

  async #createNamespace(name: string, labels: StringMap): Promise<void> {
    await this.kube.create(NAMESPACES, { metadata: { name, labels } });
    this.#namespaces.add(name);
  }

  #track<T extends { stop(): Promise<unknown> }>(running: T): T {
    this.#running.push(running);
    return running;
  }
}
