import { componentName } from "../api/names.ts";
import type { Lease } from "../kube/leader-election.ts";
import type { Store } from "../kube/store.ts";
import { Listeners } from "../runtime/listeners.ts";
import type { Clock } from "../runtime/clock.ts";

/** A Lease whose holder has died stays as it is for its whole duration, and then a follower needs time to take it. */
const LEASE_ALLOWANCE = 1.5;

/**
 * Tells which shards are dead: those whose controller's Lease has not changed for `failoverAfterMs`, or for longer if
 * that shard has chosen a long lease.
 *
 * It has no timer, and looks at the clock only when some Lease changes. So no shard is declared dead while the API
 * server or the watch is down. After such a gap, every shard gets the full time again.
 */
export class Liveness {
  readonly #clock: Clock;
  readonly #failoverAfterMs: number;
  readonly #shards = new Map<string, { silentSince: number; dead: boolean; renewed: boolean }>();
  /** By the Lease's name: how long it may stay unchanged, where that is longer than `failoverAfterMs`. */
  readonly #longPatienceMs = new Map<string, number>();
  #ignored: ReadonlySet<string> = new Set();
  readonly #listeners = new Listeners<[]>();
  #lastEvent = -Infinity;

  /** Calls the listener when a shard dies or returns, or is first seen to renew. */
  readonly onChange = this.#listeners.add;

  /** `gapMs` is the longest silence of a healthy watch: a lease's duration, in which a leader renews several times. */
  constructor(leases: Store<Lease>, clock: Clock, failoverAfterMs: number, gapMs: number) {
    this.#clock = clock;
    this.#failoverAfterMs = failoverAfterMs;
    leases.onChange((lease, before) => {
      const now = clock();
      if (now - this.#lastEvent > gapMs) for (const shard of this.#shards.values()) shard.silentSince = now;
      this.#lastEvent = now;
      const { name } = (lease ?? before)!.metadata;
      const { holderIdentity, leaseDurationSeconds = 0 } = lease?.spec ?? {};
      const patienceMs = holderIdentity ? LEASE_ALLOWANCE * leaseDurationSeconds * 1000 : 0;
      if (patienceMs > failoverAfterMs) this.#longPatienceMs.set(name, patienceMs);
      else this.#longPatienceMs.delete(name);
      this.#observe(lease?.metadata.name, before !== undefined);
    });
  }

  /** Starts timing the shards that are new, and forgets those that are gone. */
  track(shards: readonly string[]): void {
    for (const name of this.#shards.keys()) if (!shards.includes(name)) this.#shards.delete(name);
    for (const name of shards) {
      if (!this.#shards.has(name))
        this.#shards.set(name, { silentSince: this.#clock(), dead: false, renewed: false });
    }
  }

  /** Names the shards whose Leases are not watched. Their silence means nothing, and is timed afresh once they are. */
  ignore(shards: ReadonlySet<string>): void {
    for (const name of this.#ignored.difference(shards)) {
      if (this.#shards.has(name))
        this.#shards.set(name, { silentSince: this.#clock(), dead: false, renewed: this.hasRenewed(name) });
    }
    this.#ignored = shards;
  }

  isAlive(shard: string): boolean {
    return this.#shards.get(shard)?.dead === false;
  }

  /** Whether this process has seen the shard renew its Lease, and for an ignored one lately. A shard is alive before that too. */
  hasRenewed(shard: string): boolean {
    const state = this.#shards.get(shard);
    if (!state?.renewed) return false;
    return !this.#ignored.has(shard) || this.#clock() - state.silentSince < this.#patienceMs(shard);
  }

  /** Whether another replica may take the shard for dead: this one has never seen it renew, or not for a long time. */
  mayBeDead(shard: string): boolean {
    const state = this.#shards.get(shard);
    if (this.#ignored.has(shard)) return false;
    return (
      !state?.renewed || (!state.dead && this.#clock() - state.silentSince > this.#patienceMs(shard) / 2)
    );
  }

  #patienceMs(shard: string): number {
    return this.#longPatienceMs.get(componentName(shard, "controller")) ?? this.#failoverAfterMs;
  }

  #observe(changedLease: string | undefined, renewal: boolean): void {
    let changed = false;
    for (const [name, shard] of this.#shards) {
      if (componentName(name, "controller") === changedLease) {
        changed ||= shard.dead || (renewal && !shard.renewed);
        this.#shards.set(name, {
          silentSince: this.#lastEvent,
          dead: false,
          renewed: renewal || shard.renewed,
        });
      } else if (
        !shard.dead &&
        !this.#ignored.has(name) &&
        this.#lastEvent - shard.silentSince >= this.#patienceMs(name)
      ) {
        changed = shard.dead = true;
      }
    }
    if (changed) this.#listeners.emit();
  }
}
