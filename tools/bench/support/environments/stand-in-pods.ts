import { setTimeout as sleep } from "node:timers/promises";
import { DEPLOYMENTS, ENDPOINT_SLICES, SERVICES } from "../../../../shared/api/resources.ts";
import { SERVICE_NAME_LABEL } from "../../../../shared/kube/backends.ts";
import { Informer, type InformerContext } from "../../../../shared/kube/informer.ts";
import { FairLimiter } from "../../../../shared/runtime/fair-limiter.ts";
import { workload } from "../../../../test/support/environment.ts";
import type { Sandbox } from "../../../../test/support/sandbox.ts";
import { waitFor } from "../../../../test/support/wait.ts";

const START_MS = 1000;
const LABEL = "example.com/stand-in";

/**
 * Stands in for more pods than a machine can run. Its Deployments are paused and start none. A second after one gets replicas,
 * its Service's EndpointSlice lists the one real pod that all share.
 */
export class StandInPods {
  readonly #sandbox: Sandbox;
  readonly #address: string;
  readonly #ready = new Map<string, boolean>();
  readonly #writes: Promise<void>[] = [];
  readonly #limiter = new FairLimiter();

  private constructor(sandbox: Sandbox, address: string, context: InformerContext) {
    this.#sandbox = sandbox;
    this.#address = address;
    new Informer<any>(context, [{ resource: DEPLOYMENTS, labelSelector: LABEL }]).onChange((now, before) => {
      if (now && before && now.spec.replicas > 0 !== before.spec.replicas > 0)
        this.#writes.push(this.#publish(now.metadata.namespace, now.metadata.name, now.spec.replicas > 0));
    });
  }

  static async start(sandbox: Sandbox, context: InformerContext): Promise<StandInPods> {
    const namespace = await sandbox.namespace("shared-pod", {});
    await sandbox.apply(...workload(namespace, "echo"));
    const { ip } = await waitFor(
      async () =>
        (await sandbox.pods(namespace)).find(({ ready }) => ready) ??
        Promise.reject(new Error("no pod is ready")),
    );
    return new StandInPods(sandbox, ip, context);
  }

  async settled(): Promise<void> {
    await Promise.all(this.#writes);
  }

  isReady(namespace: string, name: string): boolean {
    return this.#ready.get(`${namespace}/${name}`) ?? false;
  }

  async createWorkload(namespace: string, name: string, withService: boolean): Promise<void> {
    const { kube } = this.#sandbox;
    const metadata = { namespace, name };
    const [{ spec }] = workload(namespace, name, { replicas: 0 }) as [{ spec: object }];
    const labels = withService ? { [LABEL]: "true" } : undefined;
    await kube.create(DEPLOYMENTS, { metadata: { ...metadata, labels }, spec: { ...spec, paused: true } });
    if (!withService) return;
    const ports = [{ name: "http", port: 8080 }];
    await kube.create(SERVICES, { metadata, spec: { clusterIP: "None", ports } });
    await kube.create(ENDPOINT_SLICES, {
      metadata: { ...metadata, labels: { [SERVICE_NAME_LABEL]: name } },
      addressType: "IPv4",
      endpoints: [],
      ports,
    });
  }

  async #publish(namespace: string, name: string, ready: boolean): Promise<void> {
    if (ready) await sleep(START_MS);
    await this.#limiter.run(namespace, () => {
      this.#ready.set(`${namespace}/${name}`, ready);
      const endpoints = ready ? [{ addresses: [this.#address], conditions: { ready } }] : [];
      return this.#sandbox.patch(ENDPOINT_SLICES, namespace, name, { endpoints });
    });
  }
}
