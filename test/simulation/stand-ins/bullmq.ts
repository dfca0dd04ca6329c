/** BullMQ's behaviour as far as the queue uses it: priorities, delays, deduplication and stalled jobs. */
import { EventEmitter } from "node:events";
import { wallClock } from "../machine/virtual-time.ts";
import type { Connection, RedisServer } from "./redis.ts";

interface Spec {
  name: string;
  data: unknown;
  opts: {
    priority?: number;
    delay?: number;
    deduplication: { id: string; replace?: boolean; keepLastIfActive?: boolean };
  };
}

interface Job extends Spec {
  priority: number;
  state: "delayed" | "waiting" | "active";
  /** Stands for the lock of the run in progress. */
  token?: object;
  next?: [Spec, number];
  due?: number;
  timestamp?: number;
}

/** One queue's data in the server. */
export class Jobs {
  readonly workers = new Set<Worker>();
  readonly byId = new Map<string, Job>();
  waiting: Job[] = [];
  readonly #server: RedisServer;

  constructor(server: RedisServer) {
    this.#server = server;
  }

  static of({ connection: { server }, prefix }: { connection: Connection; prefix: string }): Jobs {
    if (!server.queues.has(prefix)) server.queues.set(prefix, new Jobs(server));
    return server.queues.get(prefix)!;
  }

  clear(): void {
    this.byId.clear();
    this.waiting = [];
  }

  /** `skewMs` is that of the clock by which a delay is counted. */
  add(spec: Spec, skewMs: number): void {
    const { priority = 0, delay, deduplication } = spec.opts;
    const known = this.byId.get(deduplication.id);
    if (known?.state === "active" && deduplication.keepLastIfActive) known.next = [spec, skewMs];
    if (known && !(known.state === "delayed" && deduplication.replace)) return;

    const job: Job = { ...spec, priority, state: "delayed" };
    this.byId.set(deduplication.id, job);
    if (!delay) return this.#enqueue(job);
    job.timestamp = wallClock(skewMs);
    job.due = this.#server.scheduler.now + skewMs + delay;
    for (const ms of [1, delay]) this.#server.scheduler.after(ms, () => this.promote());
  }

  /** A delayed job is due when any worker's own clock says so. */
  promote(): void {
    const skews = [...this.workers].filter(({ responsive }) => responsive).map(({ skewMs }) => skewMs);
    const now = this.#server.scheduler.now + Math.max(...skews) + 0.001;
    for (const job of this.byId.values()) if (job.state === "delayed" && job.due! <= now) this.#enqueue(job);
    this.dispatch();
  }

  /** The one that is due last comes first. */
  delayed(): Job[] {
    return [...this.byId.values()].filter(({ state }) => state === "delayed").sort((a, b) => b.due! - a.due!);
  }

  fire(job: Job): void {
    if (job.state === "delayed") this.#enqueue(job);
  }

  /** Gives false if the run has lost its job. */
  finish(job: Job, token: object): boolean {
    if (!this.#has(job) || job.token !== token) return false;
    job.token = undefined;
    this.byId.delete(job.opts.deduplication.id);
    if (job.next) this.add(...job.next);
    return true;
  }

  dispatch(): void {
    const { scheduler, state } = this.#server;
    while (state === "up" && this.waiting.length > 0) {
      const idle = [...this.workers].filter((worker) => worker.idle);
      if (idle.length === 0) return;
      const [worker, job, token] = [scheduler.random.pick(idle), this.waiting.shift()!, {}];
      Object.assign(job, { state: "active", token });
      worker.take(job, token);
      this.#watchForStall(job, token, worker);
    }
  }

  #watchForStall(job: Job, token: object, worker: Worker): void {
    this.#server.scheduler.after(worker.lockDuration, () => {
      if (job.token !== token) return;
      if (worker.responsive) return this.#watchForStall(job, token, worker);
      job.token = undefined;
      this.#enqueue(job);
    });
  }

  #enqueue(job: Job): void {
    if (!this.#has(job)) return;
    job.state = "waiting";
    this.waiting.splice(this.waiting.findLastIndex(({ priority }) => priority <= job.priority) + 1, 0, job);
    this.dispatch();
  }

  #has(job: Job): boolean {
    return this.byId.get(job.opts.deduplication.id) === job;
  }
}

export class Queue extends EventEmitter {
  readonly #connection: Connection;
  readonly #jobs: Jobs;
  readonly #prefix: string;

  constructor(_name: string, options: { connection: Connection; prefix: string }) {
    super();
    this.#prefix = options.prefix;
    this.#connection = options.connection;
    this.#jobs = Jobs.of(options);
  }

  add(name: string, data: unknown, opts: Spec["opts"]) {
    return this.addBulk([{ name, data, opts }]);
  }

  addBulk(specs: Spec[]) {
    return this.#connection.command(() =>
      specs.forEach((spec) => this.#jobs.add(spec, this.#connection.process.skewMs)),
    );
  }

  /** The only key that is read directly is that of the prioritized jobs, so it has the queue's name. */
  toKey(_type: "prioritized"): string {
    return this.#prefix;
  }

  getJobs(_states: ["delayed"], start: number, end: number) {
    const connection = this.#connection;
    return connection.command(() =>
      this.#jobs
        .delayed()
        .slice(start, end + 1)
        .map((job) => ({
          timestamp: job.timestamp,
          promote: () => connection.command(() => this.#jobs.fire(job)),
        })),
    );
  }

  async resume(): Promise<void> {}

  async close(): Promise<void> {}
}

export class Worker extends EventEmitter {
  readonly lockDuration: number;
  readonly #connection: Connection;
  readonly #jobs: Jobs;
  readonly #process: (job: Job) => Promise<void>;
  readonly #concurrency: number;
  #running = 0;
  #closed: (() => void) | undefined;

  constructor(
    _name: string,
    process: (job: Job) => Promise<void>,
    options: { connection: Connection; prefix: string; concurrency: number; lockDuration: number },
  ) {
    super();
    this.lockDuration = options.lockDuration;
    this.#connection = options.connection;
    this.#concurrency = options.concurrency;
    this.#process = process;
    this.#jobs = Jobs.of(options);
    this.#jobs.workers.add(this);
    this.#jobs.dispatch();
  }

  get responsive(): boolean {
    return this.#connection.open && !this.#connection.process.parked;
  }

  get skewMs(): number {
    return this.#connection.process.skewMs;
  }

  get idle(): boolean {
    return this.responsive && this.#running < this.#concurrency;
  }

  take(job: Job, token: object): void {
    const connection = this.#connection;
    const run = async (): Promise<void> => {
      await this.#process(job);
      const finished = await connection.command(() => this.#jobs.finish(job, token)).catch(() => false);
      if (!finished) this.emit("error", new Error("Missing lock for job"));
      if (--this.#running === 0) this.#closed?.();
      this.#jobs.dispatch();
    };
    this.#running++;
    connection.server.scheduler.after(0.5, () => void run(), connection.process);
  }

  getBackend(): object {
    return {};
  }

  async close(force: boolean): Promise<void> {
    this.#jobs.workers.delete(this);
    if (!force && this.#running > 0) await new Promise<void>((resolve) => (this.#closed = resolve));
  }
}
