/**
 * Sends the small messages of one iteration of the event loop together, at its end. Parsing and sending then do not keep
 * pushing each other out of the processor's caches, and a peer that gets several messages is woken once.
 */

/** A longer batch saves no more, and would delay its first message. */
const MAX_BATCH = 64;

interface Flushable {
  flush(): unknown;
}

let batch: Flushable[] = [];

export function flushSoon(writer: Flushable): void {
  const length = batch.push(writer);
  if (length === 1) setImmediate(flushBatch);
  else if (length === MAX_BATCH) flushBatch();
}

function flushBatch(): void {
  const writers = batch;
  batch = [];
  for (const writer of writers) writer.flush();
}
