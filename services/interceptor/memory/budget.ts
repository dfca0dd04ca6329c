import { type AccountKeeper, MemoryAccount, type MemoryUser, type Usage } from "./account.ts";
import { budgetLimit } from "./sizes.ts";
import { OpenList } from "../../../shared/runtime/open-list.ts";

/** From this share of the budget on, the namespaces that use the most of it get no new requests. */
const PRESSURE = 0.75;
/** Eviction goes down to this share of the budget, so that the next read does not start another. */
const AFTER_EVICTION = 0.9;
/** Evicted memory is freed in the next iteration of the event loop. At most this share of the budget may await that. */
const MAX_EVICTED_PER_ITERATION = 0.25;

/** The namespace of a connection that is serving no request, or the requests of several namespaces. */
export const NO_NAMESPACE = "";

/**
 * Keeps the memory and the sockets of all connections and requests within what the container has, and shares them between
 * namespaces. A namespace's size is the greater of its shares of the two.
 *
 * Under pressure, the largest namespaces get no new requests. Requests can still grow after they were admitted, as when
 * a client stops reading, so beyond the limit the largest users of the largest namespace are evicted.
 */
export class MemoryBudget implements AccountKeeper {
  readonly containerLimit: number;
  readonly limit: number;
  /** Each listening port takes one off. */
  socketLimit: number;
  /** How many users were evicted so far. */
  evictions = 0;
  /** The highest use since the scavenger last reset this field. */
  peak = 0;
  readonly #total = { bytes: 0, sockets: 0 };
  readonly #namespaces = new Map<string, Usage>();
  readonly #accounts = new OpenList<MemoryAccount>();
  #evictionScheduled = false;
  #evictedThisIteration = 0;

  constructor(containerLimit: number, socketLimit = Infinity) {
    this.containerLimit = containerLimit;
    this.limit = budgetLimit(containerLimit);
    this.socketLimit = socketLimit;
  }

  get used(): number {
    return this.#total.bytes;
  }

  get sockets(): number {
    return this.#total.sockets;
  }

  /** True while users are made faster than eviction can free them. */
  get overrun(): boolean {
    return this.#evictedThisIteration > this.limit * MAX_EVICTED_PER_ITERATION;
  }

  /** Opens an account and charges it. The caller must update it whenever the user may have grown, and must close it. */
  open(user: MemoryUser, namespace = NO_NAMESPACE): MemoryAccount {
    const account = new MemoryAccount(this, user, namespace);
    this.#accounts.add(account);
    return account;
  }

  /** Under pressure, a namespace may start a request only if it is less than half as large as the largest one. */
  admits(namespace: string): boolean {
    if (this.#shareOf(this.#total) < PRESSURE) return true;
    return this.#shareOf(this.usageOf(namespace)) < this.#shareOf(this.#largestNamespace()) / 2;
  }

  /** An unused namespace is not forgotten at once, because its next request would have to make a new entry. */
  forgetUnusedNamespaces(): void {
    for (const { namespace, accounts } of this.#namespaces.values())
      if (accounts === 0) this.#namespaces.delete(namespace);
  }

  usageOf(namespace: string): Usage {
    let usage = this.#namespaces.get(namespace);
    if (usage === undefined)
      this.#namespaces.set(namespace, (usage = { namespace, accounts: 0, bytes: 0, sockets: 0 }));
    return usage;
  }

  charge(usage: Usage, bytes: number, sockets: number): void {
    const total = this.#total;
    usage.bytes += bytes;
    usage.sockets += sockets;
    total.bytes += bytes;
    total.sockets += sockets;
    if (total.bytes > this.peak) this.peak = total.bytes;
    if ((total.bytes <= this.limit && total.sockets <= this.socketLimit) || this.#evictionScheduled) return;
    this.#evictionScheduled = true;
    // Eviction is deferred, because the caller is in the middle of a read. A microtask still runs before the next read.
    queueMicrotask(() => this.#evict());
  }

  onClose(account: MemoryAccount): void {
    this.#accounts.delete(account);
  }

  #evict(): void {
    const accounts = this.#accounts.toArray();
    // A buffer can empty without an update of its account, so all accounts are updated first.
    for (const account of accounts) account.update();
    const before = this.used;
    if (this.#shareOf(this.#total) > 1) {
      accounts.sort((a, b) => weightOf(a) - weightOf(b));
      const candidates = Map.groupBy(accounts, ({ namespace }) => namespace);
      while (this.#shareOf(this.#total) > AFTER_EVICTION) {
        const heaviest = candidates.get(this.#largestNamespace().namespace)?.pop();
        if (heaviest === undefined) break;
        if (heaviest.evict()) this.evictions++;
      }
      if (this.#evictedThisIteration === 0) setImmediate(() => (this.#evictedThisIteration = 0));
      this.#evictedThisIteration += before - this.used;
    }
    this.#evictionScheduled = false;
  }

  #shareOf({ bytes, sockets }: Pick<Usage, "bytes" | "sockets">): number {
    return Math.max(bytes / this.limit, sockets / Math.max(1, this.socketLimit));
  }

  #largestNamespace(): Usage {
    let largest = this.usageOf(NO_NAMESPACE);
    for (const usage of this.#namespaces.values())
      if (this.#shareOf(usage) > this.#shareOf(largest)) largest = usage;
    return largest;
  }
}

/** The heaviest account is evicted first. A connection shared by several namespaces, such as a gateway's, goes last. */
function weightOf({ namespace, bytes, streams }: MemoryAccount): number {
  return streams > 0 && namespace === NO_NAMESPACE ? -streams : bytes / (1 + streams);
}
