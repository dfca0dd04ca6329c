import type { KubeObject } from "../api/meta.ts";
import { Listeners } from "../runtime/listeners.ts";
import type { Informer } from "./informer.ts";
import type { Source } from "./reflector.ts";

/** Each watch is a connection. Beyond this many namespaces, one watch of the whole cluster takes their place. */
export const MAX_SCOPED_NAMESPACES = 32;

/** Gives an informer's sources for some namespaces, or for the whole cluster. */
type SourcesIn = (namespaces: readonly string[] | undefined) => readonly Source[];
type Scoped = Pick<Informer<KubeObject>, "setSources" | "isSynced" | "waitForCacheSync">;

/** Confines informers to the namespaces that are in use, so that a shard does not pay for the rest of the cluster. */
export class NamespaceScope {
  readonly #fixed: readonly string[] | undefined;
  readonly #informers = new Map<Scoped, SourcesIn>();
  readonly #readyListeners = new Listeners<[namespace: string]>();
  readonly #widthListeners = new Listeners<[]>();
  readonly #pending = new Set<string>();
  #namespaces = new Set<string>();
  #usedSinceSweep = new Set<string>();
  #started = false;
  #clusterWide = false;

  /** Calls the listener when a namespace for which `use` gave false has synced. */
  readonly onReady = this.#readyListeners.add;
  /** Calls the listener when `clusterWide` changes. */
  readonly onWidthChange = this.#widthListeners.add;

  /** With `fixed`, those namespaces are watched from the start, and no others ever. */
  constructor(fixed: readonly string[] | undefined) {
    this.#fixed = fixed;
  }

  get clusterWide(): boolean {
    return this.#clusterWide;
  }

  /** Takes over an informer's sources. Call this before `start`. */
  confine<T extends Scoped>(informer: T, sourcesIn: SourcesIn): T {
    this.#informers.set(informer, sourcesIn);
    informer.setSources(sourcesIn(this.#fixed ?? []));
    return informer;
  }

  /** Starts the watches of the namespaces used so far, and resolves once they are ready. */
  async start(): Promise<void> {
    this.#started = true;
    this.#apply();
    await Promise.all(Array.from(this.#pending, (namespace) => this.#sync(namespace)));
  }

  /** Brings a namespace into the scope, and says whether it is ready. */
  use(namespace: string): boolean {
    if (this.#fixed) return true;
    this.#usedSinceSweep.add(namespace);
    if (!this.#namespaces.has(namespace)) {
      this.#namespaces.add(namespace);
      this.#pending.add(namespace);
      if (this.#started) {
        this.#apply();
        if (this.#informers.keys().every((informer) => informer.isSynced(namespace)))
          this.#pending.delete(namespace);
        else void this.#sync(namespace);
      }
    }
    return !this.isPending(namespace);
  }

  /** Whether the namespace is in use but not yet listed. */
  isPending(namespace: string): boolean {
    return this.#pending.has(namespace);
  }

  /** Lets go of the namespaces that have not been used since the last sweep began. `inUse` counts for this one and the next. */
  sweep(inUse: Iterable<string>): void {
    const current = new Set(inUse).union(this.#pending);
    this.#namespaces = this.#namespaces.intersection(this.#usedSinceSweep.union(current));
    this.#usedSinceSweep = current;
    this.#apply();
  }

  async #sync(namespace: string): Promise<void> {
    await Promise.all(this.#informers.keys().map((informer) => informer.waitForCacheSync(namespace)));
    this.#pending.delete(namespace);
    this.#readyListeners.emit(namespace);
  }

  #apply(): void {
    if (this.#fixed) return;
    const wasClusterWide = this.#clusterWide;
    this.#clusterWide = this.#namespaces.size > MAX_SCOPED_NAMESPACES;
    for (const [informer, sourcesIn] of this.#informers)
      informer.setSources(sourcesIn(this.#clusterWide ? undefined : [...this.#namespaces]));
    if (this.#clusterWide !== wasClusterWide) this.#widthListeners.emit();
  }
}
