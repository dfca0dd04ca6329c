/** Brings a cluster up, from inside the sandbox's namespaces. */
import { once } from "node:events";
import { mkdtempSync, readlinkSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { connect, type Server } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { request } from "undici";
import { messageOf } from "../../shared/runtime/log.ts";
import { Api } from "./api.ts";
import { configurePrograms, type ProgramName } from "./control-plane.ts";
import { controlServer } from "./control.ts";
import { writeCredentials } from "./credentials.ts";
import type { HostMessage, SandboxMessage } from "./host.ts";
import { Installer, PREVIEW_HOST, sampleHost } from "./install.ts";
import { GATEWAY_API_PORT, HOST_PROC, Layout, NODE_IP, PROMETHEUS_PORT, type Contents } from "./layout.ts";
import { isolate } from "./network.ts";
import { Daemon, type Controllable } from "./program.ts";
import { waitFor } from "./shell.ts";
import { splice } from "./splice.ts";

/** What runs the cluster's pods. */
export interface ClusterNode {
  /** Runs before anything else starts. */
  prepare?(layout: Layout): Promise<void>;
  run(api: Api, layout: Layout, signal: AbortSignal): Promise<void>;
  findPod?(namespace: string, pod: string): Controllable | undefined;
}

const layout = new Layout(process.cwd());
const running = new AbortController();
const daemons = new Map<string, Daemon>();
let detached = false;

function report(message: SandboxMessage): void {
  if (process.connected) process.send?.(message);
}

function shutdown(): never {
  running.abort();
  process.exit();
}

async function boot(node: ClusterNode, contents: Contents, apiUrl: string): Promise<void> {
  const { shards, crds, preview, wait = true } = contents;
  await isolate(layout);
  writeFileSync(`${layout.program("sandbox")}.pid`, `${readlinkSync(`${HOST_PROC}/self`)}\n`);
  await node.prepare?.(layout);
  await serveControl(node);

  report({ progress: "Starting etcd and the API server" });
  await writeCredentials(layout, apiUrl);
  const commands = configurePrograms(layout);
  const start = (...names: ProgramName[]): void => {
    for (const name of names)
      daemons.set(name, new Daemon({ files: layout.program(name), command: commands[name] }));
  };
  start("etcd", "kube-apiserver");
  const api = new Api(layout.state("kubeconfig"));
  const installer = new Installer(layout, layout.state("kubeconfig"));
  await waitFor("the API server", () => api.request("GET", "/api/v1/namespaces/default/services/kubernetes"));

  report({ progress: "Installing the CRDs and the platform chart" });
  await installer.platform(crds);

  // The controller manager starts after the CRDs, because its garbage collector looks for new kinds only every 30 s.
  report({ progress: "Starting the controller manager, DNS, Redis, Traefik and Prometheus" });
  start("kube-controller-manager", "coredns", "traefik", "prometheus");
  node.run(api, layout, running.signal).catch(fail);

  report({ progress: "Installing the shards and their sample apps" });
  await Promise.all([installer.shards(shards), preview && installer.preview()]);
  report({ progress: "Waiting for the shards" });
  if (wait) await installer.podsReady();
  // Traefik accepts a route before it serves it, and a trial request would wake the app. So its API is asked.
  for (const host of wait && crds ? [...shards.map(sampleHost), ...(preview ? [PREVIEW_HOST] : [])] : [])
    await waitFor(`the route of ${host}`, () => expectText(GATEWAY_API_PORT, "/api/http/routers", host));
  await waitFor("Prometheus", () => expectText(PROMETHEUS_PORT, "/-/ready", "Ready"));
  report({ ready: true });
}

async function expectText(port: number, path: string, text: string): Promise<void> {
  const answer = await (await request(`http://${NODE_IP}:${port}${path}`)).body.text();
  if (!answer.includes(text)) throw new Error(`${path} does not show "${text}"`);
}

async function serveControl(node: ClusterNode): Promise<void> {
  // TMPDIR may lie under /run, which the sandbox has just replaced.
  const folder = mkdtempSync(join(tmpdir().startsWith("/run/") ? "/tmp" : tmpdir(), "shardgate-"));
  process.once("exit", () => rmSync(folder, { recursive: true, force: true }));
  const find = (target: string): Controllable | undefined => {
    const [namespace = "", pod] = target.split("/");
    return pod === undefined ? daemons.get(target) : node.findPod?.(namespace, pod);
  };
  await once(controlServer(find, shutdown).listen(join(folder, "control")), "listening");
  symlinkSync(join(folder, "control"), layout.control);
}

function fail(error: unknown): void {
  console.error(error);
  if (process.connected) process.send?.({ failure: messageOf(error) } satisfies SandboxMessage, shutdown);
  else shutdown();
}

/** Acts on the messages of the process that launched this one, and ends with it unless detached. */
export function serve(node: ClusterNode): void {
  process.on("message", (message: HostMessage, listener) => {
    if ("boot" in message) boot(node, message.boot, message.apiUrl).catch(fail);
    else if ("detach" in message) detached = true;
    else {
      (listener as Server).on("connection", (client) =>
        splice(client.setNoDelay(), connect({ ...message.forward, noDelay: true })),
      );
    }
  });
  process.on("disconnect", () => detached || shutdown());
  process.on("SIGTERM", shutdown);
}
