import type { KubeObject } from "../../../shared/api/meta.ts";
import type { Resource } from "../../../shared/api/resources.ts";
import { KubeClient, type Scope } from "../../../shared/kube/client.ts";
import type { Credentials } from "../../../shared/kube/credentials.ts";
import { hasStatus, KubeError } from "../../../shared/kube/error.ts";
import { messageOf } from "../../../shared/runtime/log.ts";
import { monotonic } from "../../../shared/runtime/clock.ts";

export type List = <T extends KubeObject>(resource: Resource, scope?: Scope) => Promise<T[]>;

const CONNECT_SILENCE_MS = 10_000;

/** The API server as one user sees it, who may not be allowed to read everything. */
export class Cluster {
  readonly kube: KubeClient;
  readonly server: string;
  /** The kubeconfig context's. */
  readonly namespace: string;
  readonly warn: (message: string) => void;
  #clockOffset = Date.now() - monotonic();

  /** A kind that the cluster does not have has no objects. */
  list: List = <T extends KubeObject>(resource: Resource, scope?: Scope) =>
    this.kube.list<T>(resource, scope).catch((error: unknown) => {
      if (hasStatus(error, 404)) return [];
      throw error;
    });

  constructor(credentials: Credentials, warn: (message: string) => void) {
    this.kube = new KubeClient(credentials, "shardgate-cli");
    this.server = credentials.server.origin;
    this.namespace = credentials.namespace;
    this.warn = warn;
  }

  /** Checks that the server answers and knows the user, and reads its clock. */
  async connect(): Promise<void> {
    try {
      const answer = await this.kube.send({ method: "GET", path: "/api", silenceMs: CONNECT_SILENCE_MS });
      this.#clockOffset = (Date.parse(answer.resume().headers.date ?? "") || Date.now()) - monotonic();
    } catch (cause) {
      const remedy = hasStatus(cause, 401, 403) ? "log in again" : "check that it is up";
      const fault = cause instanceof KubeError ? "was refused by" : "cannot reach";
      throw new Error(
        `${fault} the API server at ${this.server} (${messageOf(cause)}); ${remedy}, or pick another with --context or --kubeconfig`,
        { cause },
      );
    }
  }

  /** By the API server's clock: a laptop's may be minutes off, and would make every Lease look lapsed. */
  now(): number {
    return this.#clockOffset + monotonic();
  }

  /** If the user may not read it, warns of what is missing for that reason and gives undefined. */
  async ifAllowed<T>(read: Promise<T>, grant: string, loss: string): Promise<T | undefined> {
    try {
      return await read;
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
      this.warn(`you may not ${grant}, so ${loss}`);
      return undefined;
    }
  }

  close(): void {
    this.kube.close();
  }
}
