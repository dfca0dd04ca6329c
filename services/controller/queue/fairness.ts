import { splitKey, type Key } from "../../../shared/api/meta.ts";

/** BullMQ's lowest priority. */
const LAST_TURN = 2 ** 21 - 1;

/**
 * Gives each job a turn, which is its priority, so that namespaces alternate however long one's backlog is.
 * A namespace's jobs take consecutive turns, and a namespace with no backlog starts at the turn being served.
 */
export class Turns {
  readonly #byNamespace = new Map<string, number>();
  /** An event for a key that still waits adds no job, so it must not use up a turn. */
  readonly #byKey = new Map<Key, number>();
  #serving = 0;

  next(key: Key): number {
    const waiting = this.#byKey.get(key);
    if (waiting !== undefined) return waiting;

    const { namespace } = splitKey(key);
    const turn = Math.min(LAST_TURN, (this.#byNamespace.get(namespace) ?? this.#serving) + 1);
    this.#byNamespace.set(namespace, turn);
    this.#byKey.set(key, turn);
    return turn;
  }

  /** Takes note of the turn at the head of the queue, or that it is empty. */
  serving(turn: number | undefined): void {
    this.#serving = turn === undefined ? 0 : Math.max(0, turn - 1);
    for (const turns of [this.#byNamespace, this.#byKey]) {
      for (const [name, taken] of turns) if (taken < (turn ?? Infinity)) turns.delete(name);
    }
  }
}
