import { BodyBuffer } from "../../http/body-buffer.ts";
import type { Fields, RequestHead } from "../../http/message.ts";
import type { BodyTap } from "../request-body.ts";
import type { WholeRequest } from "./copy.ts";

/** The memory that all copies share. */
export class ByteBudget {
  #left: number;

  constructor(bytes: number) {
    this.#left = bytes;
  }

  take(bytes: number): boolean {
    if (bytes > this.#left) return false;
    this.#left -= bytes;
    return true;
  }

  release(bytes: number): void {
    this.#left += bytes;
  }
}

/** Collects a request's body for its mirrors. Calls `onDone` once, with undefined if the body was dropped or cut. */
export class MirrorBuffer implements BodyTap {
  readonly #head: RequestHead;
  readonly #budget: ByteBudget;
  readonly #maxBytes: number;
  #onDone: ((whole: WholeRequest | undefined) => void) | undefined;
  readonly #body = new BodyBuffer();
  /** What the body has taken from the budget. */
  #charged = 0;

  constructor(
    head: RequestHead,
    budget: ByteBudget,
    maxBytes: number,
    onDone: (whole: WholeRequest | undefined) => void,
  ) {
    this.#head = head;
    this.#budget = budget;
    this.#maxBytes = maxBytes;
    this.#onDone = onDone;
  }

  write(chunk: Buffer): void {
    if (this.#onDone === undefined) return;
    const body = this.#body;
    body.push(chunk);
    const tooLarge = (this.#head.length ?? body.length) > this.#maxBytes;
    if (tooLarge || !this.#budget.take(body.memoryBytes - this.#charged)) this.close();
    else this.#charged = body.memoryBytes;
  }

  end(trailers: Fields): void {
    this.#finish({ head: this.#head, body: this.#body.take(), trailers });
  }

  close(): void {
    this.#finish(undefined);
  }

  #finish(whole: WholeRequest | undefined): void {
    const onDone = this.#onDone;
    this.#onDone = undefined;
    this.#budget.release(this.#charged);
    this.#charged = 0;
    this.#body.clear();
    onDone?.(whole);
  }
}
