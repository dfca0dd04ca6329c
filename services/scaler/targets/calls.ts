import { backoff, monotonic } from "../../../shared/runtime/clock.ts";
import type { FairLimiter } from "../../../shared/runtime/fair-limiter.ts";

const RETRY_BASE_MS = 250;
/** Someone is waiting for a `write`. Nobody is for a `stop`, which an admission policy may refuse for good. */
const RETRY_CAP_MS = { read: 15_000, write: 5000, stop: 120_000 };

/**
 * A wake-up that a request waits for must not queue behind other work. It has a limit too, because hundreds of them at once
 * would each open a connection, and slow the API server down until Leases lapse.
 */
export interface Limiters {
  readonly limiter: FairLimiter;
  readonly urgentLimiter: FairLimiter;
}

type Task = () => Promise<boolean>;

interface Call {
  readonly kind: keyof typeof RETRY_CAP_MS;
  /** Set while it waits for the limiter. */
  queued?: Task | undefined;
  isUrgent?: boolean;
  running?: boolean;
  failures: number;
  retryAt: number;
}

/** One Environment's calls to the API server: one at a time for each subject, with a back-off after a failure. */
export class Calls {
  readonly #limiters: Limiters;
  readonly #namespace: string;
  readonly #onFinished: () => void;
  readonly #calls = new Map<string, Call>();

  constructor(limiters: Limiters, namespace: string, onFinished: () => void) {
    this.#limiters = limiters;
    this.#namespace = namespace;
    this.#onFinished = onFinished;
  }

  /** The task returns whether it succeeded. An urgent one replaces a call that is waiting and is not urgent. */
  start(subject: string, kind: Call["kind"], isUrgent: boolean, task: Task): void {
    const last = this.#calls.get(subject);
    const call: Call = last?.kind === kind ? last : { kind, failures: 0, retryAt: 0 };
    if (last?.running || (last?.queued && (last.isUrgent || !isUrgent)) || monotonic() < call.retryAt) return;
    if (last) last.queued = undefined;
    this.#calls.set(subject, call);
    call.queued = task;
    call.isUrgent = isUrgent;
    const run = async (): Promise<void> =>
      call.queued === task ? this.#run(subject, call, task) : undefined;
    void (isUrgent ? this.#limiters.urgentLimiter : this.#limiters.limiter).run(this.#namespace, run);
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
