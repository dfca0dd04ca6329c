import { splitKey, type Key } from "../../../shared/api/meta.ts";

/** In BullMQ a lower number runs first. */
const LOWEST_PRIORITY = 2 ** 21 - 1;

/**
 * Gives jobs priorities that make namespaces alternate, however long the backlog of one is. The jobs of a namespace get
 * consecutive numbers, and a namespace without a backlog starts at the number of the job that runs next.
 */
export class FairPriorities {
  readonly #byNamespace = new Map<string, number>();
  /** An event for a key that still waits adds no job, so it must not use up a number. */
  readonly #byKey = new Map<Key, number>();
  #done = 0;

  next(key: Key): number {
    const waiting = this.#byKey.get(key);
    if (waiting !== undefined) return waiting;

    const { namespace } = splitKey(key);
    const priority = Math.min(LOWEST_PRIORITY, (this.#byNamespace.get(namespace) ?? this.#done) + 1);
    this.#byNamespace.set(namespace, priority);
    this.#byKey.set(key, priority);
    return priority;
  }

  /** `head` is the priority of the first job in the queue, or undefined if the queue is empty. */
  advanceTo(head: number | undefined): void {
    this.#done = head === undefined ? 0 : Math.max(0, head - 1);
    for (const priorities of [this.#byNamespace, this.#byKey]) {
      for (const [name, priority] of priorities) if (priority < (head ?? Infinity)) priorities.delete(name);
    }
  }
}
