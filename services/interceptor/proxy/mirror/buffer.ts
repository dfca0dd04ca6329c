import type { Fields, RequestHead } from "../../http/message.ts";
import { CHUNK_BYTES } from "../../memory/sizes.ts";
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

  giveBack(bytes: number): void {
    this.#left += bytes;
  }
}

/** Collects a request's body as it goes by. Calls back once: with the request, or with undefined if it gave up. */
export class MirrorBuffer implements BodyTap {
  readonly #head: RequestHead;
  readonly #budget: ByteBudget;
  readonly #maxBytes: number;
  #onDone: ((whole: WholeRequest | undefined) => void) | undefined;
  #chunks: Buffer[] = [];
  #bytes = 0;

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
    const tooLarge = (this.#head.length ?? this.#bytes + chunk.length) > this.#maxBytes;
    if (tooLarge || !this.#budget.take(chunk.length + CHUNK_BYTES)) return this.close();
    this.#chunks.push(chunk);
    this.#bytes += chunk.length;
  }

  end(trailers: Fields): void {
    this.#finish({ head: this.#head, body: Buffer.concat(this.#chunks), trailers });
  }

  close(): void {
    this.#finish(undefined);
  }

  #finish(whole: WholeRequest | undefined): void {
    const onDone = this.#onDone;
    this.#onDone = undefined;
    this.#budget.giveBack(this.#bytes + this.#chunks.length * CHUNK_BYTES);
    this.#chunks = [];
    this.#bytes = 0;
    onDone?.(whole);
  }
}
