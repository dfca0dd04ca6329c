import { randomUUID } from "node:crypto";
import type { KubeObject, OwnerReference } from "../api/meta.ts";
import { LEASES } from "../api/resources.ts";
import { Listeners } from "../runtime/listeners.ts";
import { messageOf } from "../runtime/log.ts";
import { monotonic, pause, untilAborted } from "../runtime/clock.ts";
import { hasStatus } from "./error.ts";
import { Informer, type InformerContext } from "./informer.ts";

export interface Lease extends KubeObject {
  spec?: {
    holderIdentity?: string;
    leaseDurationSeconds?: number;
    acquireTime?: string;
    renewTime?: string;
    leaseTransitions?: number;
  };
}

export interface LeaderElectionOptions {
  readonly namespace: string;
  readonly name: string;
  readonly pod: string;
  readonly leaseDurationMs: number;
  /**
   * Lets garbage collection remove the Lease with the object that it belongs to. It is set only on a new Lease, because a
   * cluster may demand the right to delete an object of whoever changes its owner.
   */
  readonly owner?: () => OwnerReference | undefined;
  /** Creates no Lease while there is no owner. */
  readonly needsOwner?: boolean;
}

/** The leader renews after this fraction of the lease's duration. */
const RENEW_FRACTION = 1 / 4;
/** The leader steps down this fraction of the lease's duration after its last successful renewal began. */
const DEADLINE_FRACTION = 2 / 3;
const RETRY_MS = 500;

/**
 * Leader election on a Lease. A follower times the lease on its own clock, from when it saw the Lease change. The leader
 * starts before it sends that change, and allows itself a third less. So it stops before another starts, even with clock skew.
 */
export class LeaderElection {
  readonly #context: InformerContext;
  readonly #options: LeaderElectionOptions;
  readonly #identity: string;
  readonly #elected = new Listeners<[term: AbortSignal]>();
  #renewDeadline = 0;

  /** Calls the listener each time this process takes the lead. The signal aborts when that term ends. */
  readonly onElected = this.#elected.add;

  constructor(context: InformerContext, options: LeaderElectionOptions) {
    this.#context = { ...context, log: context.log.child({ lease: options.name }) };
    this.#options = options;
    this.#identity = `${options.pod}_${randomUUID().slice(0, 8)}`;
  }

  /** Reads the clock, so it is false straight after a long pause of the process, before any timer has fired. */
  get isLeader(): boolean {
    return monotonic() < this.#renewDeadline;
  }

  /** Campaigns until the context's signal aborts, then releases the Lease so that a follower takes over at once. */
  async run(): Promise<void> {
    const { signal } = this.#context;
    const { namespace, name, owner, needsOwner } = this.#options;
    const leases = new Informer<Lease>(this.#context, [
      { resource: LEASES, namespace, fieldSelector: `metadata.name=${name}` },
    ]);
    let seen: { lease: Lease | undefined; at: number } = { lease: undefined, at: -Infinity };
    let changed = new AbortController();
    leases.onChange((lease, before) => {
      // A deleted Lease still has to expire, because its holder may not have noticed yet.
      seen = { lease: lease ?? before, at: monotonic() };
      changed.abort();
    });
    void untilAborted(signal).then(() => changed.abort());
    await leases.waitForCacheSync();

    while (!signal.aborted) {
      changed = new AbortController();
      const { holderIdentity, leaseDurationSeconds = 0 } = seen.lease?.spec ?? {};
      const taken = Boolean(holderIdentity) && holderIdentity !== this.#identity;
      const wait = taken ? seen.at + leaseDurationSeconds * 1000 - monotonic() : 0;
      const current = leases.find(LEASES, namespace, name);
      if (wait > 0) await pause(wait, changed.signal);
      else if (needsOwner && !current && !owner?.()) await pause(RETRY_MS, changed.signal);
      else if (!(await this.#lead(current))) {
        // The write may have failed because the cache is stale, so list again unless the watch brings a change soon.
        await pause(RETRY_MS, changed.signal);
        if (!changed.signal.aborted) leases.watches.forEach((watch) => watch.refresh());
      }
    }
  }

  /** Takes the Lease and keeps it for as long as it can. Gives false if it could not take it. */
  async #lead(current: Lease | undefined): Promise<boolean> {
    const { signal, log } = this.#context;
    const { leaseDurationMs } = this.#options;
    const termMs = leaseDurationMs * DEADLINE_FRACTION;
    let began = monotonic();
    let lease = await this.#write(current, termMs).catch((error: unknown) => {
      log[hasStatus(error, 403, 404) ? "warn" : "debug"](`cannot take the lease: ${messageOf(error)}`);
    });
    if (!lease) return false;
    this.#renewDeadline = began + termMs;

    const term = new AbortController();
    log.info("leading");
    this.#elected.emit(term.signal);
    let delay = leaseDurationMs * RENEW_FRACTION;
    for (;;) {
      await pause(Math.min(delay, this.#renewDeadline - monotonic()), signal);
      if (signal.aborted || !this.isLeader) break;
      try {
        began = monotonic();
        lease = await this.#write(lease, this.#renewDeadline - began);
        // A term that has lapsed must not revive: while `isLeader` was false, its work was dropped.
        if (!this.isLeader) break;
        this.#renewDeadline = began + termMs;
        delay = leaseDurationMs * RENEW_FRACTION;
      } catch (error) {
        log.warn(`cannot renew the lease: ${messageOf(error)}`);
        if (hasStatus(error, 404, 409)) break;
        delay = RETRY_MS;
      }
    }
    this.#renewDeadline = 0;
    term.abort();
    log.info("no longer leading");
    if (signal.aborted) await this.#release(lease);
    return true;
  }

  async #write(current: Lease | undefined, timeoutMs: number): Promise<Lease> {
    const { namespace, name, leaseDurationMs, owner } = this.#options;
    const now = new Date().toISOString().replace("Z", "000Z");
    const acquired = current?.spec?.holderIdentity !== this.#identity && {
      acquireTime: now,
      leaseTransitions: current ? (current.spec?.leaseTransitions ?? 0) + 1 : 0,
    };
    const leaseDurationSeconds = Math.ceil(leaseDurationMs / 1000);
    const spec = { holderIdentity: this.#identity, leaseDurationSeconds, renewTime: now, ...acquired };
    const reference = owner?.();
    const metadata = reference ? { ownerReferences: [reference] } : {};
    const options = { signal: AbortSignal.timeout(Math.max(1, Math.floor(timeoutMs))) };
    const { kube } = this.#context;
    return current
      ? kube.patch(LEASES, current, { spec }, options)
      : kube.create<Lease>(LEASES, { metadata: { namespace, name, ...metadata }, spec }, options);
  }

  async #release(lease: Lease): Promise<void> {
    await this.#context.kube
      .patch(LEASES, lease, { spec: { holderIdentity: null } }, { signal: AbortSignal.timeout(2000) })
      .catch((error: unknown) => this.#context.log.warn(`cannot release the lease: ${messageOf(error)}`));
  }
}
