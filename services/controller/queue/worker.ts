import type { Job } from "bullmq";
import type { Key } from "../../../shared/api/meta.ts";
import type { Logger } from "../../../shared/runtime/log.ts";
import { backoff, monotonic, pause } from "../../../shared/runtime/clock.ts";
import { marksKey, parseJobData, type JobData } from "./keys.ts";
import { tryLock, type Lock } from "./lock.ts";
import { LOCK_TTL_MS, type Session } from "./session.ts";

export interface JobContext {
  /** Aborts when the key's lock is lost or the run has taken too long. */
  readonly signal: AbortSignal;
  /** Reads what the leader published when it last enqueued. */
  readonly marks: (names: readonly string[]) => Promise<(string | null)[]>;
}

/** Without either field, the key rests until its next event. */
export interface ReconcileResult {
  /** Runs the key again after this time at the latest. */
  readonly requeueAfterMs?: number | undefined;
  /** Runs the key again after a back-off, which grows with each failure in a row. */
  readonly failed?: boolean;
}

/** Runs one key. Throwing counts as failing. */
export type Handler = (key: Key, context: JobContext) => Promise<ReconcileResult>;

export interface WorkerOptions {
  readonly shard: string;
  readonly handler: Handler;
  readonly log: Logger;
  /** Told how long a run waited for a key that another worker had locked. */
  readonly onLockWait: (ms: number) => void;
}

const RUN_DEADLINE_MS = 60_000;
const RETRY_BASE_MS = 200;
const RETRY_CAP_MS = 30_000;
/** A job that waits for a lock takes up a worker, so after this time it is put back in the queue. */
const LOCK_PATIENCE_MS = 250;
const LOCK_POLL_MS = 20;

/** Does one job. Jobs always complete, since BullMQ's own retry would make a fresh event wait out the back-off. */
export async function runJob(job: Job<unknown>, session: Session, options: WorkerOptions): Promise<void> {
  const data = parseJobData(job.data);
  if (!data) return options.log.warn({ job: job.id }, "dropped a garbled job");
  try {
    if (job.name === "timer") await session.add([data]);
    else await runKey(data, session, options);
  } catch (error) {
    session.fail(error);
  }
}

async function runKey({ key, failures }: JobData, session: Session, options: WorkerOptions): Promise<void> {
  const lock = await waitForLock(key, session, options);
  if (!lock) return session.addLater({ key, failures }, LOCK_PATIENCE_MS);

  const { requeueAfterMs = Infinity, failed } = await handle(key, lock, session, options);
  await lock.release();
  const delay = failed
    ? Math.min(requeueAfterMs, backoff(failures + 1, RETRY_BASE_MS, RETRY_CAP_MS))
    : requeueAfterMs;
  if (delay !== Infinity) await session.addLater({ key, failures: failed ? failures + 1 : 0 }, delay);
}

async function handle(
  key: Key,
  lock: Lock,
  session: Session,
  options: WorkerOptions,
): Promise<ReconcileResult> {
  const run = new AbortController();
  const abort = ({ target }: Event): void => run.abort((target as AbortSignal).reason);
  for (const signal of [lock.signal, session.signal]) signal.addEventListener("abort", abort);
  const deadline = setTimeout(() => run.abort(new Error("ran past its deadline")), RUN_DEADLINE_MS);
  try {
    const marks: JobContext["marks"] = (names) => session.redis.hmget(marksKey(options.shard), ...names);
    return await options.handler(key, { signal: run.signal, marks });
  } catch (err) {
    options.log.error({ err, key }, "job failed");
    return { failed: true };
  } finally {
    clearTimeout(deadline);
    session.signal.removeEventListener("abort", abort);
  }
}

async function waitForLock(
  key: Key,
  session: Session,
  { onLockWait }: WorkerOptions,
): Promise<Lock | undefined> {
  let lock = await tryLock(session.redis, key, LOCK_TTL_MS);
  if (lock) return lock;

  const began = monotonic();
  while (!lock && monotonic() - began < LOCK_PATIENCE_MS) {
    await pause(LOCK_POLL_MS, session.signal);
    lock = await tryLock(session.redis, key, LOCK_TTL_MS);
  }
  onLockWait(monotonic() - began);
  return lock;
}
