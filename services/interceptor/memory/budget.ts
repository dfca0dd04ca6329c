import { budgetLimit } from "./sizes.ts";

/** From this share of the budget on, the namespaces that use the most of it get no new requests. */
const PRESSURE = 0.75;
/** Eviction goes down to this share of the budget, so that the next read does not start another. */
const AFTER_EVICTION = 0.9;
/** Evicted memory is freed in the next iteration of the event loop. At most this share of the budget may await that. */
const MAX_EVICTED_PER_ITERATION = 0.25;

/** The namespace of a connection that is serving no request, or the requests of several namespaces. */
export const NO_NAMESPACE = "";

/** A connection or an HTTP/2 stream, with all that it keeps in memory. */
export interface MemoryUser {
  readonly memoryBytes: number;
  /** The number of streams of an HTTP/2 connection. They have their own accounts, but end with the connection. */
  readonly streams?: number;
  /** Closes the connection or stream at once, and drops its buffers. Its account is already closed. */
  evict(): void;
}

/**
 * Keeps the memory of all connections and requests within what the container has, and shares it between namespaces.
 * Under pressure, the largest namespaces get no new requests. Requests can still grow after they were admitted, as when
 * a client stops reading, so beyond the limit the largest users of the largest namespace are evicted.
 */
export class MemoryBudget {
  readonly containerLimit: number;
  readonly limit: number;
  /** How many users were evicted so far. */
  evictions = 0;
  /** The highest use since the scavenger last reset this field. */
  peak = 0;
  #used = 0;
  readonly #namespaces = new Map<string, number>();
  readonly #accounts = new Set<MemoryAccount>();
  #evictionScheduled = false;
  #evictedThisIteration = 0;

  constructor(containerLimit: number) {
    this.containerLimit = containerLimit;
    this.limit = budgetLimit(containerLimit);
  }

  get used(): number {
    return this.#used;
  }

  /** True while users are made faster than eviction can free them. */
  get overrun(): boolean {
    return this.#evictedThisIteration > this.limit * MAX_EVICTED_PER_ITERATION;
  }

  /** Opens an account and charges it. The caller must update it whenever the user may have grown, and must close it. */
  open(user: MemoryUser, namespace = NO_NAMESPACE): MemoryAccount {
    const account = new MemoryAccount(this, user, namespace);
    this.#accounts.add(account);
    account.update();
    return account;
  }

  /** Under pressure, a namespace may start a request only if it uses less than half of what the largest one does. */
  admits(namespace: string): boolean {
    if (this.#used < this.limit * PRESSURE) return true;
    return (this.#namespaces.get(namespace) ?? 0) < this.#largestNamespace()[1] / 2;
  }

  /** For accounts only. */
  add(namespace: string, bytes: number): void {
    if (bytes === 0) return;
    const total = (this.#namespaces.get(namespace) ?? 0) + bytes;
    if (total > 0) this.#namespaces.set(namespace, total);
    else this.#namespaces.delete(namespace);
    this.#used += bytes;
    if (this.#used > this.peak) this.peak = this.#used;
    if (this.#used <= this.limit || this.#evictionScheduled) return;
    this.#evictionScheduled = true;
    // Eviction is deferred, because the caller is in the middle of a read. A microtask still runs before the next read.
    queueMicrotask(() => this.#evict());
  }

  /** For accounts only. */
  remove(account: MemoryAccount): void {
    this.#accounts.delete(account);
  }

  #evict(): void {
    // A buffer can empty without an update of its account, so all accounts are updated first.
    for (const account of this.#accounts) account.update();
    const before = this.#used;
    if (before > this.limit) {
      const byWeight = [...this.#accounts].sort((a, b) => a.weight - b.weight);
      const candidates = Map.groupBy(byWeight, ({ namespace }) => namespace);
      while (this.#used > this.limit * AFTER_EVICTION) {
        const heaviest = candidates.get(this.#largestNamespace()[0])?.pop();
        if (heaviest === undefined) break;
        if (heaviest.evict()) this.evictions++;
      }
      if (this.#evictedThisIteration === 0) setImmediate(() => (this.#evictedThisIteration = 0));
      this.#evictedThisIteration += before - this.#used;
    }
    this.#evictionScheduled = false;
  }

  #largestNamespace(): [namespace: string, bytes: number] {
    let largest: [string, number] = [NO_NAMESPACE, 0];
    for (const entry of this.#namespaces) if (entry[1] > largest[1]) largest = entry;
    return largest;
  }
}

/** What one user takes of the budget. */
export class MemoryAccount {
  readonly #budget: MemoryBudget;
  #user: MemoryUser | undefined;
  #namespace: string;
  #bytes = 0;

  constructor(budget: MemoryBudget, user: MemoryUser, namespace: string) {
    this.#budget = budget;
    this.#user = user;
    this.#namespace = namespace;
  }

  get namespace(): string {
    return this.#namespace;
  }

  /** The heaviest account is evicted first. A connection shared by several namespaces, such as a gateway's, goes last. */
  get weight(): number {
    const streams = this.#user?.streams ?? 0;
    return streams > 0 && this.#namespace === NO_NAMESPACE ? -streams : this.#bytes / (1 + streams);
  }

  update(): void {
    const bytes = this.#user?.memoryBytes ?? 0;
    this.#budget.add(this.#namespace, bytes - this.#bytes);
    this.#bytes = bytes;
  }

  /** Charges the user to this namespace from now on. */
  moveTo(namespace: string): void {
    this.#budget.add(this.#namespace, -this.#bytes);
    this.#bytes = 0;
    this.#namespace = namespace;
    this.update();
  }

  close(): void {
    this.#user = undefined;
    this.update();
    this.#budget.remove(this);
  }

  /** Returns false if the user had gone already. */
  evict(): boolean {
    const user = this.#user;
    this.close();
    user?.evict();
    return user !== undefined;
  }
}
