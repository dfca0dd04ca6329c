import { setTimeout as sleep } from "node:timers/promises";
import type { V1Pod } from "@kubernetes/client-node";
import { hasStatus, type Api } from "../api.ts";
import { NODE_IP } from "../layout.ts";

export interface PodState {
  phase: "Pending" | "Running" | "Succeeded" | "Failed";
  ready: boolean;
  restartCount: number;
  ip?: string;
  container:
    | { waiting: { reason: string; message?: string } }
    | { running: { startedAt: string } }
    | { terminated: { exitCode: number; reason: string; finishedAt: string } };
}

export function pathOf({ metadata }: V1Pod): string {
  return `/api/v1/namespaces/${metadata?.namespace}/pods/${metadata?.name}`;
}

/** Repeats a write about a pod while the API server is away. It gives up if the pod is gone or has been replaced. */
export async function retryWrite(write: () => Promise<unknown>): Promise<void> {
  for (;;) {
    try {
      await write();
      return;
    } catch (error) {
      if (hasStatus(error, 404, 409)) return;
      if (hasStatus(error, 400, 422)) return console.error(error);
      await sleep(250);
    }
  }
}

/** Publishes a pod's state. Writes go one at a time, and each carries the latest state. */
export class StatusWriter {
  readonly #api: Api;
  readonly #pod: V1Pod;
  readonly #startTime = new Date().toISOString();
  #state: PodState = {
    phase: "Pending",
    ready: false,
    restartCount: 0,
    container: { waiting: { reason: "ContainerCreating" } },
  };
  #readySince = this.#startTime;
  #published = "";
  #writing = Promise.resolve();

  constructor(api: Api, pod: V1Pod) {
    this.#api = api;
    this.#pod = pod;
  }

  update(change: Partial<PodState>): Promise<void> {
    if (change.ready === !this.#state.ready) this.#readySince = new Date().toISOString();
    this.#state = { ...this.#state, ...change };
    this.#writing = this.#writing.then(() => retryWrite(() => this.#write()));
    return this.#writing;
  }

  async #write(): Promise<void> {
    const { phase, ready, restartCount, ip, container } = this.#state;
    const latest = JSON.stringify(this.#state);
    if (latest === this.#published) return;

    const { name, image } = this.#pod.spec!.containers[0]!;
    const readiness = { status: ready ? "True" : "False", lastTransitionTime: this.#readySince };
    const started = { status: "True", lastTransitionTime: this.#startTime };
    const status = {
      phase,
      hostIP: NODE_IP,
      podIP: ip,
      podIPs: ip && [{ ip }],
      startTime: this.#startTime,
      conditions: [
        ...["PodScheduled", "Initialized"].map((type) => ({ type, ...started })),
        ...["ContainersReady", "Ready"].map((type) => ({ type, ...readiness })),
      ],
      containerStatuses: [{ name, image, imageID: "", ready, restartCount, state: container }],
    };
    const patch = { metadata: { uid: this.#pod.metadata?.uid }, status };
    await this.#api.request("PATCH", `${pathOf(this.#pod)}/status`, patch, "application/merge-patch+json");
    this.#published = latest;
  }
}
