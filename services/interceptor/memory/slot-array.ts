export interface Slotted {
  /** Its place in the SlotArray that has it. */
  slot: number;
}

/**
 * A set of short-lived items, in no order. A Set that changes with every request keeps replacing its table, and the old
 * tables keep finished items alive until a full garbage collection.
 */
export class SlotArray<Item extends Slotted> {
  readonly #items: Item[] = [];

  get size(): number {
    return this.#items.length;
  }

  add(item: Item): void {
    item.slot = this.#items.push(item) - 1;
  }

  delete(item: Item): void {
    if (this.#items[item.slot] !== item) return;
    const last = this.#items.pop()!;
    if (last === item) return;
    last.slot = item.slot;
    this.#items[last.slot] = last;
  }

  toArray(): Item[] {
    return [...this.#items];
  }
}
