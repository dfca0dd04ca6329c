import type { Downstream, DownstreamObserver } from "../http/message.ts";
import { type LocalReply, sendLocalReply } from "../http/responses.ts";
import { fieldsBytes } from "../memory/sizes.ts";

/** The queue sends a share of its length, not a fixed count, so a longer queue drains faster and needs no limit. */
const SHARE_PER_ITERATION = 1 / 32;

/**
 * Sends local replies, a few in each iteration of the event loop. A flood of requests to a dead app gets only such
 * replies. Sending them all at once would make each iteration long, and so slow down every other request.
 */
export class LocalReplyQueue {
  /** This is an array, because a Map with many deletions keeps past entries alive until a full garbage collection. */
  readonly #waiting: WaitingReply[] = [];
  #scheduled = false;

  add(client: Downstream, reply: LocalReply): void {
    const waiting = new WaitingReply(client, reply);
    client.observer = waiting;
    this.#waiting.push(waiting);
    this.#schedule();
  }

  #schedule(): void {
    if (this.#scheduled || this.#waiting.length === 0) return;
    this.#scheduled = true;
    setImmediate(() => {
      this.#scheduled = false;
      for (const reply of this.#waiting.splice(0, Math.ceil(this.#waiting.length * SHARE_PER_ITERATION)))
        reply.send();
      this.#schedule();
    });
  }
}

class WaitingReply implements DownstreamObserver {
  readonly memoryBytes: number;
  /** This is dropped as soon as the client leaves, because both the request and the reply can be large. */
  #pending: { readonly client: Downstream; readonly reply: LocalReply } | undefined;

  constructor(client: Downstream, reply: LocalReply) {
    this.#pending = { client, reply };
    this.memoryBytes = fieldsBytes(reply.head.fields) + (reply.head.length ?? 0);
  }

  onClientGone(): void {
    this.#pending = undefined;
  }

  send(): void {
    if (this.#pending !== undefined) sendLocalReply(this.#pending.client, this.#pending.reply);
  }
}
