/** How many replicas an app should have. All times are on one monotonic clock, in milliseconds. */
import type { Scaling } from "../../../shared/api/scaling.ts";
import { REPORT_INTERVAL_MS } from "../../../shared/protocol/load-stream.ts";
import { type Demand, replicasFor } from "../load/demand.ts";

/** Load may pass capacity by 10 %: two replicas with a target of 10 become three above 22, and two again at 20. */
const TOLERANCE = 1.1;
/** Requests are reported in rounds, so a shorter silence proves nothing. */
export const MIN_IDLE_MS = 2.5 * REPORT_INTERVAL_MS;

export interface Policy extends Pick<Scaling, "min" | "max" | "scaledownMs" | "pause"> {
  /** The longest stable window among the targets. */
  readonly windowMs: number;
  /** As a percentage of capacity. */
  readonly panicThreshold: number;
  /** Set if the user's HPA has every count from its minimum up. */
  readonly hpaMin?: number | undefined;
}

export interface Observation {
  readonly now: number;
  readonly replicas: number;
  /** Equal to `now` while a request is open. */
  readonly lastActiveAt: number;
  /** Since when no request can have gone unseen. Infinity while some may. */
  readonly completeSince: number;
  /** Idleness has no effect before this time. */
  readonly keepAwakeUntil: number;
  readonly demands: readonly Demand[];
}

/** What one decision passes to the next. */
export interface Memory {
  readonly panicUntil: number;
  readonly noScaleDownUntil: number;
}

export const NO_MEMORY: Memory = { panicUntil: -Infinity, noScaleDownUntil: -Infinity };

export interface Change {
  readonly replicas: number;
  /** An Event's reason, and the cause in words. */
  readonly reason: "Woken" | "ScaledUp" | "ScaledDown" | "Idle" | "Paused" | "Released";
  readonly cause: string;
}

export interface Decision {
  /** Undefined keeps the present count. */
  readonly change?: Change | undefined;
  readonly memory: Memory;
}

export function decide(policy: Policy, seen: Observation, memory: Memory): Decision {
  const decision = propose(policy, seen, memory);
  return decision.change?.replicas === seen.replicas ? { memory: decision.memory } : decision;
}

/** The count that a sleeping app is woken to. */
export function wakeUp({ min, hpaMin }: Pick<Policy, "min" | "hpaMin">): Change {
  return { replicas: hpaMin ?? Math.max(min, 1), reason: "Woken", cause: "a request arrived" };
}

function propose(policy: Policy, seen: Observation, memory: Memory): Decision {
  const { min, max, pause, hpaMin } = policy;
  const { now, replicas } = seen;
  const keep = { memory };
  const set = (count: number, reason: Change["reason"], cause: string): Decision => ({
    change: { replicas: count, reason, cause },
    memory,
  });

  if (pause) {
    const hpaWouldUndoIt = hpaMin !== undefined && replicas > 0 && pause.replicas !== 0;
    if (pause.replicas === undefined || hpaWouldUndoIt) return keep;
    return set(pause.replicas, "Paused", "scaling is paused at that count");
  }

  const periodMs = Math.max(policy.scaledownMs, MIN_IDLE_MS);
  if (replicas === 0) {
    if (now - seen.lastActiveAt < periodMs) return { change: wakeUp(policy), memory };
    return min > 0 ? set(hpaMin ?? min, "ScaledUp", `the minimum is ${min}`) : keep;
  }

  const idleSince = Math.max(seen.lastActiveAt, seen.completeSince);
  const idle = now - idleSince >= periodMs && now >= seen.keepAwakeUntil;
  const quiet = `no request for ${policy.scaledownMs / 1000} s`;
  if (hpaMin !== undefined) return idle && min === 0 ? set(0, "Idle", quiet) : keep;

  if (replicas < min) return set(min, "ScaledUp", `the minimum is ${min}`);
  if (idle) return { ...set(min, "Idle", quiet), memory: NO_MEMORY };
  if (replicas > max) return set(max, "ScaledDown", `the maximum is ${max}`);
  return followLoad(policy, seen, memory);
}

function followLoad(
  policy: Policy,
  { now, replicas, demands, completeSince }: Observation,
  memory: Memory,
): Decision {
  const stable = largest(demands, "stable");
  const panic = largest(demands, "panic");
  const peak = panic.replicas > stable.replicas ? panic : stable;
  const afterWindow = now + policy.windowMs;

  const bursting = panic.replicas >= (replicas * policy.panicThreshold) / 100;
  const panicUntil = bursting ? afterWindow : memory.panicUntil;
  const panicking = now < panicUntil;
  const fit = (need: Need): number =>
    Math.min(policy.max, Math.max(policy.min, 1, replicasFor(need.replicas)));

  const rising = panicking ? peak : stable;
  if (rising.replicas > replicas * TOLERANCE && fit(rising) > replicas) {
    return {
      change: { replicas: fit(rising), reason: "ScaledUp", cause: rising.cause },
      memory: { panicUntil, noScaleDownUntil: afterWindow },
    };
  }

  const next = { ...memory, panicUntil };
  const mayShrink = !panicking && now >= memory.noScaleDownUntil && now - completeSince >= policy.windowMs;
  if (!mayShrink || fit(peak) >= replicas) return { memory: next };
  return { change: { replicas: fit(peak), reason: "ScaledDown", cause: peak.cause }, memory: next };
}

/** A load in replicas, with fractions. */
interface Need {
  readonly replicas: number;
  readonly cause: string;
}

function largest(demands: readonly Demand[], window: "stable" | "panic"): Need {
  const needs = demands.map(({ target, [window]: load }) => ({
    replicas: load / target.value,
    cause: `${target.metric} is ${load.toFixed(1)} over the ${window} window, with a target of ${target.value} per replica`,
  }));
  return needs.reduce((a, b) => (b.replicas > a.replicas ? b : a));
}
