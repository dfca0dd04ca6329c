import { pino } from "pino";
import type { KubeObject } from "../../../shared/api/meta.ts";
import type { Resource } from "../../../shared/api/resources.ts";
import { KubeClient, type Scope } from "../../../shared/kube/client.ts";
import type { Credentials } from "../../../shared/kube/credentials.ts";
import { Discovery } from "../../../shared/kube/discovery.ts";
import { hasStatus, ignoreNotFound, KubeError } from "../../../shared/kube/error.ts";
import { Informer } from "../../../shared/kube/informer.ts";
import { monotonic } from "../../../shared/runtime/clock.ts";
import { messageOf } from "../../../shared/runtime/log.ts";

const CONNECT_SILENCE_MS = 10_000;

/** The API server as one user sees it, who may not be allowed to read everything. */
export class Cluster {
  readonly kube: KubeClient;
  /** The namespace of the kubeconfig's context. */
  readonly namespace: string;
  readonly warn: (message: string) => void;
  /** Once this is set, a list that is repeated is answered from an informer, for as long as its watch works. */
  cacheLists = false;
  readonly #server: string;
  readonly #informers = new Map<string, Informer<KubeObject>>();
  readonly #closed = new AbortController();
  #clockOffset = Date.now() - monotonic();

  constructor(credentials: Credentials, warn: (message: string) => void) {
    this.kube = new KubeClient(credentials, "shardgate-cli");
    this.#server = credentials.server.origin;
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
        `${fault} the API server at ${this.#server} (${messageOf(cause)}); ${remedy}, or pick another with --context or --kubeconfig`,
        { cause },
      );
    }
  }

  /** The time by the API server's clock. A laptop's may be minutes off, and would make every Lease look expired. */
  now(): number {
    return this.#clockOffset + monotonic();
  }

  /** Gives an empty list for a kind that the cluster does not serve. */
  async list<T extends KubeObject>(resource: Resource, scope?: Scope): Promise<T[]> {
    const id = JSON.stringify([resource.plural, scope]);
    const informer = this.#informers.get(id);
    if (informer?.isSynced(scope?.namespace) && informer.watches.every(({ problem }) => !problem))
      return informer.values().toArray() as T[];
    const objects = await this.kube.list<T>(resource, scope).catch(ignoreNotFound);
    if (this.cacheLists && !this.#informers.has(id)) {
      const context = { kube: this.kube, log: pino({ enabled: false }), signal: this.#closed.signal };
      this.#informers.set(id, new Informer(context, [{ resource, ...scope }]));
    }
    return objects ?? [];
  }

  /** Like `list`, but a kind that is not served is empty even to a user without the right, which the server checks first. */
  async listIfServed<T extends KubeObject>(resource: Resource, scope?: Scope): Promise<T[]> {
    try {
      return await this.list<T>(resource, scope);
    } catch (error) {
      if (hasStatus(error, 403) && !(await this.serves(resource))) return [];
      throw error;
    }
  }

  async serves({ apiVersion, kind }: Resource): Promise<boolean> {
    return (await new Discovery(this.kube).find(apiVersion, kind)) !== undefined;
  }

  /** If the read is forbidden, warns that the user lacks the permission and what follows from that, and gives undefined. */
  async ifAllowed<T>(read: Promise<T>, permission: string, consequence: string): Promise<T | undefined> {
    try {
      return await read;
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
      this.warn(`you may not ${permission}, so ${consequence}`);
      return undefined;
    }
  }

  close(): void {
    this.#closed.abort();
    this.kube.close();
  }
}

/** For `.catch()`: gives undefined, without a warning, if a read is forbidden. */
export function ignoreForbidden(error: unknown): undefined {
  if (hasStatus(error, 403)) return undefined;
  throw error;
}
