import type { Downstream } from "../http/message.ts";
import { type LocalReply, sendLocalReply } from "../http/responses.ts";

/** The queue sends a share of its length, not a fixed count, so a longer queue drains faster and needs no limit. */
const SHARE_PER_ITERATION = 1 / 32;

/**
 * Sends local replies, a few in each iteration of the event loop. A flood of requests to a dead app gets only such
 * replies. Sending them all at once would make each iteration long, and so slow down every other request.
 */
export class LocalReplyQueue {
  /** This is an array, because a Map with many deletions keeps past entries alive until a full garbage collection. */
  readonly #waiting: (() => void)[] = [];
  #scheduled = false;

  add(client: Downstream, reply: LocalReply): void {
    // The reference is dropped as soon as the client leaves, because its request can be large.
    let waiting: Downstream | undefined = client;
    client.observer = { onClientGone: () => (waiting = undefined) };
    this.#waiting.push(() => waiting && sendLocalReply(waiting, reply));
    this.#schedule();
  }

  #schedule(): void {
    if (this.#scheduled || this.#waiting.length === 0) return;
    this.#scheduled = true;
    setImmediate(() => {
      this.#scheduled = false;
      for (const send of this.#waiting.splice(0, Math.ceil(this.#waiting.length * SHARE_PER_ITERATION)))
        send();
      this.#schedule();
    });
  }
}
