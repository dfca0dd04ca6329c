import type { V1Pod } from "@kubernetes/client-node";
import { hasStatus } from "../../shared/kube/error.ts";
import { METRICS_PORT } from "../../shared/service/run-service.ts";
import { Supervised } from "./process.ts";
import type { Sandbox } from "./sandbox.ts";
import { send } from "./traffic.ts";

/** A pod as it was when it was listed. */
export class Pod extends Supervised {
  readonly name: string;
  readonly namespace: string;
  readonly ip: string;
  readonly ready: boolean;
  readonly object: V1Pod;
  readonly #sandbox: Sandbox;

  constructor(sandbox: Sandbox, object: V1Pod) {
    const { name = "", namespace = "" } = object.metadata ?? {};
    super(sandbox.layout, `${namespace}/${name}`, sandbox.layout.pod(namespace, name));
    this.#sandbox = sandbox;
    this.object = object;
    this.name = name;
    this.namespace = namespace;
    this.ip = object.status?.podIP ?? "";
    this.ready = object.status?.containerStatuses?.[0]?.ready ?? false;
  }

  /** Begins a deletion, and does not wait for the pod to end. */
  async delete({ graceSeconds }: { graceSeconds?: number } = {}): Promise<void> {
    const path = `/api/v1/namespaces/${this.namespace}/pods/${this.name}`;
    await this.#sandbox.kube
      .call({ method: "DELETE", path, body: { gracePeriodSeconds: graceSeconds } })
      .catch((error) => {
        if (!hasStatus(error, 404)) throw error;
      });
  }

  async url(port: number): Promise<string> {
    return `http://${await this.#sandbox.forward(`${this.ip}:${port}`)}`;
  }

  async metricsText(): Promise<string> {
    return (await send(await this.url(METRICS_PORT), this.ip, { path: "/metrics", timeoutMs: 15_000 })).text;
  }

  /** The sum of the series of that name which have these labels; 0 if there are none. */
  async metric(name: string, labels: Record<string, string | number> = {}): Promise<number> {
    const wanted = Object.entries(labels).map(
      ([label, value]) => `${label}=${JSON.stringify(String(value))}`,
    );
    let sum = 0;
    for (const [, series, pairs = "", value] of (await this.metricsText()).matchAll(
      /^([\w:]+)(?:\{(.*)\})? (\S+)$/gm,
    )) {
      if (series === name && wanted.every((pair) => `,${pairs}`.includes(`,${pair}`))) sum += Number(value);
    }
    return sum;
  }
}
