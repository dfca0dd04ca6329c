import { keyOf, type Key, type KubeObject, type Problem } from "../api/meta.ts";
import { qualifiedName, type Resource } from "../api/resources.ts";
import type { Logger } from "../runtime/log.ts";
import { backoff, monotonic, pause } from "../runtime/clock.ts";
import type { KubeClient, Scope } from "./client.ts";
import { hasStatus, KubeError } from "./error.ts";
import { watchProblem, type Watch } from "./watch.ts";
import { compareVersions } from "./version.ts";

/** One resource, in one namespace or all, optionally filtered by the API server. */
export interface Source extends Scope {
  readonly resource: Resource;
  /** Set if a cluster need not have the CRD. Its absence then gives no warning, and is checked less often. */
  readonly optional?: boolean;
  /** Tests the label selector locally. With it, an object that moves here from another source stays cached on the way. */
  readonly passes?: (object: KubeObject) => boolean;
}

/** What a Reflector writes to. */
interface ReflectorStore<T> {
  put(object: T): void;
  /** The object has left this source: it was deleted, or no longer passes the filter. */
  drop(key: Key): void;
  /** Called just before a `drop` that a watch event causes. A list does not call it, as it cannot tell when the object left. */
  leaving(key: Key): void;
}

const RETRY_BASE_MS = 200;
const RETRY_CAP_MS = 5000;
const ABSENT_RETRY_CAP_MS = 30_000;
/** A watch that lasted this long was healthy, however it ended. */
const HEALTHY_MS = 1000;

export function sourceId({
  resource,
  namespace = "",
  labelSelector = "",
  fieldSelector = "",
}: Source): string {
  return [qualifiedName(resource), namespace, labelSelector, fieldSelector].join("|");
}

/** Lists one source and then watches it, for ever: it resumes after resets, and lists again after a 410. */
export class Reflector<T extends KubeObject> implements Watch {
  readonly id: string;
  readonly namespace: string | undefined;
  /** The keys that are in this source now. */
  readonly keys = new Set<Key>();
  lastChange = "";
  position = "";
  problem: Problem | undefined;
  /** True until `waitForCacheSync` resolves. */
  starting = true;

  readonly #kube: KubeClient;
  readonly #source: Source;
  readonly #store: ReflectorStore<T>;
  readonly #log: Logger;
  readonly #firstList = Promise.withResolvers<void>();
  #mustList = true;
  /** Whether the last watch brought nothing. The server sends no bookmarks for a resource that never changes. */
  #wasSilent = false;
  #attempt = new AbortController();

  constructor(kube: KubeClient, source: Source, store: ReflectorStore<T>, log: Logger) {
    // Replicas may leave out different names, and their positions can still be compared.
    this.id = sourceId({ ...source, fieldSelector: undefined });
    this.namespace = source.namespace;
    this.#kube = kube;
    this.#source = source;
    this.#store = store;
    this.#log = log.child({ resource: qualifiedName(source.resource), namespace: source.namespace });
  }

  /** Resolves after the first list, or once the server has said that there will be none for now (403, 404). */
  waitForCacheSync(): Promise<void> {
    return this.#firstList.promise;
  }

  /** Whether every object is known. That is also so for a resource that the cluster does not serve, as it has none. */
  get synced(): boolean {
    return this.problem ? this.problem.reason === "CRDMissing" : this.position !== "";
  }

  get absent(): boolean {
    return this.#isExpected(this.problem);
  }

  /** Adds the key of an object that this watch is yet to deliver. A later event or list confirms or removes it. */
  anticipate(object: T): void {
    const { resource, namespace, passes } = this.#source;
    const { metadata } = object;
    const inScope =
      object.kind === resource.kind && (namespace === undefined || namespace === metadata.namespace);
    if (inScope && passes?.(object) && compareVersions(this.position, metadata.resourceVersion) < 0)
      this.keys.add(keyOf(object));
  }

