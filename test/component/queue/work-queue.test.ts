import { setImmediate } from "node:timers/promises";
import { afterEach, beforeEach, expect, test } from "@jest/globals";
import { Queue } from "bullmq";
import { Redis } from "ioredis";
import { pino } from "pino";
import { redisSettings } from "../../../shared/config/redis.ts";
import { untilAborted } from "../../../shared/runtime/clock.ts";
import { connectRedis } from "../../../services/controller/queue/connection.ts";
import { lockKey, QUEUE_NAME, shardPrefix } from "../../../services/controller/queue/keys.ts";
import { Session } from "../../../services/controller/queue/session.ts";
import type { Handler } from "../../../services/controller/queue/worker.ts";
import { WorkQueue } from "../../../services/controller/queue/work-queue.ts";
import { startRedis, type RedisServer } from "../../support/redis-server.ts";
import { waitFor } from "../../support/wait.ts";

const KEY = "HTTPScaledObject/store/shop";
let server: RedisServer;
let admin: Redis;
let stops: (() => Promise<void>)[] = [];

beforeEach(async () => {
  server = await startRedis();
  admin = new Redis(server.url).on("error", () => {});
});

afterEach(async () => {
  await Promise.all(stops.map((stop) => stop()));
  stops = [];
  admin.disconnect();
  await server.stop();
});

async function replica(
  handler: Handler,
  { shard = "a", concurrency = 4, marks = new Map<string, string>(), resync = [] as string[] } = {},
) {
  const seen = { resets: 0, lockWaits: 0, logs: [] as any[] };
  const queue = new WorkQueue({
    shard,
    concurrency,
    handler,
    connect: () => connectRedis(redisSettings.parse({ url: server.url }), {}),
    log: pino({}, { write: (line) => seen.logs.push(JSON.parse(line)) }),
    marks: () => marks,
    onLockWait: () => seen.lockWaits++,
  });
  // As in the controller, the listener is there before the queue runs, so that it misses no reset.
  queue.onReset(() => {
    seen.resets++;
    for (const key of resync) queue.add(key);
  });
  const stopping = new AbortController();
  const running = queue.run(stopping.signal);
  stops.push(() => (stopping.abort(), running));
  await waitFor(() => queue.connected);
  return { queue, seen };
}

async function emptied(queue: WorkQueue) {
  await waitFor(async () => expect(await queue.depth()).toMatchObject({ waiting: 0, active: 0, delayed: 0 }));
}

test("1,000 events for one key, on two replicas of two shards, never run at once, and the last state wins", async () => {
  let state = 0;
  let running = 0;
  let most = 0;
  const applied = { a: [] as number[], b: [] as number[] };
  const handler = (shard: "a" | "b") => async () => {
    most = Math.max(most, ++running);
    const read = state;
    await admin.ping();
    applied[shard].push(read);
    running--;
    return {};
  };
  const leaders = [];
  for (const shard of ["a", "b"] as const) {
    leaders.push((await replica(handler(shard), { shard })).queue);
    await replica(handler(shard), { shard });
  }

  while (state < 1000) {
    state++;
    for (const leader of leaders) leader.add(KEY);
    await admin.ping();
  }
  await waitFor(() => expect([applied.a.at(-1), applied.b.at(-1)]).toEqual([1000, 1000]));
  expect(most).toBe(1);
  expect(applied.a.length).toBeLessThan(1000);
});

test("events for a running key cause exactly one more run", async () => {
  const gate = Promise.withResolvers<void>();
  let runs = 0;
  const { queue } = await replica(async (key) => (key === KEY && runs++, await gate.promise, {}));
  queue.add(KEY);
  await waitFor(() => runs === 1);
  for (let i = 0; i < 5; i++) {
    queue.add(KEY);
    await setImmediate();
  }
  // Batches are sent in order, so once this one runs, the five are in.
  queue.add("Namespace/x/x");
  await waitFor(async () => (await queue.depth())?.active === 2);
  gate.resolve();
  await waitFor(() => runs === 2);
  await emptied(queue);
  expect(runs).toBe(2);
});

