import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import type { V1DeploymentList } from "@kubernetes/client-node";
import type { Api } from "./api.ts";
import { ROOT, SHARDS, TOOLS, type Layout } from "./layout.ts";
import { run, waitFor } from "./shell.ts";
import { STAND_IN_CRDS } from "./stand-in-crds.ts";

const CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const FILES = join(ROOT, "tools/sandbox");

export function sampleHost(shard: string): string {
  return `hello.${shard}.example.com`;
}

/** The folders of other projects' real CRDs, if SHARDGATE_CRDS names any. */
export function realCrds(): string[] {
  const real = process.env.SHARDGATE_CRDS;
  if (!real) return [];
  return ["gateway-api", "keda"].map((project) => {
    const folder = resolve(real, project);
    if (!existsSync(folder))
      throw new Error(`SHARDGATE_CRDS must hold gateway-api/ and keda/; ${folder} is missing`);
    return folder;
  });
}

/** Fills a sandbox's cluster, with kubectl and Helm as a user would. */
export class Installer {
  readonly #layout: Layout;
  readonly #api: Api;
  readonly #kubeconfig: string;

  constructor(layout: Layout, api: Api, kubeconfig: string) {
    this.#layout = layout;
    this.#api = api;
    this.#kubeconfig = kubeconfig;
  }

  /** Installs the platform chart, or upgrades it. `crds` adds Gateway API and KEDA's kinds, and the Gateway. */
  async platform(crds: boolean): Promise<void> {
    const real = crds ? realCrds() : [];
    if (crds && real.length === 0) {
      await Promise.all(STAND_IN_CRDS.map((crd) => this.#api.request("POST", CRDS, crd)));
    }
    await this.#apply(...real, join(FILES, "namespaces.yaml"));
    await this.#crdsEstablished();
    await Promise.all([
      crds && this.#apply(join(FILES, "gateway-class.yaml")),
      this.#helm(
        "shardgate",
        "platform",
        "shardgate-system",
        ["platform.yaml"],
        `--set=gateway.enabled=${crds}`,
      ),
    ]);
    await this.#crdsEstablished();
  }

  async shards(names: readonly string[]): Promise<void> {
    if (names.length === 0) return;
    await Promise.all([
      ...names.map((name) => this.#shard(name)),
      this.#apply(...names.map((name) => join(FILES, "apps", `${name}.yaml`))),
    ]);
    this.#noteBuild();
  }

  /** Whether the shards run the code and charts of the last build. */
  get current(): boolean {
    const note = this.#layout.state("build");
    return existsSync(note) && readFileSync(note, "utf8") === buildId();
  }

  /** Applies the charts as they are now, and replaces the pods of `components`, or of all. */
  async reload(components: readonly string[]): Promise<void> {
    await this.#apply(join(ROOT, "charts/platform/files/crds"));
    await Promise.all(SHARDS.map((name) => this.#shard(name, "--no-hooks")));
    const chosen = components.length > 0 ? `,app.kubernetes.io/component in (${components.join()})` : "";
    await this.#run(
      "kubectl",
      "delete",
      "pods",
      "--all-namespaces",
      `--selector=app.kubernetes.io/name=shardgate${chosen}`,
    );
    await this.podsReady(chosen);
    this.#noteBuild();
  }

  async podsReady(narrowing = ""): Promise<void> {
    await waitFor("the shards' pods", async () => {
      const path = `/apis/apps/v1/deployments?labelSelector=${encodeURIComponent(`app.kubernetes.io/managed-by=Helm${narrowing}`)}`;
      const { items } = await this.#api.request<V1DeploymentList>("GET", path);
      const waiting = items.filter(
        ({ spec, status }) => (status?.readyReplicas ?? 0) < (spec?.replicas ?? 0),
      );
      if (waiting.length > 0)
        throw new Error(`${waiting.map(({ metadata }) => metadata?.name).join(", ")} not ready`);
    });
  }

  async #crdsEstablished(): Promise<void> {
    await waitFor("the CRDs", async () => {
      const { items } = await this.#api.request<{ items: { status?: Conditioned }[] }>("GET", CRDS);
      if (!items.every(({ status }) => holds(status, "Established")))
        throw new Error("some are not established");
    });
  }

  #noteBuild(): void {
    writeFileSync(this.#layout.state("build"), buildId());
  }

  #shard(name: string, ...options: string[]): Promise<void> {
    return this.#helm(
      name,
      "shard",
      `shard-${name}`,
      ["shards/common.yaml", `shards/${name}.yaml`],
      ...options,
    );
  }

  #apply(...paths: string[]): Promise<void> {
    return this.#run(
      "kubectl",
      "apply",
      "--server-side",
      "--force-conflicts",
      "--validate=false",
      ...paths.map((path) => `--filename=${path}`),
    );
  }

  #helm(
    release: string,
    chart: string,
    namespace: string,
    values: string[],
    ...options: string[]
  ): Promise<void> {
    const files = values.map((file) => `--values=${join(FILES, file)}`);
    const install = ["upgrade", "--install", "--force-conflicts", "--disable-openapi-validation"];
    return this.#run(
      "helm",
      ...install,
      release,
      join(ROOT, "charts", chart),
      `--namespace=${namespace}`,
      ...files,
      ...options,
    );
  }

  async #run(tool: string, ...args: string[]): Promise<void> {
    await run(join(TOOLS, tool), [`--kubeconfig=${this.#kubeconfig}`, ...args]);
  }
}

interface Conditioned {
  conditions?: { type: string; status: string }[];
}

interface RouteWithStatus {
  status?: { parents?: Conditioned[] };
}

export function isAccepted({ status }: RouteWithStatus): boolean {
  return holds(status?.parents?.[0], "Accepted", "ResolvedRefs");
}

function holds(subject: Conditioned | undefined, ...types: string[]): boolean {
  return types.every((wanted) =>
    subject?.conditions?.some(({ type, status }) => type === wanted && status === "True"),
  );
}

function buildId(): string {
  return readFileSync(join(ROOT, "dist/build-id"), "utf8");
}
