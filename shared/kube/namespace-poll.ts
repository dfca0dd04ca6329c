import type { KubeObject, Problem } from "../api/meta.ts";
import { NAMESPACES } from "../api/resources.ts";
import { watchProblem, type Watch } from "./watch.ts";
import { Store } from "./store.ts";
import { compareVersions } from "./version.ts";
import type { InformerContext } from "./informer.ts";
import { pause } from "../runtime/clock.ts";

const INTERVAL_MS = 10_000;

/** Polls the Namespaces of a shard that runs on Roles. A Role can grant `get` on its own Namespace, but not `watch`. */
export class NamespacePoll extends Store<KubeObject> {
  readonly #context: InformerContext;
  readonly #names: readonly string[];
  readonly #problems = new Map<string, Problem>();
  readonly #firstRound: Promise<void>;

  constructor(context: InformerContext, names: readonly string[]) {
    super();
    this.#context = context;
    this.#names = names;
    this.#firstRound = this.#round();
    void this.#firstRound.then(() => this.#poll());
  }

  get watches(): Watch[] {
    return this.#names.map((namespace) => {
      const version = this.find(NAMESPACES, "", namespace)?.metadata.resourceVersion ?? "";
      return {
        id: `namespaces|${namespace}`,
        namespace,
        lastChange: version,
        position: version,
        problem: this.#problems.get(namespace),
        polled: true,
        refresh: () => void this.#tryRead(namespace),
      };
    });
  }

  waitForCacheSync(): Promise<void> {
    return this.#firstRound;
  }

  /** Reads one Namespace now. */
  async read(name: string): Promise<void> {
    const { kube, signal } = this.#context;
    const fresh = await kube.get<KubeObject>(NAMESPACES, "", name, { signal });
    const cached = this.find(NAMESPACES, "", name);
    if (fresh && compareVersions(fresh.metadata.resourceVersion, cached?.metadata.resourceVersion) > 0) {
      this.set(slimNamespace(fresh));
    }
  }

  async #poll(): Promise<void> {
    const { signal } = this.#context;
    while (!signal.aborted) {
      await pause(this.size < this.#names.length ? INTERVAL_MS / 5 : INTERVAL_MS, signal);
      await this.#round();
    }
  }

  async #round(): Promise<void> {
    for (const name of this.#names) await this.#tryRead(name);
  }

  async #tryRead(name: string): Promise<void> {
    try {
      await this.read(name);
      this.#problems.delete(name);
    } catch (error) {
      if (this.#context.signal.aborted) return;
      const problem = watchProblem(error, NAMESPACES, name);
      if (!this.#problems.has(name)) this.#context.log.warn({ reason: problem.reason }, problem.message);
      this.#problems.set(name, problem);
    }
  }
}

export function slimNamespace({ kind, metadata: { name, resourceVersion, labels } }: KubeObject): KubeObject {
  return { kind, metadata: { name, resourceVersion, labels } };
}
