import { once } from "node:events";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { V1Container, V1Pod } from "@kubernetes/client-node";
import { messageOf } from "../../../shared/runtime/log.ts";
import type { Api } from "../api.ts";
import { NODE_IP, NODE_NAME, type Layout } from "../layout.ts";
import type { PodNetwork } from "../network.ts";
import { Program, type Controllable, type ProgramOptions } from "../program.ts";
import { checkMounts, enterPod, imageEnvironment, type Scene } from "./container.ts";
import { commandOf } from "./images.ts";
import { expand, PodInputs } from "./inputs.ts";
import { probe } from "./probes.ts";
import { persistently, StatusWriter } from "./status.ts";
import { Volumes } from "./volumes.ts";

export interface Node {
  api: Api;
  layout: Layout;
  network: PodNetwork;
}

/** Takes one pod from scheduling to removal. */
export class PodWorker implements Controllable {
  readonly #node: Node;
  readonly #pod: V1Pod;
  readonly #container: V1Container;
  readonly #path: string;
  readonly #status: StatusWriter;
  readonly #inputs: PodInputs;
  readonly #volumes: Volumes;
  readonly #folder: string;
  readonly #deleted = new AbortController();
  #program?: Program;
  #held?: PromiseWithResolvers<void>;
  #refreshing = Promise.resolve();

  constructor(node: Node, pod: V1Pod) {
    const { namespace, name, uid } = pod.metadata ?? {};
    this.#node = node;
    this.#pod = structuredClone(pod);
    this.#container = pod.spec!.containers[0]!;
    this.#path = `/api/v1/namespaces/${namespace}/pods/${name}`;
    this.#folder = node.layout.state(`pods/${uid}`);
    this.#status = new StatusWriter(node.api, pod);
    this.#inputs = new PodInputs(node.api, this.#pod);
    this.#volumes = new Volumes(join(this.#folder, "volumes"), pod.spec?.volumes ?? [], this.#inputs);
  }

  async run(): Promise<void> {
    const { api, layout, network } = this.#node;
    const { metadata: { name, uid } = {}, spec } = this.#pod;
    const binding = { metadata: { name, uid }, target: { name: NODE_NAME } };
    const [link] = await Promise.all([
      network.attach(),
      spec?.nodeName ?? persistently(() => api.request("POST", `${this.#path}/binding`, binding)),
    ]);
    spec!.nodeName = NODE_NAME;
    this.#pod.status = { podIP: link.ip, hostIP: NODE_IP };

    await this.#keepRunning({ layout, pod: this.#pod, folder: this.#folder, link, volumes: this.#volumes });

    if (!this.#deleted.signal.aborted) await once(this.#deleted.signal, "abort");
    await persistently(() =>
      api.request("DELETE", this.#path, { gracePeriodSeconds: 0, preconditions: { uid } }),
    );
    await link.remove();
    await this.#refreshing;
    await rm(this.#folder, { recursive: true, force: true });
  }

  /** Shuts the container down within the grace period. A later call can shorten that. */
  delete(graceSeconds: number): void {
    const first = !this.#deleted.signal.aborted;
    this.#deleted.abort();
    this.start();
    const program = this.#program;
    if (!program) return;
    if (first) {
      const preStopSeconds = Math.min(this.#container.lifecycle?.preStop?.sleep?.seconds ?? 0, graceSeconds);
      setTimeout(() => void program.signal("SIGTERM"), preStopSeconds * 1000);
    }
    setTimeout(() => void program.signal("SIGKILL"), graceSeconds * 1000);
  }

  /** Rewrites the volumes that show the named ConfigMap or Secret; with no name all, which renews tokens. */
  refresh(changed?: string): void {
    if (!this.#program || this.#deleted.signal.aborted) return;
    // On failure the pod keeps the files that it has, as on a real node.
    this.#refreshing = this.#refreshing.then(() => this.#volumes.write(changed)).catch(() => {});
  }

  async signal(signal: NodeJS.Signals): Promise<void> {
    await this.#program?.signal(signal);
  }

  async stop(signal: NodeJS.Signals): Promise<void> {
    this.#held ??= Promise.withResolvers();
    await this.#program?.end(signal, this.#graceMs);
  }

  start(): void {
    this.#held?.resolve();
    this.#held = undefined;
  }

  get #graceMs(): number {
    return (this.#pod.spec?.terminationGracePeriodSeconds ?? 30) * 1000;
  }

  async #keepRunning(scene: Scene): Promise<void> {
    const { signal } = this.#deleted;
    const policy = this.#pod.spec?.restartPolicy;
    for (let restartCount = 0, crashes = 0; ; restartCount++) {
      const options = await this.#prepare(scene);
      if (!options) return this.#status.update({ phase: "Failed" });

      const started = performance.now();
      const exitCode = await this.#runOnce(options, scene.link.ip, restartCount);
      const reason = exitCode === 0 ? "Completed" : "Error";
      const container = { terminated: { exitCode, reason, finishedAt: new Date().toISOString() } };
      if (signal.aborted || policy === "Never" || (policy === "OnFailure" && exitCode === 0)) {
        return this.#status.update({
          phase: exitCode === 0 ? "Succeeded" : "Failed",
          ready: false,
          container,
        });
      }
      void this.#status.update({ ready: false, container });
      crashes = performance.now() - started < 10_000 ? crashes + 1 : 0;
      await (this.#held?.promise ?? this.#pause(Math.min(250 * 2 ** crashes, 10_000)));
    }
  }

  /** Waits for all that the container needs, and says what is missing. Returns nothing if the pod is deleted first. */
  async #prepare(scene: Scene): Promise<ProgramOptions | undefined> {
    const { namespace = "", name = "" } = this.#pod.metadata ?? {};
    while (!this.#deleted.signal.aborted) {
      let reason = "ErrImagePull";
      try {
        const command = commandOf(this.#container, scene.layout);
        reason = "CreateContainerConfigError";
        const { containers, initContainers = [] } = this.#pod.spec!;
        if (containers.length + initContainers.length > 1)
          throw new Error("the sandbox runs one container per pod");
        checkMounts(this.#container);
        const [env] = await Promise.all([this.#inputs.environment(this.#container), this.#volumes.write()]);
        if (this.#deleted.signal.aborted) break;
        return {
          files: scene.layout.pod(namespace, name),
          wrapper: enterPod(scene, this.#container),
          command: command.map((word) => expand(word, env)),
          env: { ...imageEnvironment(), ...env },
        };
      } catch (error) {
        void this.#status.update({ container: { waiting: { reason, message: messageOf(error) } } });
        await this.#pause(500);
      }
    }
    return undefined;
  }

  async #runOnce(options: ProgramOptions, ip: string, restartCount: number): Promise<number> {
    const program = (this.#program = new Program(options));
    const container = { running: { startedAt: new Date().toISOString() } };
    void this.#status.update({ phase: "Running", ip, restartCount, container });

    const exited = new AbortController();
    const verdicts = {
      ready: (ready: boolean) => void this.#status.update({ ready }),
      dead: () => void (this.#deleted.signal.aborted || program.end("SIGTERM", this.#graceMs)),
    };
    void probe(this.#container, ip, verdicts, exited.signal);
    const exitCode = await program.exitCode;
    exited.abort();
    this.#program = undefined;
    return exitCode;
  }

  async #pause(ms: number): Promise<void> {
    await sleep(ms, undefined, { signal: this.#deleted.signal }).catch(() => {});
  }
}
