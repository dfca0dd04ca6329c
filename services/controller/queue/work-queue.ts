import { setMaxListeners } from "node:events";
import { setImmediate } from "node:timers/promises";
import type { Key } from "../../../shared/api/meta.ts";
import { Listeners } from "../../../shared/runtime/listeners.ts";
import { backoff, monotonic, pause } from "../../../shared/runtime/clock.ts";
import type { RedisClient } from "./connection.ts";
import { diagnose, type RedisProblem } from "./diagnosis.ts";
import { readEvictionPolicy } from "./eviction.ts";
import { marksKey } from "./keys.ts";
import { runJob, type WorkerOptions } from "./worker.ts";
import { Session, type Depth } from "./session.ts";

export interface WorkQueueOptions extends WorkerOptions {
  readonly connect: () => Promise<RedisClient>;
  readonly concurrency: number;
  /** How far the leader's caches are. They are stored before each batch of jobs, as a waiting job's payload cannot change. */
  readonly marks: () => ReadonlyMap<string, string>;
}

const HEARTBEAT_MS = 1000;
const BEATS_PER_TIMER_CHECK = 10;
const SILENCE_MS = 4000;
/** A session that lasted this long was healthy, however it ended. */
const HEALTHY_MS = 10_000;
const BATCH_SIZE = 200;
/** The first key is sent at once. Keys that follow within this time are sent together, to save calls to Redis. */
const GATHER_MS = 25;

/**
 * A shard's queue of keys, worked by every replica. Events for a waiting key coalesce, an event for a running key
 * causes one more run, and no two workers of any shard run one key at once.
 *
 * It promises nothing across a loss of Redis or of its data. Instead it reports a reset, after which all keys must be added.
 */
export class WorkQueue {
  readonly #options: WorkQueueOptions;
  readonly #pending = new Set<Key>();
  readonly #published = new Map<string, string>();
  readonly #resets = new Listeners<[]>();
  #session: Session | undefined;
  #flushing = false;
  #problem: RedisProblem | undefined;
  /** BullMQ cannot get past a job that is not JSON. All jobs can be rebuilt, so the next session starts without them. */
  #garbled = false;

  constructor(options: WorkQueueOptions) {
    this.#options = options;
  }

  get connected(): boolean {
    return this.#session !== undefined;
  }

  /** Why the last attempt to use Redis failed, until one succeeds. */
  get problem(): RedisProblem | undefined {
    return this.#problem;
  }

  /** Calls the listener whenever jobs may have been lost, and on the first connection. */
  onReset(listener: () => void): void {
    this.#resets.add(listener);
  }

  add(key: Key): void {
    if (!this.#session) return;
    this.#pending.add(key);
    if (!this.#flushing) void this.#flush();
  }

  /** Makes the next batch publish all marks. A new leader calls this, because another replica has written them meanwhile. */
  forgetMarks(): void {
    this.#published.clear();
  }

  /** Undefined while Redis does not answer. */
  async depth(): Promise<Depth | undefined> {
    const session = this.#session;
    return session && within(session, session.depth()).catch(() => undefined);
  }

  /** Undefined too while Redis does not answer. */
  async evictionPolicy(): Promise<string | undefined> {
    const session = this.#session;
    return session && within(session, readEvictionPolicy(session.redis)).catch(() => undefined);
  }

  /** Connects, works, and connects again after any error, until the signal aborts. */
  async run(signal: AbortSignal): Promise<void> {
    const { connect, shard, log } = this.#options;
    for (let failures = 0; !signal.aborted;) {
      const began = monotonic();
      try {
        await this.#work(new Session(await connect(), shard), signal);
      } catch (error) {
        this.#garbled ||= (error as Error | undefined)?.name === "SyntaxError";
        const problem = diagnose(error, shard);
        if (problem.message !== this.#problem?.message) log.warn({ reason: problem.reason }, problem.message);
        this.#problem = problem;
        failures = monotonic() - began > HEALTHY_MS ? 1 : failures + 1;
        await pause(backoff(failures, 200, 4000), signal);
      }
    }
  }

  async #work(session: Session, signal: AbortSignal): Promise<void> {
    const { concurrency, log } = this.#options;
    setMaxListeners(0, session.signal);
    const wake = AbortSignal.any([signal, session.signal]);
    try {
      await within(session, session.open({ discard: this.#garbled }));
      if (this.#garbled) log.warn("dropped a garbled job with the rest of the queue, which is rebuilt");
      this.#garbled = false;
      // Our last session may have lost a retry, and the replica that this one replaces may have set timers by a clock
      // that was hours ahead. A new epoch tells the leader, whichever replica that is.
      let epoch = await within(session, session.epoch({ renew: true }));
      session.work(concurrency, (job) => runJob(job, session, this.#options));
      this.#session = session;
      this.#reset();

      let beats = 0;
      for (await pause(HEARTBEAT_MS, wake); !wake.aborted; await pause(HEARTBEAT_MS, wake)) {
        if (++beats % BEATS_PER_TIMER_CHECK === 0) await within(session, session.fireTimersFromFuture());
        const [current] = await within(
          session,
          Promise.all([session.epoch({ renew: false }), session.followHead()]),
        );
        if (this.#problem) log.info("using Redis again");
        this.#problem = undefined;
        if (current !== epoch) this.#reset();
        epoch = current;
      }
      session.signal.throwIfAborted();
    } catch (error) {
      session.fail(error);
      throw session.signal.reason;
    } finally {
      this.#session = undefined;
      await session.close();
    }
  }

  #reset(): void {
    this.forgetMarks();
    this.#resets.emit();
  }

  async #flush(): Promise<void> {
    this.#flushing = true;
    await setImmediate();
    while (this.#session && this.#pending.size > 0) {
      const session = this.#session;
      const keys = this.#pending.values().take(BATCH_SIZE).toArray();
      for (const key of keys) this.#pending.delete(key);
      await within(session, this.#send(session, keys)).catch(session.fail);
      if (keys.length < BATCH_SIZE) await pause(GATHER_MS, session.signal);
    }
    this.#pending.clear();
    this.#flushing = false;
  }

  async #send(session: Session, keys: readonly Key[]): Promise<void> {
    const { marks, shard } = this.#options;
    const current = marks();
    const changed = new Map([...current].filter(([name, value]) => this.#published.get(name) !== value));
    const ended = [...this.#published.keys()].filter((name) => !current.has(name));
    for (const name of ended) this.#published.delete(name);
    for (const [name, value] of changed) this.#published.set(name, value);
    // The priorities must be current, or a key that is running would get its old place again and not the last one.
    await Promise.all([
      changed.size > 0 && session.redis.hset(marksKey(shard), changed),
      ended.length > 0 && session.redis.hdel(marksKey(shard), ...ended),
      session.followHead(),
    ]);
    await session.add(keys.map((key) => ({ key, failures: 0 })));
  }
}

/** Ends the session if Redis does not answer in time, because a connection that is cut off gives no error. */
function within<T>(session: Session, answer: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => {
      const silence = new Error("it does not answer");
      session.fail(silence);
      reject(silence);
    }, SILENCE_MS);
    answer.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
