import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../../tools/sandbox/layout.ts";
import { componentName, PROXY_PORT, SYSTEM_NAMESPACE, type Component } from "../../shared/api/names.ts";
import { LEASES, SHARDS } from "../../shared/api/resources.ts";
import type { Shard } from "../../shared/api/shard.ts";
import type { Lease } from "../../shared/kube/leader-election.ts";
import { merged } from "./merge.ts";
import type { Pod } from "./pod.ts";
import { DEPLOYMENTS } from "./resources.ts";
import type { Sandbox } from "./sandbox.ts";
import { waitFor } from "./wait.ts";

export type Values = Record<string, unknown>;

const SHARD_CHART = join(ROOT, "charts/shard");
const COMMON_VALUES = join(ROOT, "tools/sandbox/shards/common.yaml");

export interface ReleaseOptions {
  /** Whether to wait until the shard is ready. */
  wait?: boolean;
  /** Further arguments for Helm. */
  args?: string[];
}

/** A Helm release of the shard chart. */
export class ShardRelease {
  readonly name: string;
  readonly namespace: string;
  readonly #sandbox: Sandbox;
  #values: Values;

  constructor(sandbox: Sandbox, name: string, namespace: string, values: Values = {}) {
    this.#sandbox = sandbox;
    this.name = name;
    this.namespace = namespace;
    this.#values = values;
  }

  /** Installs or upgrades, with `changes` as a merge patch over the last values. */
  async upgrade(changes: Values = {}, { wait = true, args = [] }: ReleaseOptions = {}): Promise<void> {
    const values = merged(this.#values, changes);
    const file = this.#sandbox.layout.state(`values-${this.namespace}-${this.name}.json`);
    writeFileSync(file, JSON.stringify(values));
    const options = [
      `--namespace=${this.namespace}`,
      `--values=${COMMON_VALUES}`,
      `--values=${file}`,
      ...args,
    ];
    await this.#sandbox.helm(
      "upgrade",
      "--install",
      "--disable-openapi-validation",
      this.name,
      SHARD_CHART,
      ...options,
    );
    this.#values = values;
    if (wait) await this.ready();
  }

  async uninstall(...args: string[]): Promise<void> {
    await this.#sandbox.helm(
      "uninstall",
      this.name,
      `--namespace=${this.namespace}`,
      "--ignore-not-found",
      ...args,
    );
  }

  /** Waits until each Deployment has rolled out and the Shard reports Ready. */
  async ready(): Promise<void> {
    await this.rolledOut();
    await waitFor(async () => {
      const { status, metadata } = await this.object();
      const ready = status?.conditions?.find(({ type }) => type === "Ready");
      if (ready?.status !== "True" || ready.observedGeneration !== metadata.generation) {
        throw new Error(`shard ${this.name} is not ready: ${JSON.stringify(status)}`);
      }
    });
  }

  /** Waits until each Deployment has just the wanted pods, all current and ready. */
  async rolledOut(): Promise<void> {
    const scope = { namespace: this.namespace, labelSelector: this.#selector() };
    const check = async (): Promise<void> => {
      for (const { metadata, spec, status } of await this.#sandbox.kube.list<any>(DEPLOYMENTS, scope)) {
        const counts = [status.replicas, status.updatedReplicas, status.readyReplicas];
        if (
          status.observedGeneration !== metadata.generation ||
          counts.some((count = 0) => count !== spec.replicas)
        ) {
          throw new Error(
            `${metadata.name} has not rolled out; see ${this.#sandbox.layout.pod(this.namespace, "")}`,
          );
        }
        // Just after a pod's deletion, the Deployment's status still counts it.
        const pods = await this.pods(metadata.labels["app.kubernetes.io/component"]);
        if (pods.filter(({ ready }) => ready).length !== spec.replicas)
          throw new Error(`${metadata.name} has pods that are not ready`);
      }
    };
    await waitFor(check, { timeoutMs: 120_000 });
  }

  async object(): Promise<Shard> {
    const shard = await this.#sandbox.kube.get<Shard>(SHARDS, SYSTEM_NAMESPACE, this.name);
    if (!shard) throw new Error(`there is no Shard ${this.name}`);
    return shard;
  }

  pods(component?: Component): Promise<Pod[]> {
    return this.#sandbox.pods(this.namespace, this.#selector(component));
  }

  /** Waits until one of the component's pods holds its Lease. */
  leader(component: "controller" | "scaler"): Promise<Pod> {
    const name = componentName(this.name, component);
    return waitFor(async () => {
      const lease =
        (await this.#sandbox.kube.get<Lease>(LEASES, SYSTEM_NAMESPACE, name)) ??
        (await this.#sandbox.kube.get<Lease>(LEASES, this.namespace, name));
      const holder = lease?.spec?.holderIdentity?.split("_")[0];
      return (await this.pods(component)).find((pod) => pod.name === holder) ?? false;
    });
  }

  /** Deletes the pods, and waits until they are gone and new ones are ready. */
  async restart(component?: Component): Promise<void> {
    await this.#sandbox.kubectl(
      "delete",
      "pods",
      `--namespace=${this.namespace}`,
      `--selector=${this.#selector(component)}`,
    );
    await this.rolledOut();
  }

  /** A URL that leads to the proxy Service. */
  async proxy(port = PROXY_PORT): Promise<string> {
    const { namespace, service } = (await this.object()).spec.proxy;
    return `http://${await this.#sandbox.forward(`${service}.${namespace}.svc.cluster.local.:${port}`)}`;
  }

  async logs(component?: Component): Promise<any[]> {
    return (await this.pods(component)).flatMap((pod) => pod.logs());
  }

  /** The sum over the component's pods. */
  async metric(component: Component, ...series: Parameters<Pod["metric"]>): Promise<number> {
    const values = await Promise.all((await this.pods(component)).map((pod) => pod.metric(...series)));
    return values.reduce((sum, value) => sum + value, 0);
  }

  #selector(component: string = "controller,interceptor,scaler"): string {
    const host = this.#values.profile === "compact" ? "interceptor" : component;
    return `app.kubernetes.io/instance=${this.name},app.kubernetes.io/component in (${host})`;
  }
}
