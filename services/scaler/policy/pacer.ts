/** How long a namespace can save its turns up for. */
const BURST_MS = 3000;

/** Gives out turns at a steady rate in each namespace, after a first burst. It reads no clock. */
export class Pacer {
  readonly #intervalMs: number;
  readonly #lastTurns = new Map<string, number>();

  constructor(perSecond: number) {
    this.#intervalMs = 1000 / perSecond;
  }

  /** Returns the time of the next free turn, which may have come already. */
  reserve(namespace: string, now: number): number {
    for (const [idle, last] of this.#lastTurns) {
      if (last > now - BURST_MS) break;
      this.#lastTurns.delete(idle);
    }
    const turn = Math.max(this.#lastTurns.get(namespace) ?? -Infinity, now - BURST_MS) + this.#intervalMs;
    // The namespaces are kept in the order of their last use, so that idle ones are found first.
    this.#lastTurns.delete(namespace);
    this.#lastTurns.set(namespace, turn);
    return turn;
  }
}
