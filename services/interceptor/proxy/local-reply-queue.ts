import type { Downstream } from "../http/message.ts";
import { type LocalReply, sendLocalReply } from "../http/responses.ts";

/** A share and not a count, so that the queue drains the faster the longer it is, and needs no cap. */
const SHARE_PER_TURN = 1 / 32;

/**
 * Sends the answers that are given in an app's place, a few in each turn of the event loop. A flood to a dead app is
 * made of them, and would otherwise make each turn long, and so each step of every other request.
 */
export class LocalReplyQueue {
  /** Not a Map: one that churns keeps its past entries alive until a full garbage collection. */
  readonly #waiting: (() => void)[] = [];
  #scheduled = false;

  add(client: Downstream, reply: LocalReply): void {
    // A client that has gone is let go at once, since its request can be large.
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
      for (const send of this.#waiting.splice(0, Math.ceil(this.#waiting.length * SHARE_PER_TURN))) send();
      this.#schedule();
    });
  }
}
