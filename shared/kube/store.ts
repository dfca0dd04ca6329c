import { keyOf, makeKey, namespaceOf, type Key, type KubeObject } from "../api/meta.ts";
import { Listeners } from "../runtime/listeners.ts";
import { MultiMap } from "../runtime/multimap.ts";

/** Looks objects up by a value derived from them. */
export interface Index<T> {
  (value: string): T[];
  has(value: string): boolean;
}

/** Objects in memory, by key, with indexes and change events. It does no I/O; an Informer keeps one current. */
export class Store<T extends KubeObject> {
  readonly #objects = new Map<Key, T>();
  readonly #indexes: { valuesOf: (object: T) => Iterable<string>; keys: MultiMap<string, Key> }[] = [];
  readonly #listeners = new Listeners<[now: T | undefined, before: T | undefined, key: Key]>();

  /** Calls the listener after each change, with undefined for an object that is gone or new. */
  readonly onChange = this.#listeners.add;
  readonly inNamespace: Index<T> = this.index((object) => [namespaceOf(object)]);

  get size(): number {
    return this.#objects.size;
  }

  get(key: Key): T | undefined {
    return this.#objects.get(key);
  }

  find({ kind }: { kind: string }, namespace: string, name: string): T | undefined {
    return this.#objects.get(makeKey(kind, namespace, name));
  }

  keys(): MapIterator<Key> {
    return this.#objects.keys();
  }

  values(): MapIterator<T> {
    return this.#objects.values();
  }

  /** Whether an object that is absent here can be taken not to exist in that namespace. */
  isSynced(_namespace?: string): boolean {
    return true;
  }

  index(valuesOf: (object: T) => Iterable<string>): Index<T> {
    const keys = new MultiMap<string, Key>();
    for (const [key, object] of this.#objects) for (const value of valuesOf(object)) keys.add(value, key);
    this.#indexes.push({ valuesOf, keys });
    const lookUp = (value: string): T[] => Array.from(keys.get(value), (key) => this.#objects.get(key) as T);
    return Object.assign(lookUp, { has: (value: string) => keys.get(value).size > 0 });
  }

  /** Gives a Store that follows those of this one's objects that pass a test. */
  where(passes: (object: T) => boolean): Store<T> {
    const subset = new Store<T>();
    subset.isSynced = (namespace) => this.isSynced(namespace);
    for (const object of this.values()) if (passes(object)) subset.set(object);
    this.onChange((now, _before, key) => (now && passes(now) ? subset.set(now) : subset.delete(key)));
    return subset;
  }

  set(object: T): void {
    this.#replace(keyOf(object), object);
  }

  delete(key: Key): void {
    if (this.#objects.has(key)) this.#replace(key, undefined);
  }

  #replace(key: Key, now: T | undefined): void {
    const before = this.#objects.get(key);
    if (now) this.#objects.set(key, now);
    else this.#objects.delete(key);
    for (const { valuesOf, keys } of this.#indexes) {
      if (before) for (const value of valuesOf(before)) keys.delete(value, key);
      if (now) for (const value of valuesOf(now)) keys.add(value, key);
    }
    this.#listeners.emit(now, before, key);
  }
}
