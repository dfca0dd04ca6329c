/** Stands in for many idle shards, with the product's own elections and its choice of Leases to watch. */
import { setMaxListeners } from "node:events";
import { pino } from "pino";
import { componentName, SYSTEM_NAMESPACE } from "../../../../shared/api/names.ts";
import { SHARDS } from "../../../../shared/api/resources.ts";
import type { Shard } from "../../../../shared/api/shard.ts";
import { Informer, type InformerContext } from "../../../../shared/kube/informer.ts";
import { type Lease, LeaderElection } from "../../../../shared/kube/leader-election.ts";
import { toPeer } from "../../../../shared/model/peer.ts";
import { leaseSources, peersToIgnore } from "../../../../shared/ownership/peer-leases.ts";
import type { Sandbox } from "../../../../test/support/sandbox.ts";

const REPLICAS = 2;
const LEASES = [
  { component: "controller", namespace: SYSTEM_NAMESPACE, leaseDurationMs: 6000 },
  { component: "scaler", namespace: "default", leaseDurationMs: 15_000 },
] as const;

export class IdleShards {
  readonly #stop = new AbortController();
  readonly #context: InformerContext;
  readonly #shards: Shard[] = [];
  readonly #watchers: { shard: string; reports: boolean; leases: Informer<Lease> }[] = [];
  readonly #elections: Promise<void>[] = [];

  constructor({ kube }: Sandbox) {
    setMaxListeners(0, this.#stop.signal);
    this.#context = { kube, log: pino({ enabled: false }), signal: this.#stop.signal };
  }

  async growTo(count: number): Promise<void> {
    while (this.#shards.length < count) await this.#add(`other-${this.#shards.length}`);
    const shards = await this.#context.kube.list<Shard>(SHARDS, { namespace: SYSTEM_NAMESPACE });
    const peers = shards.map((shard) => toPeer(shard, true));
    for (const { leases, ...watcher } of this.#watchers) {
      leases.setSources(leaseSources(peers, peersToIgnore(watcher, peers, new Set())));
      await leases.waitForCacheSync();
    }
  }

  async remove(): Promise<void> {
    for (const shard of this.#shards) await this.#context.kube.delete(SHARDS, shard);
    this.#stop.abort();
    await Promise.all(this.#elections);
  }

  async #add(shard: string): Promise<void> {
    const spec = {
      selector: { namespaceSelector: `team=${shard}` },
      proxy: { namespace: shard, service: "proxy" },
    };
    const metadata = { namespace: SYSTEM_NAMESPACE, name: shard };
    this.#shards.push(await this.#context.kube.create<Shard>(SHARDS, { metadata, spec }));
    for (const { component, ...lease } of LEASES) {
      for (let replica = 0; replica < REPLICAS; replica++) {
        const options = { ...lease, name: componentName(shard, component), pod: `${component}-${replica}` };
        this.#elections.push(new LeaderElection(this.#context, options).run());
        this.#watchers.push({
          shard,
          reports: component === "controller",
          leases: new Informer(this.#context, []),
        });
      }
    }
  }
}
