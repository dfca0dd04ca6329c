/**
 * Decides when a lower count may be written, so that no request is cut. All times are milliseconds on one monotonic clock.
 *
 * If the victims are known, the interceptors stop sending to them, and the write waits until they are empty. Otherwise any pod
 * may go, so the write waits until no pod has a request that may be long. `scaling.scaleInTimeout` bounds both waits.
 */
import { isDeepStrictEqual } from "node:util";
import type { ScalingSettings } from "../../../shared/config/scaling.ts";
import {
  ORDER_LIFETIME_MS,
  RENEW_MS,
  type ScaleInOrder,
  type ScaleInWait,
} from "../../../shared/model/scale-in.ts";
import { REPORT_INTERVAL_MS } from "../../../shared/protocol/load-stream.ts";
import type { PodLoad } from "../collector/pod-loads.ts";
import type { Write } from "./decide.ts";
import { findVictims, type VictimFacts, type Victims } from "./victims.ts";

/** For this long after a long request, any of the App's requests may turn out to be one. */
export const LONG_MEMORY_MS = 3_600_000;
/** The time for another process's watch to catch up: the ReplicaSet controller's with a mark, an interceptor's with a pod's end. */
export const WATCH_LAG_MS = 1000;
/** The count is written this soon after a hold was ordered, or not at all. The rest of the hold is for the pods to terminate. */
const HOLD_WINDOW_MS = 3000;
const HOLD_RETRY_MS = 5000;
/** After this long, every interceptor has reported what was open at the start. */
const REPORTED_MS = 1.5 * REPORT_INTERVAL_MS;

export type ScaleInConfig = Pick<ScalingSettings, "scaleInTimeout" | "longRequest">;

export interface ScaleInFacts extends Omit<VictimFacts, "byPod" | "chosen"> {
  /** The lower count that the App should have, if any. */
  readonly wanted: Write | undefined;
  readonly load: PodLoad;
  readonly lastActiveAt: number;
  /** Whether the interceptors get all of the App's requests, and whether they also choose the pods. */
  readonly seesAllRequests: boolean;
  readonly choosesPods: boolean;
  /** When each marked pod was marked. */
  readonly markedAt: ReadonlyMap<string, number>;
  readonly now: number;
}

/** A scale-in that has begun. */
export interface ScaleIn {
  readonly since: number;
  /** The count at that time. */
  readonly from: number;
  readonly order?: (ScaleInOrder & { readonly at: number }) | undefined;
  readonly victims?: Victims | undefined;
  readonly noHoldUntil?: number;
  /** When the count was first seen to be lower, and when the order had then done its work. */
  readonly lowered?: { readonly at: number; readonly to: number; readonly doneAt: number };
}

export interface ScaleInPlan {
  /** Undefined if none is under way. */
  readonly scaleIn?: ScaleIn | undefined;
  readonly write?: Write | undefined;
  /** What the `ScalingIn` condition should say. */
  readonly wait?: ScaleInWait | undefined;
  /** The pods that should have a mark. */
  readonly marks?: readonly string[] | undefined;
}

export function planScaleIn(
  facts: ScaleInFacts,
  before: ScaleIn | undefined,
  config: ScaleInConfig,
): ScaleInPlan {
  const { wanted, replicas, load, now } = facts;
  if (before?.order && (before.lowered || replicas < before.from) && wanted?.replicas !== 0) {
    const plan = awaitTermination(facts, before, before.order, config);
    if (plan) return plan;
  }
  if (!wanted) return {};

  const scaleIn = before?.from === replicas && !before.lowered ? before : { since: now, from: replicas };
  // More victims would have less time to empty than the first ones, so they wait for the next scale-in.
  const target = Math.max(wanted.replicas, scaleIn.victims?.target ?? 0);
  const mayDrain = wanted.replicas > 0 && facts.seesAllRequests && facts.choosesPods && load.takesOrders;
  const victims =
    mayDrain && findVictims({ ...facts, byPod: load.byPod, chosen: scaleIn.victims?.pods ?? [] }, target);
  return victims
    ? drain(facts, { ...wanted, replicas: victims.target }, scaleIn, victims, config)
    : awaitQuiet(facts, wanted, { ...scaleIn, victims: undefined }, config);
}

function drain(
  { load, markedAt, now }: ScaleInFacts,
  wanted: Write,
  before: ScaleIn,
  victims: Victims,
  config: ScaleInConfig,
): ScaleInPlan {
  const { pods, needMarks } = victims;
  if (pods.length === 0) return { write: wanted };
  const isSame = before.order?.type === "Draining" && isDeepStrictEqual(before.order.pods, pods);
  const order = isSame ? before.order : { type: "Draining" as const, pods, ...stamp(before, now) };
  const plan = { scaleIn: { ...before, order, victims }, wait: waitFor(order, now) };

  const open = ["", ...pods].reduce((sum, pod) => sum + (load.byPod.get(pod)?.open ?? 0), 0);
  const isEmpty = load.obeyed === order.id && open === 0;
  if (!isEmpty && now - before.since < config.scaleInTimeout) return plan;
  const marks = needMarks ? pods : [];
  const marksHaveSpread = marks.every((pod) => now - (markedAt.get(pod) ?? now) >= WATCH_LAG_MS);
  const scaleIn = {
    waitedMs: now - before.since,
    victims: pods,
    atRisk: config.scaleInTimeout > 0 ? open : 0,
  };
  return { ...plan, marks, write: marksHaveSpread ? { ...wanted, scaleIn } : undefined };
}

