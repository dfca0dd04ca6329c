/** The requests that a namespace may start in one iteration of the event loop. */
const STARTS_PER_ITERATION = 2;
/** After a long iteration it may start more, so that other work cannot hold a namespace below this rate. */
const MIN_STARTS_PER_MS = 4;
/** Namespaces take turns until only one of them has had requests for this long. */
const CONTENTION_MS = 10_000;

export interface QueuedStart {
  /** Clear this to leave the queue. */
  start: (() => void) | undefined;
}

/**
 * Lets namespaces take turns at starting requests. A request needs two iterations of the event loop, one to reach the
 * app and one to come back, and an iteration lasts as long as all the work in it. So each namespace starts only a few
 * requests in each, and the rest of a flood waits here, in order. The loop does not sleep while any wait.
 */
export class FairQueue {
  /** How many requests each namespace has started in this iteration. */
  #started = new Map<string, number>();
  readonly #waiting = new Map<string, QueuedStart[]>();
  #latestNamespace: string | undefined;
  #contendedUntil = -Infinity;
  /** Undefined unless `#nextIteration` is scheduled. */
  #iterationBegan: number | undefined;

  /** Returns whether the request may start at once. If not, the caller must `enqueue` it. */
  tryStart(namespace: string, now: number): boolean {
    if (namespace !== (this.#latestNamespace ??= namespace)) {
      this.#latestNamespace = namespace;
      this.#contendedUntil = now + CONTENTION_MS;
    }
    if (this.#waiting.has(namespace)) return false;
    if (now > this.#contendedUntil) return true;
    this.#schedule(now);
    const started = this.#started.get(namespace) ?? 0;
    this.#started.set(namespace, started + 1);
    return started < STARTS_PER_ITERATION;
  }

  enqueue(namespace: string, start: () => void): QueuedStart {
    const queued = { start };
    const queue = this.#waiting.get(namespace);
    if (queue === undefined) this.#waiting.set(namespace, [queued]);
    else queue.push(queued);
    return queued;
  }

  #schedule(now: number): void {
    if (this.#iterationBegan !== undefined) return;
    this.#iterationBegan = now;
    setImmediate(() => this.#nextIteration());
  }

  #nextIteration(): void {
    const now = performance.now();
    const quota = Math.max(
      STARTS_PER_ITERATION,
      Math.floor((now - this.#iterationBegan!) * MIN_STARTS_PER_MS),
    );
    this.#iterationBegan = undefined;
    this.#started = new Map();
    if (this.#waiting.size === 0) return;
    this.#schedule(now);
    // Starting one request can bring the next of its connection, so iterate over a copy.
    for (const [namespace, queue] of Array.from(this.#waiting)) {
      const turn = takeLive(queue, quota);
      this.#started.set(namespace, turn.length);
      for (const { start } of turn) start?.();
      if (queue.length === 0) this.#waiting.delete(namespace);
    }
  }
}

/** Takes entries from the front until it has `count` that have not left, so that those cannot pile up. */
function takeLive(queue: QueuedStart[], count: number): QueuedStart[] {
  const taken: QueuedStart[] = [];
  let seen = 0;
  for (; seen < queue.length && taken.length < count; seen++)
    if (queue[seen]!.start) taken.push(queue[seen]!);
  queue.splice(0, seen);
  return taken;
}
