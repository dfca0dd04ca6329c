/** What has arrived on a connection and is yet to be read. */
export class Inbox<Item> {
  readonly #items: (Item | Error | undefined)[] = [];
  #wake = (): void => {};

  /** Undefined ends the reader's loop, and an error is thrown in it. */
  put(item: Item | Error | undefined): void {
    this.#items.push(item);
    this.#wake();
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Item> {
    for (;;) {
      if (this.#items.length === 0) await new Promise<void>((resolve) => (this.#wake = resolve));
      const item = this.#items.shift();
      if (item === undefined) return;
      if (item instanceof Error) throw item;
      yield item;
    }
  }
}
