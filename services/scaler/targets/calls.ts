import { backoff, monotonic } from "../../../shared/runtime/clock.ts";
import type { FairLimiter } from "../../../shared/runtime/fair-limiter.ts";

const RETRY_BASE_MS = 250;
/** Someone is waiting for a `write`. Nobody is for a `stop`, which an admission policy may refuse for good. */
const RETRY_CAP_MS = { read: 15_000, write: 5000, stop: 120_000 };

type Task = () => Promise<boolean>;

interface Call {
  readonly kind: keyof typeof RETRY_CAP_MS;
  /** Set while it waits for the limiter. */
  queued?: Task | undefined;
  running?: boolean;
  failures: number;
  retryAt: number;
}

/** One Environment's calls to the API server: one at a time for each subject, with a back-off after a failure. */
export class Calls {
  readonly #limiter: FairLimiter;
  readonly #namespace: string;
  readonly #onFinished: () => void;
  readonly #calls = new Map<string, Call>();

  constructor(limiter: FairLimiter, namespace: string, onFinished: () => void) {
    this.#limiter = limiter;
    this.#namespace = namespace;
    this.#onFinished = onFinished;
  }

  /** The task returns whether it succeeded. An urgent one skips the limiter, and replaces a call that is waiting there. */
  start(subject: string, kind: Call["kind"], isUrgent: boolean, task: Task): void {
    const last = this.#calls.get(subject);
    const call: Call = last?.kind === kind ? last : { kind, failures: 0, retryAt: 0 };
    if (last?.running || (last?.queued && !isUrgent) || monotonic() < call.retryAt) return;
    if (last) last.queued = undefined;
    this.#calls.set(subject, call);
    call.queued = task;
    const run = async (): Promise<void> =>
      call.queued === task ? this.#run(subject, call, task) : undefined;
    void (isUrgent ? run() : this.#limiter.run(this.#namespace, run));
  }

  /** Infinity if no call is backing off. */
  nextRetryAt(now: number): number {
    return Math.min(...this.#calls.values().map(({ retryAt }) => (retryAt > now ? retryAt : Infinity)));
  }

  /** Drops the calls that have not begun. */
  cancel(): void {
    for (const call of this.#calls.values()) call.queued = undefined;
  }

  async #run(subject: string, call: Call, task: Task): Promise<void> {
    call.queued = undefined;
    call.running = true;
    const succeeded = await task();
    call.running = false;
    if (succeeded) this.#calls.delete(subject);
    else call.retryAt = monotonic() + backoff(++call.failures, RETRY_BASE_MS, RETRY_CAP_MS[call.kind]);
    this.#onFinished();
  }
}
