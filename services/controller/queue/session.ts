import { randomUUID } from "node:crypto";
import { Queue, Worker, type Job } from "bullmq";
import { pause } from "../../../shared/runtime/clock.ts";
import type { RedisClient } from "./connection.ts";
import { FairPriorities } from "./fairness.ts";
import { epochKey, QUEUE_NAME, shardPrefix, type JobData, type JobName } from "./keys.ts";

export interface Depth {
  readonly waiting: number;
  readonly active: number;
  readonly delayed: number;
  /** How long the oldest of the next few jobs has waited. */
  readonly oldestMs: number;
}

/** How long a job, or a key's lock, outlives a worker that died. */
export const LOCK_TTL_MS = 5000;
/** BullMQ sorts jobs by their priority times this, plus a counter. */
const SCORES_PER_PRIORITY = 2 ** 32;
const AGE_SAMPLE = 20;
const TIMER_SAMPLE = 20;
const CLOCK_SLACK_MS = 2000;
const CLOSE_TIMEOUT_MS = 5000;

/** A shard's BullMQ queue over one connection. It ends for good at the first error. */
export class Session {
  readonly redis: RedisClient;
  readonly #shard: string;
  readonly #queue: Queue<JobData, void, JobName>;
  readonly #priorities = new FairPriorities();
  readonly #ended = new AbortController();
  #worker: Worker | undefined;

  /** Aborts, with the cause as its reason, when the session ends. */
  readonly signal = this.#ended.signal;
  readonly fail = (cause: unknown): void => this.#ended.abort(cause);
  readonly #closed = (): void => this.fail(new Error("the connection was closed"));

  constructor(redis: RedisClient, shard: string) {
    this.redis = redis;
    this.#shard = shard;
    this.#queue = new Queue(QUEUE_NAME, {
      connection: redis,
      prefix: shardPrefix(shard),
      skipVersionCheck: true,
      streams: { events: { maxLen: 10 } },
      defaultJobOptions: { removeOnComplete: true, removeOnFail: true },
    });
    this.#queue.on("error", this.fail);
    redis.on("close", this.#closed);
  }

  work(concurrency: number, process: (job: Job<unknown>) => Promise<void>): void {
    this.#worker = new Worker(QUEUE_NAME, process, {
      connection: this.redis,
      prefix: shardPrefix(this.#shard),
      skipVersionCheck: true,
      concurrency,
      lockDuration: LOCK_TTL_MS,
      stalledInterval: LOCK_TTL_MS / 2,
      maxStalledCount: Number.MAX_SAFE_INTEGER,
      removeOnComplete: { count: 0 },
      removeOnFail: { count: 0 },
    });
    // BullMQ would retry a refused command at once, thousands of times a second.
    this.#worker.on("error", this.fail);
    // It also keeps quiet when only the connection that waits for jobs is closed.
    const blocking = this.#worker.getBackend().blockingConnection;
    blocking?.on("close", this.#closed);
    // The version check needs INFO, which an ACL may refuse. Without it BullMQ assumes Redis 5, and rounds each wait for a
    // timer up to whole seconds.
    void blocking?.client.then(() => (blocking.capabilities.canDoubleTimeout = true), this.fail);
  }

  /** A job for a key that waits is dropped, and one for a key that runs is kept until that run ends. */
  async add(jobs: readonly JobData[]): Promise<void> {
    await this.#queue.addBulk(
      jobs.map((data) => ({
        name: "reconcile",
        data,
        opts: {
          priority: this.#priorities.next(data.key),
          deduplication: { id: data.key, keepLastIfActive: true },
        },
      })),
    );
  }

  /** The timer is a job of its own, so that a fresh event for the key does not wait for it. */
  async addLater(data: JobData, delayMs: number): Promise<void> {
    await this.#queue.add("timer", data, {
      delay: Math.max(1, Math.ceil(delayMs)),
      deduplication: { id: `timer/${data.key}`, replace: true, keepLastIfActive: true },
    });
  }

  /** Reads the epoch, starting a new one if asked to or if Redis has none. */
  async epoch({ renew }: { renew: boolean }): Promise<string> {
    let epoch = renew ? null : await this.redis.get(epochKey(this.#shard));
    if (epoch === null) await this.redis.set(epochKey(this.#shard), (epoch = randomUUID()));
    // A Cluster client follows a failover without an error, though the new master may lack the last jobs.
    const masters = "nodes" in this.redis ? this.redis.nodes("master") : [];
    return [epoch, ...masters.map(({ options }) => `${options.host}:${options.port}`).sort()].join();
  }

  /** With `discard`, drops every job first. That pauses the queue, so it is always resumed in case a replica crashed there. */
  async open({ discard }: { discard: boolean }): Promise<void> {
    if (discard) await this.#queue.obliterate({ force: true });
    await this.#queue.resume();
  }

  /**
   * Tells the priorities how far the workers have come. BullMQ's own getter takes two reads and leaves out a job that ends
   * between them, so that a long queue can look empty.
   */
  async followHead(): Promise<void> {
    const [, score] = await this.redis.zrange(this.#queue.toKey("prioritized"), "0", "0", "WITHSCORES");
    this.#priorities.advanceTo(
      score === undefined ? undefined : Math.floor(Number(score) / SCORES_PER_PRIORITY),
    );
  }

  /**
   * Fires the timers that were set by a clock ahead of this one. BullMQ dates a timer by the clock of the replica that set
   * it, so if that replica has died, the timer would be late by the difference. A key that runs early sets its timer again.
   */
  async fireTimersFromFuture(): Promise<void> {
    const latest = await this.#queue.getJobs(["delayed"], 0, TIMER_SAMPLE - 1, false);
    const ahead = latest.filter((job) => job.timestamp > Date.now() + CLOCK_SLACK_MS);
    // Another replica may have fired or replaced a timer meanwhile. Any other error shows in the next call too.
    await Promise.allSettled(ahead.map((job) => job.promote()));
  }

  async depth(): Promise<Depth> {
    const [counts, next] = await Promise.all([
      this.#queue.getJobCounts("prioritized", "waiting", "active", "delayed"),
      this.#queue.getPrioritized(0, AGE_SAMPLE - 1),
    ]);
    const { prioritized = 0, waiting = 0, active = 0, delayed = 0 } = counts;
    const ages = next.map((job) => Date.now() - job.timestamp);
    return { waiting: prioritized + waiting, active, delayed, oldestMs: Math.max(0, ...ages) };
  }

  /** Lets running jobs finish first, unless the session has failed. Those that do not are found stalled and run again. */
  async close(): Promise<void> {
    const closing = this.#worker
      ?.close(this.signal.aborted)
      // BullMQ dates a timer by the clock of the replica that set it, which may be far ahead of the others. A new epoch
      // makes the leader enqueue everything again.
      .then(() => (this.signal.aborted ? undefined : this.epoch({ renew: true })))
      .catch(() => undefined);
    await Promise.race([closing, pause(CLOSE_TIMEOUT_MS, this.signal)]);
    this.fail(new Error("shutting down"));
    this.redis.disconnect();
    void this.#queue.close().catch(() => undefined);
  }
}
