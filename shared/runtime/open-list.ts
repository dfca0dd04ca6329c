export interface Listed {
  /** Its place in the OpenList that has it. */
  openIndex: number;
}

/**
 * What is open at present, in no order. A Set that changes with every request keeps replacing its table, and the old
 * tables keep finished items alive until a full garbage collection. That doubles the proxy's p99.
 */
export class OpenList<Item extends Listed> {
  readonly #items: Item[] = [];

  get size(): number {
    return this.#items.length;
  }

  add(item: Item): void {
    item.openIndex = this.#items.push(item) - 1;
  }

  delete(item: Item): void {
    if (this.#items[item.openIndex] !== item) return;
    const last = this.#items.pop()!;
    if (last === item) return;
    last.openIndex = item.openIndex;
    this.#items[last.openIndex] = last;
  }

  toArray(): Item[] {
    return [...this.#items];
  }
}
