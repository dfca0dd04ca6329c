import { isDeepStrictEqual } from "node:util";
import type { Problem } from "../../../shared/api/meta.ts";
import { SYSTEM_NAMESPACE } from "../../../shared/api/names.ts";
import { SHARDS } from "../../../shared/api/resources.ts";
import type { Shard, ShardStatus } from "../../../shared/api/shard.ts";
import type { KubeApi } from "../../../shared/kube/client.ts";
import { findCondition, updateConditions } from "../../../shared/kube/conditions.ts";
import { formatSelector } from "../../../shared/ownership/selector.ts";
import type { Cluster } from "../cluster.ts";
import { takeCensus } from "./census.ts";
import { healthOf, shardFindings } from "./findings.ts";

export interface Health {
  readonly interceptorReady: boolean;
  readonly problems: readonly Problem[];
}

/** While objects pour in, their count alone is written no more often than this. */
const COUNT_INTERVAL_MS = 5000;
const GATEWAY_PATIENCE_MS = 15_000;

/** Keeps the status of the shard's own Shard. It does not go through the queue, so it can report that Redis is down. */
export class ShardReporter {
  readonly #cluster: Cluster;
  readonly #kube: Pick<KubeApi, "patch">;
  #interceptorSeenAt: number | undefined;
  #gatewaySeenAt: number | undefined;
  #writtenAt = -Infinity;

  constructor(cluster: Cluster, kube: Pick<KubeApi, "patch">) {
    this.#cluster = cluster;
    this.#kube = kube;
  }

  /** Writes only a difference. Gives false if it has put one off, or if time alone may bring one. */
  async report(health: Health, now: number, signal?: AbortSignal): Promise<boolean> {
    const { view, shards, peers, config } = this.#cluster;
    const shard = shards.find(SHARDS, SYSTEM_NAMESPACE, config.shard.name);
    const self = peers.get(config.shard.name);
    if (!shard || !self) return true;

    const before = shard.status ?? {};
    const census = takeCensus(this.#cluster);
    const gatewaySilentMs = this.#gatewaySilentMs(now);
    const findings = shardFindings({
      census,
      serving: this.#isServing(shard, health.interceptorReady, now),
      draining: self.draining,
      records: view.stores.namespaceGrants.size,
      problems: [
        ...health.problems,
        ...(gatewaySilentMs > GATEWAY_PATIENCE_MS ? [this.#gatewayProblem()] : []),
      ],
    });
    const conditions = updateConditions(before.conditions, findings, shard.metadata.generation, new Date());
    const status = {
      selector: self.selector ? formatSelector(self.selector) : "unreadable",
      owned: census.owned.length,
      departing: census.departing.length,
      health: healthOf(findings),
      deadPeers: peers.all
        .filter(({ alive, presumedDead }) => !alive || presumedDead)
        .map(({ name }) => name),
    };
    const waitsForGateway = gatewaySilentMs > 0 && gatewaySilentMs <= GATEWAY_PATIENCE_MS;
    const steady = health.interceptorReady && !waitsForGateway && census.departing.length === 0;
    const differs = (wanted: ShardStatus): boolean => !isDeepStrictEqual({ ...before, ...wanted }, before);
    if (!conditions && !differs(status)) return steady;
    const onlyCount = !conditions && !differs({ ...status, owned: before.owned });
    if (onlyCount && now - this.#writtenAt < COUNT_INTERVAL_MS) return false;

    await this.#kube.patch(
      SHARDS,
      shard,
      { status: { ...status, conditions } },
      { subresource: "status", signal },
    );
    this.#writtenAt = now;
    return steady;
  }

  /** A short gap, as in a restart of the only interceptor, must not send all objects to other shards and back. */
  #isServing(shard: Shard, interceptorReady: boolean, now: number): boolean {
    if (interceptorReady) this.#interceptorSeenAt = undefined;
    else this.#interceptorSeenAt ??= now;
    if (this.#interceptorSeenAt === undefined) return true;
    const wasServing = findCondition(shard.status?.conditions, "Ready")?.status === "True";
    return wasServing && now - this.#interceptorSeenAt < this.#cluster.config.handover.failoverAfter;
  }

  /** A Gateway that does not exist refuses nothing; it only never answers. */
  #gatewaySilentMs(now: number): number {
    const { store } = this.#cluster.routes;
    if (store.size === 0 || store.values().some(({ status }) => status?.parents?.length)) {
      this.#gatewaySeenAt = undefined;
      return 0;
    }
    this.#gatewaySeenAt ??= now;
    const { shards, config } = this.#cluster;
    const conditions = shards.find(SHARDS, SYSTEM_NAMESPACE, config.shard.name)?.status?.conditions;
    const reported = findCondition(conditions, "Degraded")?.message.includes(this.#gatewayProblem().message);
    return reported ? Infinity : now - this.#gatewaySeenAt + 1;
  }

  #gatewayProblem(): Problem {
    const names = this.#cluster.config.gateway.parentRefs.map(({ name }) => name).join(", ");
    return {
      reason: "GatewayMissing",
      message: `no gateway has taken up the shard's HTTPRoutes; check that Gateway ${names} exists and that its controller runs`,
    };
  }
}