  refresh(): void {
    if (this.#mustList && !this.problem) return;
    this.#mustList = true;
    this.#attempt.abort();
  }

  async run(signal: AbortSignal): Promise<void> {
    const stop = (): void => this.#attempt.abort();
    signal.addEventListener("abort", stop, { once: true });
    let failures = 0;
    while (!signal.aborted) {
      this.#attempt = new AbortController();
      const attempt = this.#attempt.signal;
      let watchedSince = Infinity;
      try {
        if (this.#mustList) await this.#list(attempt);
        await this.#watch(attempt, () => (watchedSince = monotonic()));
      } catch (error) {
        if (!attempt.aborted) this.#failed(error, watchedSince !== Infinity);
      }
      failures = monotonic() - watchedSince > HEALTHY_MS ? 0 : failures + 1;
      const capMs = this.absent ? ABSENT_RETRY_CAP_MS : RETRY_CAP_MS;
      if (failures > 0) await pause(backoff(failures, RETRY_BASE_MS, capMs), attempt);
    }
    this.#started();
  }

  #started(): void {
    this.starting = false;
    this.#firstList.resolve();
  }

  async #list(signal: AbortSignal): Promise<void> {
    const { resource, optional: _, passes: __, ...scope } = this.#source;
    const listed = new Set<Key>();
    let version = "";
    for await (const page of this.#kube.pages<T>(resource, scope, signal)) {
      signal.throwIfAborted();
      version = page.resourceVersion;
      for (const object of page.items) listed.add(this.#put(object));
    }
    for (const key of this.keys.difference(listed)) this.#drop(key, version);
    this.position = version;
    this.#mustList = false;
    this.#recovered();
    this.#started();
  }

  async #watch(signal: AbortSignal, established: () => void): Promise<void> {
    const { resource, optional: _, passes: __, ...scope } = this.#source;
    const events = await this.#kube.watch<T>(resource, scope, this.position, signal, this.#wasSilent);
    this.#wasSilent = true;
    established();
    this.#recovered();
    for await (const { type, object } of events) {
      signal.throwIfAborted();
      this.#wasSilent = false;
      if (type === "ERROR")
        throw new KubeError(object.code ?? 500, object.reason ?? "", object.message ?? "watch failed");
      const version = object.metadata.resourceVersion ?? this.position;
      this.position = version;
      if (type === "DELETED") {
        this.#store.leaving(keyOf(object));
        this.#drop(keyOf(object), version);
      } else if (type !== "BOOKMARK") this.#put(object);
    }
  }

  #put(object: T): Key {
    const key = keyOf(object);
    const { resourceVersion = "" } = object.metadata;
    if (compareVersions(resourceVersion, this.lastChange) > 0) this.lastChange = resourceVersion;
    this.keys.add(key);
    this.#store.put(object);
    return key;
  }

  #drop(key: Key, version: string): void {
    this.lastChange = version;
    this.keys.delete(key);
    this.#store.drop(key);
  }

  #failed(error: unknown, established: boolean): void {
    // 410: our version is too old. 504: it is too new, as after a restore of etcd. After these, and after 403 or 404, list again.
    if (hasStatus(error, 410, 504, 403, 404)) this.#mustList = true;
    if (established || hasStatus(error, 410)) {
      // Watches end in many ways. It is a problem only if the next one cannot be started.
      this.#log.debug({ err: error }, "watch ended");
      return;
    }
    const problem = watchProblem(error, this.#source.resource, this.namespace);
    const level = this.#isExpected(problem) ? "debug" : "warn";
    if (problem.reason !== this.problem?.reason)
      this.#log[level]({ reason: problem.reason }, problem.message);
    this.problem = problem;
    if (hasStatus(error, 403, 404)) this.#started();
  }

  #isExpected(problem: Problem | undefined): boolean {
    return this.#source.optional === true && problem?.reason === "CRDMissing";
  }

  #recovered(): void {
    if (this.problem) this.#log.info("watching again");
    this.problem = undefined;
  }
}