test("both replicas work the queue", async () => {
  const gate = Promise.withResolvers<void>();
  const workers = new Set<string>();
  const handler = (name: string) => async () => (workers.add(name), await gate.promise, {});
  const { queue } = await replica(handler("leader"), { concurrency: 1 });
  await replica(handler("follower"), { concurrency: 1 });
  for (const name of ["x", "y"]) queue.add(`HTTPScaledObject/store/${name}`);
  await waitFor(() => expect([...workers].sort()).toEqual(["follower", "leader"]));
  gate.resolve();
});

test("a failing key is retried after longer and longer waits, until it succeeds", async () => {
  const starts: number[] = [];
  const { queue } = await replica(async () => {
    if (starts.push(Date.now()) < 5) throw new Error("not yet");
    return {};
  });
  queue.add(KEY);
  await waitFor(() => starts.length === 5);
  await emptied(queue);
  const waits = starts.slice(1).map((start, i) => start - starts[i]!);
  for (const [i, wait] of waits.entries()) expect(wait).toBeGreaterThanOrEqual(100 * 2 ** i - 5);
});

test("a fresh event does not wait for the key's timer", async () => {
  let runs = 0;
  const { queue } = await replica(async () => (runs++, { requeueAfterMs: 3_600_000 }));
  queue.add(KEY);
  await waitFor(async () => (await queue.depth())?.delayed === 1);
  queue.add(KEY);
  await waitFor(() => runs === 2);
  await waitFor(async () => expect(await queue.depth()).toMatchObject({ active: 0, delayed: 1 }));
});

test("a timer that a dead replica set by a clock an hour ahead does not wait for that hour", async () => {
  const jobs = new Queue(QUEUE_NAME, { connection: admin, prefix: shardPrefix("a") });
  stops.push(() => jobs.close());
  const timer = (key: string, opts: object) => jobs.add("timer", { key, failures: 0 }, opts);
  await timer(KEY, { delay: 1000, timestamp: Date.now() + 3_600_000 });
  for (let i = 0; i < 30; i++) await timer(`${KEY}-${i}`, { delay: 600_000 });
  const ran: string[] = [];
  const { queue } = await replica(async (key) => (ran.push(key), {}));
  await waitFor(() => expect(ran).toEqual([KEY]));
  expect(await queue.depth()).toMatchObject({ delayed: 30 });
});

test("one namespace's backlog does not hold up another's change", async () => {
  const gate = Promise.withResolvers<void>();
  const order: string[] = [];
  const { queue } = await replica(async (key) => (order.push(key), await gate.promise, {}), {
    concurrency: 1,
  });
  for (let i = 0; i < 500; i++) queue.add(`HTTPScaledObject/flood/app-${i}`);
  queue.add(KEY);
  await waitFor(async () => (await queue.depth())?.waiting === 500);
  gate.resolve();
  await waitFor(() => order.includes(KEY));
  expect(order.indexOf(KEY)).toBeLessThan(5);
});

test("a flood keeps its place at the back while the jobs at the head end", async () => {
  const jobs = new Queue(QUEUE_NAME, { connection: admin, prefix: shardPrefix("a") });
  const session = new Session(await connectRedis(redisSettings.parse({ url: server.url }), {}), "a");
  stops.push(() => session.close());
  const add = (...keys: string[]) => session.add(keys.map((key) => ({ key, failures: 0 })));
  const endHead = async () => (await jobs.getPrioritized(0, 0))[0]!.remove();
  await add(...Array.from({ length: 100 }, (_, i) => `HTTPScaledObject/flood/app-${i}`));
  for (let i = 0; i < 50; i++) await endHead();

  // The workers are quicker than this connection: a job ends before each of its commands.
  const send = session.redis.sendCommand.bind(session.redis);
  session.redis.sendCommand = (command: any) => endHead().then(() => send(command));
  await session.followHead();
  session.redis.sendCommand = send;
  await add("HTTPScaledObject/flood/late", KEY);

  const priorities = new Map((await jobs.getPrioritized()).map(({ data, priority }) => [data.key, priority]));
  expect([priorities.get(KEY), priorities.get("HTTPScaledObject/flood/late")]).toEqual([52, 101]);
});

