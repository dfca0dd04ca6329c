/** Redis in memory: the commands that the queue and the lock send. */
import { EventEmitter } from "node:events";
import type { Scheduler } from "../machine/scheduler.ts";
import type { Jobs } from "./bullmq.ts";
import { current } from "./current.ts";

const LATENCY_MS = 0.3;

export class RedisServer {
  readonly scheduler: Scheduler;
  readonly connections = new Set<Connection>();
  strings = new Map<string, { value: string; expires: number }>();
  hashes = new Map<string, Map<string, string>>();
  queues = new Map<string, Jobs>();
  /** `cut off`: nothing is refused, and nothing answered. */
  state: "up" | "down" | "cut off" = "up";

  constructor(scheduler: Scheduler) {
    this.scheduler = scheduler;
  }

  read(name: string): string | null {
    const entry = this.strings.get(name);
    return entry && entry.expires > this.scheduler.now ? entry.value : null;
  }

  flush(): void {
    for (const jobs of this.queues.values()) jobs.clear();
    this.strings.clear();
    this.hashes.clear();
  }

  lapseLocks(): void {
    for (const name of this.strings.keys()) if (name.startsWith("shardgate:lock:")) this.strings.delete(name);
  }

  closeConnections(): void {
    for (const connection of this.connections)
      this.scheduler.after(LATENCY_MS, () => connection.disconnect(), connection.process);
  }
}

export class Connection extends EventEmitter {
  readonly server = current.world.redis;
  readonly process = this.server.scheduler.current;
  readonly #closed = new AbortController();

  get open(): boolean {
    return !this.#closed.signal.aborted && !this.process.dead;
  }

  command<T>(serve: () => T): Promise<T> {
    const { signal } = this.#closed;
    if (this.server.state === "up" || signal.aborted)
      return this.server.scheduler.call(LATENCY_MS, serve, signal);
    return new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
  }

  get(name: string) {
    return this.command(() => this.server.read(name));
  }

  set(name: string, value: string, _px?: "PX", ttlMs = Infinity, nx?: "NX") {
    return this.command(() => {
      if (nx && this.server.read(name) !== null) return null;
      this.server.strings.set(name, { value, expires: this.server.scheduler.now + ttlMs });
      return "OK";
    });
  }

  /** The lock's two scripts: renew and release, if the token is still there. */
  eval(_script: string, _keys: 1, name: string, token: string, ttlMs = 0) {
    return this.command(() => {
      if (this.server.read(name) !== token) return null;
      this.server.strings.set(name, { value: token, expires: this.server.scheduler.now + ttlMs });
      return 1;
    });
  }

  hset(name: string, fields: Map<string, string>) {
    const { hashes } = this.server;
    return this.command(() => void hashes.set(name, new Map([...(hashes.get(name) ?? []), ...fields])));
  }

  hdel(name: string, ...fields: string[]) {
    return this.command(() => fields.forEach((field) => this.server.hashes.get(name)?.delete(field)));
  }

  hmget(name: string, ...fields: string[]) {
    return this.command(() => fields.map((field) => this.server.hashes.get(name)?.get(field) ?? null));
  }

  /** The first of a queue's prioritized jobs, with its score. */
  zrange(name: string, _start: "0", _stop: "0", _scores: "WITHSCORES") {
    return this.command(() => {
      const jobs = this.server.queues.get(name)!;
      // It stands in for the poll by which a worker that was paused finds its work again.
      jobs.promote();
      const head = jobs.waiting.find(({ priority }) => priority > 0);
      return head ? [head.opts.deduplication.id, String(head.priority * 2 ** 32)] : [];
    });
  }

  disconnect(): void {
    if (!this.server.connections.delete(this)) return;
    this.#closed.abort(new Error("Connection is closed."));
    this.emit("close");
  }
}

export async function readRedisSecret(): Promise<object> {
  return {};
}

export async function connectRedis(): Promise<Connection> {
  const { redis, scheduler } = current.world;
  await scheduler.call(LATENCY_MS, () => {
    if (redis.state !== "up") throw new Error("ECONNREFUSED");
  });
  const connection = new Connection();
  redis.connections.add(connection);
  return connection;
}
