/** Limits the open requests of each namespace, whether they are held or at a pod. */
export class OpenLimit {
  readonly #max: number;
  readonly #open = new Map<string, number>();

  constructor(max: number) {
    this.#max = max;
  }

  /** Returns false if the namespace is at its limit. After true, the caller must `release` once. */
  tryAcquire(namespace: string): boolean {
    const open = this.#open.get(namespace) ?? 0;
    if (open >= this.#max) return false;
    this.#open.set(namespace, open + 1);
    return true;
  }

  release(namespace: string): void {
    const open = this.#open.get(namespace)! - 1;
    if (open > 0) this.#open.set(namespace, open);
    else this.#open.delete(namespace);
  }
}
