/** The status of the shard's own Shard object. */
import type { Key, Problem } from "../../../../shared/api/meta.ts";
import { UNCLAIMED } from "../../../../shared/api/names.ts";
import { SHARDS } from "../../../../shared/api/resources.ts";
import type { Shard } from "../../../../shared/api/shard.ts";
import type { Config } from "../../../../shared/config/schema.ts";
import { findCondition, type DesiredCondition } from "../../../../shared/kube/conditions.ts";
import type { Peer } from "../../../../shared/model/peer.ts";
import { HANDOVER_STUCK, OVERLAP } from "../../../../shared/ownership/handover.ts";
import { formatSelector } from "../../../../shared/ownership/selector.ts";
import { DRAINED } from "../../../../shared/ownership/shard-drain.ts";
import { describeMissingGateways, GATEWAY_MISSING, GATEWAY_TIMEOUT_MS } from "../../cache/gateway-silence.ts";
import { statusPatchFor, type DesiredStatus } from "../../compare.ts";
import type { Plan } from "../reconciler.ts";
import type { ObjectStates } from "./object-states.ts";

export interface Health {
  /** Undefined while the interceptors cannot be listed. */
  readonly interceptorReady: boolean | undefined;
  /** What the shard depends on and cannot use, the most pressing first. */
  readonly problems: readonly Problem[];
}

export interface ObservedShard extends Pick<Health, "problems"> {
  readonly config: Config;
  readonly shard: Shard;
  readonly self: Peer;
  readonly now: number;
  readonly leadingSince: number;
  readonly objects: ObjectStates;
  /** Whether the shard waits for another to move an object's traffic away, and has not yet waited for too long. */
  readonly mayGetStuck: boolean;
  readonly namespaceGrants: number;
  readonly frontServices?: number;
  readonly deadPeers: readonly string[];
  readonly noInterceptorSince: number | undefined;
  readonly gatewaySilentSince: number | undefined;
  readonly silentGateways: readonly string[];
}

/** While objects pour in, a status that differs only in their number is written no more often than this. */
const COUNT_INTERVAL_MS = 5000;
const EXAMPLES = 3;

/** The plan has `requeueAfterMs: 0` while time alone can change it. */
export function planShard(observed: ObservedShard, lastWriteAt: number): Plan {
  const { shard, self, objects, now, gatewaySilentSince = -Infinity } = observed;
  // The most pressing condition comes first. All but `Ready` are present only when they have something to say.
  const conditions = {
    Ready: ready(observed),
    Degraded: degraded(observed),
    [HANDOVER_STUCK]: stuck(observed),
    [OVERLAP]: listing(OVERLAP, objects.overlap, "are also selected by a shard of the same priority"),
    [DRAINED]: self.draining ? drained(observed) : undefined,
    [UNCLAIMED]: listing(UNCLAIMED, objects.unclaimed, "are selected by no shard"),
  };
  const fields = {
    selector: self.selector ? formatSelector(self.selector) : "unreadable",
    owned: objects.owned.length,
    departing: objects.departing.length,
    health: healthOf(conditions),
    deadPeers: observed.deadPeers,
    frontServices: observed.frontServices || undefined,
  };
  const { owned, frontServices } = shard.status ?? {};
  const withOldCounts = { conditions, fields: { ...fields, owned, frontServices } };
  const onlyCountDiffers =
    (fields.owned !== owned || fields.frontServices !== frontServices) &&
    !statusPatchFor(shard, withOldCounts, new Date(0));
  if (onlyCountDiffers && now - lastWriteAt < COUNT_INTERVAL_MS) return { actions: [], requeueAfterMs: 0 };

  const isWaiting =
    observed.noInterceptorSince !== undefined ||
    now - gatewaySilentSince < GATEWAY_TIMEOUT_MS ||
    observed.mayGetStuck ||
    fields.departing > 0;
  return {
    actions: [{ type: "status", resource: SHARDS, object: shard, status: { conditions, fields } }],
    requeueAfterMs: isWaiting ? 0 : Infinity,
  };
}

/** A short gap, as in a restart of the only interceptor, must not send all objects to other shards and back. */
function ready({ self, config, now, noInterceptorSince }: ObservedShard): DesiredCondition {
  if (
    noInterceptorSince === undefined ||
    (self.ready && now - noInterceptorSince < config.handover.failoverAfter)
  ) {
    return { status: "True", reason: "Serving", message: "an interceptor is ready" };
  }
  const message = "no interceptor is ready, so the shard takes no objects; check its interceptor pods";
  return { status: "False", reason: "NoInterceptor", message };
}

function degraded({
  shard,
  now,
  problems,
  gatewaySilentSince,
  silentGateways,
}: ObservedShard): DesiredCondition | undefined {
  const reported = findCondition(shard.status?.conditions, "Degraded");
  const all = [...problems];
  if (gatewaySilentSince !== undefined) {
    if (now - gatewaySilentSince >= GATEWAY_TIMEOUT_MS || reported?.reason === GATEWAY_MISSING) {
      all.push({ reason: GATEWAY_MISSING, message: describeMissingGateways(silentGateways, "the shard's") });
    } else if (reported && reported.reason === problems[0]?.reason) {
      // The last leader may have listed the gateway after this problem. Its words stay until this one has waited as long.
      return reported;
    }
  }
  const message = [...new Set(all.map((problem) => problem.message))].join(". ");
  return all[0] && { status: "True", reason: all[0].reason, message };
}

/** A restart resets the time of each wait, so the last leader's report stays until this one has waited as long. */
function stuck({
  shard,
  config,
  now,
  leadingSince,
  objects,
  mayGetStuck,
}: ObservedShard): DesiredCondition | undefined {
  const reported = findCondition(shard.status?.conditions, HANDOVER_STUCK);
  if (reported && mayGetStuck && now - leadingSince < config.handover.failoverAfter) return reported;
  return listing(HANDOVER_STUCK, objects.stuck, "cannot move to their next shard");
}

function drained({ objects, namespaceGrants }: ObservedShard): DesiredCondition {
  if (objects.departing.length + namespaceGrants === 0) {
    return { status: "True", reason: "Drained", message: "the shard serves nothing" };
  }
  return {
    status: "False",
    reason: "Draining",
    message: "objects are moving to other shards; status.departing counts them",
  };
}

function listing(reason: string, keys: readonly Key[], predicate: string): DesiredCondition | undefined {
  if (keys.length === 0) return undefined;
  const examples = keys.toSorted().slice(0, EXAMPLES).join(", ");
  const message = `${keys.length} object(s) ${predicate}, such as ${examples}; "shardgate explain" says why`;
  return { status: "True", reason, message };
}

function healthOf({ Ready, ...others }: DesiredStatus["conditions"]): string {
  const pressing = Ready?.status === "True" ? Object.values(others).find(Boolean) : Ready;
  return pressing?.reason ?? "Healthy";
}
