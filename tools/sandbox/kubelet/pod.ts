import { once } from "node:events";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { V1Container, V1Pod, V1PodSpec } from "@kubernetes/client-node";
import { messageOf } from "../../../shared/runtime/log.ts";
import type { Api } from "../api.ts";
import { NODE_IP, NODE_NAME, type Layout } from "../layout.ts";
import { attachPod, type PodLink } from "../network.ts";
import { Program, type Controllable, type ProgramOptions } from "../program.ts";
import { checkMounts, enterPod, imageEnvironment, type PodContext } from "./container.ts";
import { commandOf } from "./images.ts";
import { expand, PodInputs } from "./inputs.ts";
import { probe } from "./probes.ts";
import { pathOf, retryWrite, StatusWriter } from "./status.ts";
import { Volumes } from "./volumes.ts";

/** Takes one pod from scheduling to removal. */
export class PodWorker implements Controllable {
  readonly namespace: string;
  readonly name: string;
  readonly #api: Api;
  readonly #context: PodContext;
  readonly #spec: V1PodSpec;
  readonly #container: V1Container;
  readonly #status: StatusWriter;
  readonly #inputs: PodInputs;
  readonly #deleted = new AbortController();
  #program?: Program;
  /** Exists while `stop` keeps the container down, and resolves on `start`. */
  #stopped?: PromiseWithResolvers<void>;
  #refreshing = Promise.resolve();

  constructor(api: Api, layout: Layout, listed: V1Pod) {
    const pod = structuredClone(listed);
    this.namespace = pod.metadata!.namespace!;
    this.name = pod.metadata!.name!;
    this.#api = api;
    this.#spec = pod.spec!;
    this.#container = this.#spec.containers[0]!;
    this.#status = new StatusWriter(api, pod);
    this.#inputs = new PodInputs(api, pod);
    const folder = layout.state(`pods/${pod.metadata?.uid}`);
    const volumes = new Volumes(join(folder, "volumes"), this.#spec.volumes ?? [], this.#inputs);
    this.#context = { layout, pod, folder, volumes };
  }

  async run(): Promise<void> {
    const { pod, folder } = this.#context;
    const { name, uid } = pod.metadata!;
    const binding = { metadata: { name, uid }, target: { name: NODE_NAME } };
    const [link] = await Promise.all([
      attachPod(),
      this.#spec.nodeName ?? retryWrite(() => this.#api.request("POST", `${pathOf(pod)}/binding`, binding)),
    ]);
    // The downward API reads these fields.
    this.#spec.nodeName = NODE_NAME;
    pod.status = { podIP: link.ip, hostIP: NODE_IP };

    await this.#keepRunning(link);

    if (!this.#deleted.signal.aborted) await once(this.#deleted.signal, "abort");
    const deletion = { gracePeriodSeconds: 0, preconditions: { uid } };
    await retryWrite(() => this.#api.request("DELETE", pathOf(pod), deletion));
    await link.remove();
    await this.#refreshing;
    await rm(folder, { recursive: true, force: true });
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

  /** Rewrites the volumes that show the named ConfigMap or Secret. Without a name it rewrites all, which renews tokens. */
  refresh(changed?: string): void {
    if (!this.#program || this.#deleted.signal.aborted) return;
    // On failure the pod keeps the files that it has, as on a real node.
    this.#refreshing = this.#refreshing.then(() => this.#context.volumes.write(changed)).catch(() => {});
  }

  async signal(signal: NodeJS.Signals): Promise<void> {
    await this.#program?.signal(signal);
  }

  async stop(signal: NodeJS.Signals): Promise<void> {
    this.#stopped ??= Promise.withResolvers();
    await this.#program?.end(signal, this.#graceMs);
  }

  start(): void {
    this.#stopped?.resolve();
    this.#stopped = undefined;
  }

  get #graceMs(): number {
    return (this.#spec.terminationGracePeriodSeconds ?? 30) * 1000;
  }

  async #keepRunning(link: PodLink): Promise<void> {
    const { signal } = this.#deleted;
    const policy = this.#spec.restartPolicy;
    for (let restartCount = 0, crashes = 0; ; restartCount++) {
      const options = await this.#prepare(link);
      if (!options) return this.#status.update({ phase: "Failed" });

      const started = performance.now();
      const exitCode = await this.#runOnce(options, link.ip, restartCount);
      const reason = exitCode === 0 ? "Completed" : "Error";
      const container = { terminated: { exitCode, reason, finishedAt: new Date().toISOString() } };
      if (signal.aborted || policy === "Never" || (policy === "OnFailure" && exitCode === 0)) {
        const phase = exitCode === 0 ? "Succeeded" : "Failed";
        return this.#status.update({ phase, ready: false, container });
      }
      void this.#status.update({ ready: false, container });
      crashes = performance.now() - started < 10_000 ? crashes + 1 : 0;
      await (this.#stopped?.promise ?? this.#pause(Math.min(250 * 2 ** crashes, 10_000)));
    }
  }

  /** Waits for all that the container needs, and reports what is missing in the status. Returns nothing if the pod is deleted first. */
  async #prepare(link: PodLink): Promise<ProgramOptions | undefined> {
    const { layout, volumes } = this.#context;
    while (!this.#deleted.signal.aborted) {
      let reason = "ErrImagePull";
      try {
        const command = commandOf(this.#container, layout);
        reason = "CreateContainerConfigError";
        const { containers, initContainers = [] } = this.#spec;
        if (containers.length + initContainers.length > 1)
          throw new Error("the sandbox runs one container per pod");
        checkMounts(this.#container);
        const [env] = await Promise.all([this.#inputs.environment(this.#container), volumes.write()]);
        if (this.#deleted.signal.aborted) break;
        return {
          files: layout.pod(this.namespace, this.name),
          wrapper: enterPod(this.#context, link),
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
    const onReadiness = (ready: boolean): void => void this.#status.update({ ready });
    const onDead = (): void => void (this.#deleted.signal.aborted || program.end("SIGTERM", this.#graceMs));
    void probe(this.#container, ip, { onReadiness, onDead }, exited.signal);
    const exitCode = await program.exitCode;
    exited.abort();
    this.#program = undefined;
    return exitCode;
  }

  async #pause(ms: number): Promise<void> {
    await sleep(ms, undefined, { signal: this.#deleted.signal }).catch(() => {});
  }
}
