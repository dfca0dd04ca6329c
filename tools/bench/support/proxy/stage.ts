/** A namespace that several proxies serve at once, each as a pod of the sandbox. */
import { writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join, resolve } from "node:path";
import { run } from "../../../sandbox/shell.ts";
import { componentName } from "../../../../shared/api/names.ts";
import { INTERCEPTOR_ROUTES, SERVICES } from "../../../../shared/api/resources.ts";
import { hasPeers, startAddOn } from "../../../../test/support/peers.ts";
import type { Pod } from "../../../../test/support/pod.ts";
import { DEPLOYMENTS } from "../../../../test/support/resources.ts";
import type { Sandbox } from "../../../../test/support/sandbox.ts";
import type { ShardRelease } from "../../../../test/support/shard.ts";
import { waitFor } from "../../../../test/support/wait.ts";
import type { Bench, Values } from "../bench.ts";
import { cpuMs } from "../usage.ts";
import type { LoadPlan, LoadReport } from "./clients.ts";

/** The proxy under test has one core. Its clients and its app share another. */
const [PROXY_CORE, OTHER_CORE] = ["0", String(availableParallelism() - 1)];

export class Stage {
  readonly sandbox: Sandbox;
  readonly namespace: string;
  /** Shardgate's interceptor first. */
  readonly proxies: Record<string, Pod> = {};
  #shard: ShardRelease | undefined;

  constructor(sandbox: Sandbox, namespace: string) {
    this.sandbox = sandbox;
    this.namespace = namespace;
  }

  static async open(bench: Bench): Promise<Stage> {
    const sandbox = await bench.sandbox();
    return new Stage(sandbox, await sandbox.namespace("bench", {}));
  }

  get interceptor(): Pod {
    return this.proxies.Shardgate!;
  }

  /**
   * Starts a shard and, given its binary, the add-on's interceptor. Without `control`, the shard's controller and
   * scaler are stopped, and its interceptor serves objects unclaimed. The shard also serves the `neighbours`.
   */
  async start({
    control = true,
    interceptor = {},
    peers = true,
    neighbours = [] as Stage[],
  } = {}): Promise<void> {
    const { sandbox, namespace } = this;
    const namespaces = [this, ...neighbours].map((stage) => stage.namespace);
    const [shard, addOn] = await Promise.all([
      sandbox.installShard("bench", { selector: { namespaces }, interceptor }),
      peers &&
        hasPeers() &&
        startAddOn(sandbox, {
          watchNamespace: namespace,
          components: ["interceptor"],
          env: { GOMAXPROCS: "1" },
        }),
    ]);
    this.#shard = shard;
    for (const component of control ? [] : (["controller", "scaler"] as const)) {
      await this.sandbox.patch(DEPLOYMENTS, shard.namespace, componentName(shard.name, component), {
        spec: { replicas: 0 },
      });
    }
    await shard.rolledOut();
    await this.#adopt("Shardgate", await shard.pods("interceptor"));
    if (addOn) await this.#adopt("add-on", await addOn.pods("interceptor"));
  }

  async restartInterceptor(): Promise<void> {
    await this.#shard!.restart("interceptor");
    await this.#adopt("Shardgate", await this.#shard!.pods("interceptor"));
  }

  /** HAProxy has one backend and neither routes nor metrics, so it shows the most that a proxy can do here. */
  async startHaproxy(binary: string, app: Pod): Promise<void> {
    const config = this.sandbox.layout.state("haproxy.cfg");
    const timeouts = ["connect", "client", "server"].map((name) => `timeout ${name} 60s`);
    const lines = [
      "global",
      "nbthread 1",
      "maxconn 400",
      "listen proxy",
      "bind :8080",
      "mode http",
      "option forwardfor",
      "http-reuse always",
      ...timeouts,
    ];
    writeFileSync(config, `${[...lines, `server app ${app.ip}:8080`].join("\n")}\n`);
    await this.#adopt("HAProxy", [await this.#startPod("haproxy", [resolve(binary), "-db", "-f", config])]);
  }

  /** The Service `app`, with both ports of the program. */
  async startApp(program = "app.ts", secondProtocol = "http"): Promise<Pod> {
    const ports = [
      { name: "first", port: 8080 },
      { name: "second", port: 8081, appProtocol: secondProtocol },
    ];
    await this.service("app", { selector: { app: "app" }, ports });
    const pod = await this.#startPod("app", ["node", join(import.meta.dirname, program)]);
    await pin(pod, OTHER_CORE);
    return pod;
  }

