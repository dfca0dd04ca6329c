import { setTimeout } from "node:timers/promises";

const CHUNK = Buffer.alloc(1 << 20, "x");
const BYTES_PER_MS = 200 * 1024;

export function* chunksOf(bytes: number): Generator<Buffer> {
  for (let left = bytes; left > 0; left -= CHUNK.length) yield CHUNK.subarray(0, left);
}

/** Takes nothing for a second, and then 200 MB a second at most. Gives the number of bytes. */
export async function readSlowly(body: AsyncIterable<Buffer>): Promise<number> {
  await setTimeout(1000);
  const startedAt = performance.now();
  let bytes = 0;
  for await (const chunk of body) {
    bytes += chunk.length;
    const ahead = bytes / BYTES_PER_MS - (performance.now() - startedAt);
    if (ahead > 5) await setTimeout(ahead);
  }
  return bytes;
}
