import { keyOf, type Key, type KubeObject } from "../api/meta.ts";
import type { Logger } from "../runtime/log.ts";
import type { KubeClient } from "./client.ts";
import type { Watch } from "./watch.ts";
import { Reflector, sourceId, type Source } from "./reflector.ts";
import { Store } from "./store.ts";
import { compareVersions } from "./version.ts";

export interface InformerContext {
  readonly kube: KubeClient;
  readonly log: Logger;
  /** Stops the watches. The cache keeps its last contents. */
  readonly signal: AbortSignal;
}

interface Running<T extends KubeObject> {
  readonly source: Source;
  readonly reflector: Reflector<T>;
  readonly stop: AbortController;
  /** Set once the source is no longer wanted. It runs on until those that replace it have been listed. */
  retiring: boolean;
}

const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";

/**
 * A Store that follows the union of some sources, from the moment it is made. An object stays as long as any
 * source has it. Cached objects lack `managedFields` and kubectl's last-applied copy, so patch them; never replace.
 */
export class Informer<T extends KubeObject> extends Store<T> {
  readonly #context: InformerContext;
  readonly #transform: (object: T) => T;
  readonly #running = new Map<string, Running<T>>();

  /** `transform` cuts an object down to what is read of it. It must keep the kind, name, namespace and resourceVersion. */
  constructor(
    context: InformerContext,
    sources: readonly Source[],
    transform: (object: T) => T = (object) => object,
  ) {
    super();
    this.#context = context;
    this.#transform = transform;
    context.signal.addEventListener("abort", () => this.#running.forEach(({ stop }) => stop.abort()), {
      once: true,
    });
    this.setSources(sources);
  }

  get watches(): Watch[] {
    return this.#reflectors().toArray();
  }

  /** Resolves once every source, or every one of a namespace, has been listed or refused, or the watches were stopped. */
  async waitForCacheSync(namespace?: string): Promise<void> {
    await Promise.all(this.#covering(namespace).map(({ reflector }) => reflector.waitForCacheSync()));
  }

  override isSynced(namespace?: string): boolean {
    const covering = this.#covering(namespace);
    // A new source need not have been listed if one that it replaces still brings the same objects of that namespace.
    const isStoodInFor = ({ source }: Running<T>): boolean =>
      namespace !== undefined && covering.some((old) => old.retiring && selectsAtLeast(old.source, source));
    return covering.every((each) => each.reflector.synced || (!each.retiring && isStoodInFor(each)));
  }

  /**
   * Starts the sources that are new, and stops those that are no longer listed once the new ones have synced. An object
   * that is in both an old and a new source thus never leaves the cache.
   */
  setSources(sources: readonly Source[]): void {
    if (this.#context.signal.aborted) return;
    const wanted = new Map(sources.map((source) => [sourceId(source), source]));
    for (const [id, running] of this.#running) running.retiring = !wanted.delete(id);
    for (const [id, source] of wanted) {
      const store = {
        put: (object: T) => this.#put(object, reflector),
        leaving: (key: Key) => this.#keepIfMoving(key),
        drop: (key: Key) => this.#drop(key),
      };
      const reflector: Reflector<T> = new Reflector<T>(this.#context.kube, source, store, this.#context.log);
      const stop = new AbortController();
      this.#running.set(id, { source, reflector, stop, retiring: false });
      void reflector.run(stop.signal);
      void reflector.waitForCacheSync().then(() => this.#stopRetiring());
    }
    this.#stopRetiring();
  }

  #stopRetiring(): void {
    const isStarting = ({ reflector, retiring }: Running<T>): boolean => !retiring && reflector.starting;
    if (this.#context.signal.aborted || this.#running.values().some(isStarting)) return;
    for (const [id, { reflector, stop, retiring }] of this.#running) {
      if (!retiring) continue;
      stop.abort();
      this.#running.delete(id);
      for (const key of reflector.keys) this.#drop(key);
    }
  }

  #covering(namespace: string | undefined): Running<T>[] {
    const covers = ({ reflector }: Running<T>): boolean =>
      namespace === undefined || (reflector.namespace ?? namespace) === namespace;
    return this.#running.values().filter(covers).toArray();
  }

  #reflectors(): IteratorObject<Reflector<T>> {
    return this.#running.values().map(({ reflector }) => reflector);
  }

  #put(object: T, from: Reflector<T>): void {
    const key = keyOf(object);
    const cached = this.get(key);
    const order = cached
      ? compareVersions(object.metadata.resourceVersion, cached.metadata.resourceVersion)
      : 1;
    // An older version is stale if another source is ahead. From the only source, it means that etcd was restored.
    if (
      order === 0 ||
      (order < 0 && this.#reflectors().some((other) => other !== from && other.keys.has(key)))
    )
      return;

    const metadata = object.metadata as { managedFields?: unknown; annotations?: Record<string, unknown> };
    metadata.managedFields = undefined;
    delete metadata.annotations?.[LAST_APPLIED];
    this.#guarded(key, () => this.set(this.#transform(object)));
  }

  /** Keeps an object that leaves one source for another. Their watches lag by different amounts, and it would look deleted. */
  #keepIfMoving(key: Key): void {
    const cached = this.get(key);
    if (cached) for (const reflector of this.#reflectors()) reflector.anticipate(cached);
  }

  #drop(key: Key): void {
    if (!this.#reflectors().some(({ keys }) => keys.has(key))) this.#guarded(key, () => this.delete(key));
  }

  /** Logs an error of a listener, so that one bad object does not stop the watch for all the others. */
  #guarded(key: Key, change: () => void): void {
    try {
      change();
    } catch (err) {
      this.#context.log.error({ err, key }, "could not take in a change");
    }
  }
}

function selectsAtLeast({ resource, labelSelector }: Source, other: Source): boolean {
  return resource === other.resource && (!labelSelector || labelSelector === other.labelSelector);
}