  async service(name: string, spec: object = {}): Promise<void> {
    const metadata = { name, namespace: this.namespace };
    await this.sandbox.kube.create(SERVICES, {
      metadata,
      spec: { ports: [{ name: "http", port: 8080 }], ...spec },
    });
  }

  /** Routes the host `<name>.test`. */
  async route(name: string, target = { service: name, port: 8080 }): Promise<void> {
    await this.sandbox.kube.create(INTERCEPTOR_ROUTES, {
      metadata: { name, namespace: this.namespace },
      spec: {
        target,
        rules: [{ hosts: [`${name}.test`] }],
        scalingMetric: { concurrency: { targetValue: 100 } },
      },
    });
  }

  /** Waits until every proxy has an answer of the app's for this host. */
  async serving(host: string, path = "/"): Promise<void> {
    for (const proxy of Object.values(this.proxies)) {
      const via = await proxy.url(8080);
      await waitFor(async () => (await this.sandbox.request(host, { via, path })).status === 200);
    }
  }

  /** The subjects for `Bench.alternate`. */
  each(
    measure: (proxy: Pod, round: number) => Promise<Values>,
  ): Record<string, (round: number) => Promise<Values>> {
    return Object.fromEntries(
      Object.entries(this.proxies).map(([name, proxy]) => [name, (round: number) => measure(proxy, round)]),
    );
  }

  /** Throws unless every answer has this status. */
  async load(
    proxy: Pod,
    plan: Omit<LoadPlan, "ip">,
    { status = 200, yielding = false } = {},
  ): Promise<LoadReport & { answers: number }> {
    const report: LoadReport = JSON.parse(
      await this.client("clients.ts", [JSON.stringify({ ...plan, ip: proxy.ip })], yielding),
    );
    const { [status]: answers = 0, ...others } = report.byStatus;
    if (answers === 0 || Object.keys(others).length > 0)
      throw new Error(`${proxy.name} answered ${JSON.stringify(report.byStatus)}`);
    return { ...report, answers };
  }

  /** Sends a load, and gives its answers for each second of the proxy's CPU time. */
  async cost(proxy: Pod, plan: Omit<LoadPlan, "ip">): Promise<{ perCpuSecond: number; p99: number }> {
    const before = cpuMs(proxy.pid());
    const { answers, p99 } = await this.load(proxy, plan);
    return { perCpuSecond: (answers * 1000) / (cpuMs(proxy.pid()) - before), p99 };
  }

  /** The warm-up is a number of requests, because on a busy machine V8 is still compiling after two seconds. */
  async warmUp(proxy: Pod, plan: Omit<LoadPlan, "ip">, requests: number): Promise<void> {
    for (let answered = 0; answered < requests;) answered += (await this.load(proxy, plan)).answers;
  }

  /** Runs a program of this folder inside the sandbox. A `yielding` one runs only while its core has nothing else to do. */
  client(file: string, args: string[], yielding = false): Promise<string> {
    const policy = yielding ? ["chrt", "--idle", "0"] : [];
    const command = [...policy, process.execPath, join(import.meta.dirname, file), ...args];
    return this.sandbox.exec("taskset", ["--cpu-list", OTHER_CORE, ...command]);
  }

  async #adopt(name: string, [pod]: Pod[]): Promise<void> {
    this.proxies[name] = pod!;
    await pin(pod!, PROXY_CORE);
  }

  async #startPod(name: string, command: string[]): Promise<Pod> {
    const container = {
      name,
      image: "shardgate/host",
      command,
      readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 60 },
    };
    await this.sandbox.apply({
      apiVersion: "v1",
      kind: "Pod",
      metadata: { name, namespace: this.namespace, labels: { app: name } },
      spec: { automountServiceAccountToken: false, containers: [container] },
    });
    return waitFor(
      async () => (await this.sandbox.pods(this.namespace, `app=${name}`)).find((pod) => pod.ready) ?? false,
    );
  }
}

async function pin(pod: Pod, core: string): Promise<void> {
  await run("taskset", ["--all-tasks", "--cpu-list", "--pid", core, String(pod.pid())]);
}