function awaitQuiet(facts: ScaleInFacts, wanted: Write, before: ScaleIn, config: ScaleInConfig): ScaleInPlan {
  const { load, now } = facts;
  const waitedMs = now - before.since;
  const unordered = { ...before, order: undefined };
  const write = (atRisk = 0): Write => ({ ...wanted, scaleIn: { waitedMs, victims: [], atRisk } });
  if (config.scaleInTimeout === 0) return { write: wanted };
  if (waitedMs >= config.scaleInTimeout) return { scaleIn: unordered, write: write(load.open) };

  if (now - load.lastLongAt >= LONG_MEMORY_MS) {
    // One of the requests that were open at the start may be the App's first long one.
    const isQuiet = load.open === 0 && now - facts.lastActiveAt >= REPORTED_MS;
    const haveEnded = waitedMs >= REPORTED_MS && load.oldestMs < waitedMs;
    return { scaleIn: unordered, write: isQuiet || haveEnded ? wanted : undefined };
  }

  const waiting = { type: "LongRequests", timeoutMs: config.scaleInTimeout } as const;
  const podsLeft = podsLeftAt(facts, wanted.replicas);
  if (before.order?.type === "Holding") {
    const { order } = before;
    const isObeyed = load.obeyed === order.id;
    if (now - order.at >= HOLD_WINDOW_MS || order.podsLeft !== podsLeft || (isObeyed && load.open > 0))
      return { scaleIn: { ...unordered, noHoldUntil: now + HOLD_RETRY_MS }, wait: waiting };
    return { scaleIn: before, wait: waitFor(order, now), write: isObeyed ? write() : undefined };
  }

  // A request that comes before the interceptors see the pods terminate could go to one of them, so it is held until then.
  const mayHold = facts.seesAllRequests && load.takesOrders && facts.pods.size > 0;
  if (load.open === 0 && mayHold && now >= (before.noHoldUntil ?? -Infinity)) {
    const order = { type: "Holding", podsLeft, ...stamp(before, now) } as const;
    return { scaleIn: { ...before, order }, wait: waitFor(order, now) };
  }
  // A busy App is never without a request. It is better to risk a young one than to cut a long one at the timeout.
  const settlesForYoung = waitedMs >= config.scaleInTimeout / 2 && load.oldestMs < config.longRequest;
  const mayWrite = load.open === 0 ? !mayHold : settlesForYoung;
  return mayWrite ? { scaleIn: unordered, write: write() } : { scaleIn: unordered, wait: waiting };
}

/** Keeps the order in force until the interceptors have seen the pods terminate. Undefined once it can go. */
function awaitTermination(
  { replicas, pods, now }: ScaleInFacts,
  before: ScaleIn,
  order: NonNullable<ScaleIn["order"]>,
  config: ScaleInConfig,
): ScaleInPlan | undefined {
  const { at = now, to = replicas, doneAt = Infinity } = before.lowered ?? {};
  const { victims } = before;
  // A StatefulSet stops its pods one after the other. A ReplicaSet may have removed others than the victims.
  const isDone =
    order.type === "Holding"
      ? pods.size <= order.podsLeft
      : replicas > to || (victims?.needMarks ? pods.size <= to : !order.pods.some((pod) => pods.has(pod)));
  const lowered = { at, to, doneAt: isDone ? Math.min(doneAt, now) : doneAt };
  const longestMs = Math.max(ORDER_LIFETIME_MS[order.type], victims ? config.scaleInTimeout : 0);
  if (now - lowered.doneAt >= WATCH_LAG_MS || now - at >= longestMs) return undefined;
  return {
    scaleIn: { ...before, lowered },
    wait: waitFor(order, now),
    marks: victims?.needMarks ? victims.pods : [],
  };
}

/** Pods that have no address yet are in no EndpointSlice, and go first. A Service may also select another workload's pods. */
function podsLeftAt({ pods, replicas }: ScaleInFacts, target: number): number {
  return pods.size <= replicas ? Math.min(pods.size, target) : pods.size - (replicas - target);
}

/** The time serves as an id, since it differs from that of any other order which an interceptor may still report. */
function stamp({ order }: ScaleIn, now: number): { id: number; at: number } {
  return { id: Math.max(Math.round(now), (order?.id ?? 0) + 1), at: now };
}

function waitFor({ at, ...order }: NonNullable<ScaleIn["order"]>, now: number): ScaleInWait {
  return { ...order, renewal: Math.floor((now - at) / RENEW_MS) };
}
