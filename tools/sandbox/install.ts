import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import type { V1CustomResourceDefinitionList, V1DeploymentList } from "@kubernetes/client-node";
import { Api } from "./api.ts";
import { FILES, ROOT, SHARDS, TOOLS, type Layout } from "./layout.ts";
import { run, waitFor } from "./shell.ts";
import { STAND_IN_CRDS } from "./stand-in-crds.ts";

const CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const KUBECTL_APPLY = ["apply", "--server-side", "--force-conflicts", "--validate=false"];
const HELM_INSTALL = ["upgrade", "--install", "--force-conflicts", "--disable-openapi-validation"];

/** Browsers take any name under `localhost` for this machine, so it needs no DNS and no Host header. */
export const PREVIEW_HOST = "preview.localhost";

export function sampleHost(shard: string): string {
  return `hello.${shard}.example.com`;
}

/** The folders of other projects' real CRDs, if SHARDGATE_CRDS names any. */
export function realCrds(): string[] {
  const real = process.env.SHARDGATE_CRDS;
  if (!real) return [];
  const folders = ["gateway-api", "keda"].map((project) => resolve(real, project));
  const missing = folders.find((folder) => !existsSync(folder));
  if (missing) throw new Error(`SHARDGATE_CRDS must hold gateway-api/ and keda/; ${missing} is missing`);
  return folders;
}

/** Installs the charts and the sample apps into a sandbox's cluster, with kubectl and Helm as a user would. */
export class Installer {
  readonly #kubeconfig: string;
  readonly #api: Api;
  /** The file that has the ID of the build that the shards were last installed from. */
  readonly #installedBuild: string;

  constructor(layout: Layout, kubeconfig = layout.kubeconfig) {
    this.#kubeconfig = kubeconfig;
    this.#api = new Api(kubeconfig);
    this.#installedBuild = layout.state("build");
  }

  /** Installs the platform chart, or upgrades it. `crds` adds Gateway API and KEDA's kinds, and the Gateway. */
  async platform(crds: boolean): Promise<void> {
    const real = crds ? realCrds() : [];
    if (crds && real.length === 0) {
      await Promise.all(STAND_IN_CRDS.map((crd) => this.#api.request("POST", CRDS, crd)));
    }
    await this.#apply(...real, join(FILES, "namespaces.yaml"), join(FILES, "ingress-class.yaml"));
    await this.#crdsEstablished();
    const release = ["shardgate", join(ROOT, "charts/platform"), "--namespace=shardgate-system"];
    const values = [`--values=${FILES}/platform.yaml`, `--set=gateway.enabled=${crds}`];
    await Promise.all([
      crds && this.#apply(join(FILES, "gateway-class.yaml")),
      this.#run("helm", [...HELM_INSTALL, ...release, ...values]),
    ]);
    await this.#crdsEstablished();
  }

  async shards(names: readonly string[]): Promise<void> {
    if (names.length === 0) return;
    await Promise.all([
      ...names.map((name) => this.#shard(name)),
      this.#apply(...names.map((name) => join(FILES, "apps", `${name}.yaml`))),
    ]);
    writeFileSync(this.#installedBuild, buildId());
  }

  /** Creates the sample Environment. */
  async preview(): Promise<void> {
    await this.#apply(join(FILES, "apps/preview.yaml"));
  }

  /** Whether the shards run the code and charts of the last build. */
  get current(): boolean {
    return existsSync(this.#installedBuild) && readFileSync(this.#installedBuild, "utf8") === buildId();
  }

  /** Applies the charts as they are now, and replaces the pods of `components`, or of all. */
  async reload(components: readonly string[]): Promise<void> {
    await this.#apply(join(ROOT, "charts/platform/files/crds"));
    await Promise.all(SHARDS.map((name) => this.#shard(name, "--no-hooks")));
    const chosen = components.length > 0 ? `,app.kubernetes.io/component in (${components.join()})` : "";
    const selector = `app.kubernetes.io/name=shardgate${chosen}`;
    await this.#run("kubectl", ["delete", "pods", "--all-namespaces", `--selector=${selector}`]);
    await this.podsReady(selector);
    writeFileSync(this.#installedBuild, buildId());
  }

  /** Waits until each Deployment that the label selector picks has all its pods ready. */
  async podsReady(selector = "app.kubernetes.io/managed-by=Helm"): Promise<void> {
    const path = `/apis/apps/v1/deployments?labelSelector=${encodeURIComponent(selector)}`;
    await waitFor("the shards' pods", async () => {
      const { items } = await this.#api.request<V1DeploymentList>("GET", path);
      const waiting = items
        .filter(({ spec, status }) => (status?.readyReplicas ?? 0) < (spec?.replicas ?? 0))
        .map(({ metadata }) => metadata?.name);
      if (waiting.length > 0) throw new Error(`${waiting.join(", ")} not ready`);
    });
  }

  async #crdsEstablished(): Promise<void> {
    await waitFor("the CRDs", async () => {
      const { items } = await this.#api.request<V1CustomResourceDefinitionList>("GET", CRDS);
      for (const { metadata, status } of items) {
        const established = status?.conditions?.find(({ type }) => type === "Established");
        if (established?.status !== "True") throw new Error(`${metadata?.name} is not established`);
      }
    });
  }

  #shard(name: string, ...options: string[]): Promise<string> {
    const release = [name, join(ROOT, "charts/shard"), `--namespace=shard-${name}`];
    const values = ["common", name].map((file) => `--values=${FILES}/shards/${file}.yaml`);
    return this.#run("helm", [...HELM_INSTALL, ...release, ...values, ...options]);
  }

  #apply(...paths: string[]): Promise<string> {
    return this.#run("kubectl", [...KUBECTL_APPLY, ...paths.map((path) => `--filename=${path}`)]);
  }

  #run(tool: string, args: string[]): Promise<string> {
    return run(join(TOOLS, tool), [`--kubeconfig=${this.#kubeconfig}`, ...args]);
  }
}

function buildId(): string {
  return readFileSync(join(ROOT, "dist/build-id"), "utf8");
}