test("a worker reads the marks of the last event, not those of the first", async () => {
  const marks = new Map([["watch", "1"]]);
  const read: (string | null | undefined)[] = [];
  await admin.set(lockKey(KEY), "someone else");
  const { queue, seen } = await replica(
    async (_key, run) => (read.push((await run.marks(["watch"]))[0]), {}),
    { marks },
  );
  queue.add(KEY);
  await waitFor(() => seen.lockWaits > 0);
  marks.set("watch", "2");
  queue.add(KEY);
  await waitFor(async () => (await admin.hget(`${shardPrefix("a")}:marks`, "watch")) === "2");
  expect(read).toEqual([]);
  await admin.del(lockKey(KEY));
  await waitFor(() => expect(read[0]).toBe("2"));
});

test("a run is aborted when its lock is taken away, and leaves the new holder's lock alone", async () => {
  let reason: unknown;
  const { queue } = await replica(async (_key, { signal }) => {
    await admin.set(lockKey(KEY), "someone else");
    await untilAborted(signal);
    reason = signal.reason;
    return {};
  });
  queue.add(KEY);
  await waitFor(() => expect(String(reason)).toMatch("lost the lock"));
  await emptied(queue);
  expect(await admin.get(lockKey(KEY))).toBe("someone else");
});

test.each([
  ["is flushed", () => admin.flushall()],
  ["drops every connection", () => admin.client("KILL", "TYPE", "normal")],
  [
    "drops only the connection that waits for jobs",
    async () => {
      const blocked = await waitFor(
        async () => /^id=(\d+) .*cmd=bzpopmin/m.exec(String(await admin.client("LIST"))) ?? false,
      );
      await admin.client("KILL", "ID", blocked[1]!);
    },
  ],
  [
    "restarts empty",
    async () => {
      await server.stop();
      server = await startRedis([], server.port);
    },
  ],
])("when Redis %s, the queue reports a reset and works again", async (_name, fault) => {
  let runs = 0;
  const { queue, seen } = await replica(async () => (runs++, {}));
  expect(seen.resets).toBe(1);
  queue.onReset(() => queue.add(KEY));
  await fault();
  await waitFor(() => runs > 0 && queue.problem === undefined);
});

test("a Redis that stops answering is reported, and used again once it does", async () => {
  let runs = 0;
  const { queue } = await replica(async () => (runs++, {}));
  queue.onReset(() => queue.add(KEY));
  server.signal("SIGSTOP");
  await waitFor(() => expect(queue.problem?.reason).toBe("RedisUnavailable"));
  expect(await queue.depth()).toBeUndefined();
  server.signal("SIGCONT");
  await waitFor(() => runs > 0 && queue.problem === undefined);
});

test("garbled jobs are logged and dropped, and the next one runs", async () => {
  const keys: string[] = [];
  const jobs = new Queue(QUEUE_NAME, { connection: admin, prefix: shardPrefix("a") });
  for (const data of [null, "text", { key: 7 }, { key: "a/../b" }]) await jobs.add("reconcile", data);
  await jobs.add("reconcile", { key: KEY, addedByANewerVersion: true });
  await jobs.close();

  const { queue, seen } = await replica(async (key) => (keys.push(key), {}));
  await waitFor(() => expect(keys).toEqual([KEY]));
  await emptied(queue);
  expect(seen.logs.filter(({ msg }) => msg === "dropped a garbled job")).toHaveLength(4);
});

test.each([
  ["data", 0],
  ["opts", 0],
  ["data", 500],
  ["opts", 500],
])("a job whose %s field is not JSON, due after %i ms, does not block the queue", async (field, delay) => {
  const jobs = new Queue(QUEUE_NAME, { connection: admin, prefix: shardPrefix("a") });
  const { id } = await jobs.add("reconcile", { key: KEY }, { delay, deduplication: { id: KEY } });
  await admin.hset(`${shardPrefix("a")}:${QUEUE_NAME}:${id}`, field, "{not json");
  await jobs.close();

  let runs = 0;
  const { queue, seen } = await replica(async () => (runs++, {}), { resync: [KEY] });
  await waitFor(() => runs > 0);
  await emptied(queue);
  expect(seen.logs.map(({ msg }) => msg)).toContainEqual(expect.stringContaining("dropped a garbled job"));
});
