/** An object store with the API server's rules for versions, preconditions, merge patches and watches. */
import { keyOf, makeKey, type Key } from "../../../shared/api/meta.ts";
import type { Resource } from "../../../shared/api/resources.ts";
import type { Scope } from "../../../shared/kube/client.ts";
import { KubeError } from "../../../shared/kube/error.ts";
import { Listeners } from "../../../shared/runtime/listeners.ts";
import { matchesLabels, parseLabelSelector } from "../../../shared/api/label-selector.ts";
import type { Process } from "../machine/scheduler.ts";

export interface Change {
  readonly version: number;
  readonly now: any;
  readonly before: any;
  /** Undefined for people and for Kubernetes itself. */
  readonly by: Author | undefined;
}

export interface Author {
  readonly shard: string;
  readonly pod: string;
  readonly process: Process;
  /** Tells one reconcile from another. */
  readonly reconcile: AbortSignal | undefined;
}

export class ApiServer {
  readonly #objects = new Map<string, Map<Key, any>>();
  readonly #history = new Map<string, Change[]>();
  readonly #listeners = new Listeners<[Change]>();
  version = 100;

  readonly onChange = this.#listeners.add;

  find(key: Key): any {
    return this.#objects.get(key.slice(0, key.indexOf("/")))?.get(key);
  }

  get({ kind }: Resource, namespace: string, name: string): any {
    return this.#objects.get(kind)?.get(makeKey(kind, namespace, name));
  }

  list({ kind }: Resource, scope?: Scope): any[] {
    const all = [...(this.#objects.get(kind)?.values() ?? [])];
    return scope ? all.filter(filterOf(scope)) : all;
  }

  changesSince({ kind }: Resource, version: number): Change[] {
    return this.#history.get(kind)?.filter((change) => change.version > version) ?? [];
  }

  create({ apiVersion, kind }: Resource, object: any, by?: Author): any {
    const created = merge({ apiVersion, kind }, object);
    if (this.find(keyOf(created))) throw new KubeError(409, "AlreadyExists", `"${keyOf(created)}" exists`);
    const creationTimestamp = new Date().toISOString().replace(/\.\d+/, "");
    Object.assign(created.metadata, { uid: `uid-${this.version}`, generation: 1, creationTimestamp });
    return this.#commit(created, undefined, by);
  }

  patch(target: any, changes: any, { status = false, by }: { status?: boolean; by?: Author } = {}): any {
    const before = this.#current(target);
    const { status: newStatus, ...rest } = changes;
    const now = merge(before, status ? { status: newStatus } : rest);
    if (JSON.stringify(now) === JSON.stringify(before)) return before;
    const respecified = JSON.stringify(now.spec) !== JSON.stringify(before.spec);
    now.metadata = { ...now.metadata, generation: before.metadata.generation + Number(respecified) };
    if (!now.metadata.deletionTimestamp || now.metadata.finalizers?.length)
      return this.#commit(now, before, by);
    this.#commit(undefined, before, by);
    return now;
  }

  delete(target: any, by?: Author): void {
    if (!this.find(keyOf(target))) return;
    const current = this.#current(target);
    if (!current.metadata.finalizers?.length) this.#commit(undefined, current, by);
    else this.patch(target, { metadata: { deletionTimestamp: new Date().toISOString() } }, { by });
  }

  #current(target: any): any {
    const key = keyOf(target);
    const current = this.find(key);
    if (!current) throw new KubeError(404, "NotFound", `"${key}" not found`, { name: key });
    const { resourceVersion = current.metadata.resourceVersion } = target.metadata;
    if (resourceVersion !== current.metadata.resourceVersion)
      throw new KubeError(409, "Conflict", `"${key}" has been modified`);
    return current;
  }

  #commit(now: any, before: any, by: Author | undefined): any {
    const { kind } = now ?? before;
    if (!this.#objects.has(kind)) {
      this.#objects.set(kind, new Map());
      this.#history.set(kind, []);
    }
    const change = { version: ++this.version, now, before, by };
    if (now) now.metadata.resourceVersion = String(change.version);
    if (now) this.#objects.get(kind)!.set(keyOf(now), now);
    else this.#objects.get(kind)!.delete(keyOf(before));
    this.#history.get(kind)!.push(change);
    this.#listeners.emit(change);
    return now;
  }
}

export function filterOf({ namespace, labelSelector, fieldSelector }: Scope): (object: any) => boolean {
  const selector = labelSelector ? parseLabelSelector(labelSelector) : [];
  const names = fieldSelector
    ? fieldSelector.split(",").map((term) => /^metadata\.name(!?)=(.+)$/.exec(term)!)
    : [];
  return ({ metadata }) =>
    (!namespace || metadata.namespace === namespace) &&
    names.every(([, not, name]) => (metadata.name === name) === !not) &&
    matchesLabels(selector, metadata.labels);
}

/** RFC 7386. Stored objects never change, so the result shares what the patch leaves alone. */
function merge(target: any, patch: any): any {
  if (Array.isArray(patch)) return JSON.parse(JSON.stringify(patch));
  if (typeof patch !== "object") return patch;
  const merged = { ...target };
  for (const [field, value] of Object.entries(patch)) {
    if (value === null) delete merged[field];
    else if (value !== undefined) merged[field] = merge(merged[field], value);
  }
  return merged;
}
