/** A process is ready when each of its parts is. */
export class Readiness {
  readonly #reasons: Map<string, string>;

  constructor(parts: readonly string[]) {
    this.#reasons = new Map(parts.map((part) => [part, "reading the cluster"]));
  }

  /** Gives undefined when the process is ready. */
  readonly whyNotReady = (): string | undefined => this.#reasons.values().next().value;

  markReady(part: string): void {
    this.#reasons.delete(part);
  }

  markNotReady(part: string, reason: string): void {
    this.#reasons.set(part, reason);
  }
}
