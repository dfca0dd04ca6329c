import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

/**
 * Runs `work` while no other launcher works on `folder`. The lock is an abstract Unix socket, which
 * the kernel frees however its holder ends. Only Linux has those, and only Linux runs sandboxes.
 * @param {string} folder
 * @param {() => Promise<void>} work
 * @returns {Promise<void>}
 */
export async function withLock(folder, work) {
  if (process.platform !== "linux") return work();
  const name = `\0shardgate-${createHash("sha256").update(folder).digest("hex")}`;
  const lock = createServer();
  for (;;) {
    try {
      await once(lock.listen(name), "listening");
      break;
    } catch (error) {
      if (/** @type {NodeJS.ErrnoException} */ (error).code !== "EADDRINUSE") throw error;
      await sleep(250);
    }
  }
  await work().finally(() => lock.close());
}
