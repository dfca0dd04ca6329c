/** What the controller writes, and how long it works on one key. */
import assert from "node:assert/strict";
import { once } from "node:events";
import { mock } from "node:test";
import { pino } from "pino";
import { redisSettings } from "../../../../shared/config/redis.ts";
import { shorten } from "../../../../shared/kube/conditions.ts";
import { connectRedis } from "../../../../services/controller/queue/connection.ts";
import { WorkQueue } from "../../../../services/controller/queue/work-queue.ts";
import { startRedis } from "../../../support/redis-server.ts";
import { waitFor } from "../../../support/wait.ts";
import { trial } from "./trial.ts";

await trial("Message of a condition or Event", () => {
  assert.equal(shorten("m".repeat(1024)), "m".repeat(1024));
  for (const length of [1025, 1e6]) assert.equal(shorten("m".repeat(length)), `${"m".repeat(1023)}…`);
});

await trial("One reconcile", async () => {
  const redis = await startRedis();
  const ends: string[] = [];
  // The lock and BullMQ need real time to talk to Redis, so the trial runs only the timer of 60 s early.
  const timers = mock.method(globalThis, "setTimeout").mock;
  const deadline = () => timers.calls.find(({ arguments: [, ms] }) => ms === 60_000)?.arguments[0] ?? false;
  const queue = new WorkQueue({
    shard: "a",
    concurrency: 1,
    connect: () => connectRedis(redisSettings.parse({ url: redis.url }), {}),
    log: pino({ enabled: false }),
    marks: () => new Map(),
    onLockWait: () => {},
    handler: async (_key, { signal }) => {
      if (ends.length === 0) await once(signal, "abort");
      ends.push(signal.reason?.message ?? "done");
      return { failed: signal.aborted };
    },
  });
  const stop = new AbortController();
  const running = queue.run(stop.signal);
  try {
    await waitFor(() => queue.connected);
    queue.add("HTTPScaledObject/store/shop");
    const expire = await waitFor(deadline);
    assert.deepEqual(ends, []);
    expire();
    await waitFor(() => assert.deepEqual(ends, ["ran past its deadline", "done"]));
  } finally {
    stop.abort();
    await running;
    await redis.stop();
  }
});
