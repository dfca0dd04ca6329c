import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import type { KubernetesObject } from "@kubernetes/client-node";
import { Pool, type Dispatcher } from "undici";

/** Whether `error` is the API server's answer with one of these statuses. */
export function hasStatus(error: unknown, ...statuses: number[]): boolean {
  return error instanceof Error && "status" in error && statuses.includes(error.status as number);
}

export type Watcher<T> = (object: T, exists: boolean) => void;

interface Kubeconfig {
  clusters: [{ cluster: { server: string; "certificate-authority-data": string } }];
  users: [{ user: { token: string } }];
}

/** Reads a kubeconfig that the sandbox wrote, which is JSON with one cluster and one user. */
export function credentialsOf(kubeconfig: string): { server: string; ca: Buffer; authorization: string } {
  const { clusters, users } = JSON.parse(readFileSync(kubeconfig, "utf8")) as Kubeconfig;
  const { server, "certificate-authority-data": ca } = clusters[0].cluster;
  return { server, ca: Buffer.from(ca, "base64"), authorization: `Bearer ${users[0].user.token}` };
}

/**
 * An administrator's client for the sandbox's own use. It shares no code with the product's own
 * client, so that a fault there cannot hide itself by affecting the cluster and the observer alike.
 */
export class Api {
  readonly #pool: Pool;
  readonly #authorization: string;

  constructor(kubeconfig: string) {
    const { server, ca, authorization } = credentialsOf(kubeconfig);
    this.#pool = new Pool(server, { connect: { ca }, allowH2: false, bodyTimeout: 0 });
    this.#authorization = authorization;
  }

  async request<T>(method: string, path: string, body?: unknown, type = "application/json"): Promise<T> {
    const response = await this.#send({ method, path, body: JSON.stringify(body) }, type);
    return (await response.json()) as T;
  }

  /** Reports every object under `path` and each later change, across API server restarts, until `signal` aborts. */
  async watch<T extends KubernetesObject>(
    path: string,
    watcher: Watcher<T>,
    signal: AbortSignal,
  ): Promise<void> {
    const known = new Map<string | undefined, T>();
    const report: Watcher<T> = (object, exists) => {
      if (exists) known.set(object.metadata?.uid, object);
      else known.delete(object.metadata?.uid);
      watcher(object, exists);
    };
    while (!signal.aborted) {
      try {
        const list = await this.request<{ items: T[]; metadata: { resourceVersion: string } }>("GET", path);
        const listed = new Set(list.items.map((object) => object.metadata?.uid));
        for (const [uid, object] of known) if (!listed.has(uid)) report(object, false);
        for (const object of list.items) report(object, true);

        const query = `watch=true&resourceVersion=${list.metadata.resourceVersion}`;
        const watchPath = `${path}${path.includes("?") ? "&" : "?"}${query}`;
        const body = await this.#send({ method: "GET", path: watchPath, signal });
        for await (const line of createInterface({ input: body })) {
          const { type, object } = JSON.parse(line) as { type: string; object: T };
          if (type === "ERROR") break;
          report(object, type !== "DELETED");
        }
      } catch {
        await sleep(250);
      }
    }
  }

  async #send(options: Dispatcher.RequestOptions, type?: string): Promise<Dispatcher.ResponseData["body"]> {
    const headers = { authorization: this.#authorization, "content-type": type };
    const { statusCode: status, body } = await this.#pool.request({ ...options, headers });
    if (status < 300) return body;
    throw Object.assign(new Error(`${options.method} ${options.path}: ${await body.text()}`), { status });
  }
}
