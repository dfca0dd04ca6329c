import type { Scaling } from "../../../shared/api/scaling.ts";

/** How long pods are expected that the load calls for, but that no EndpointSlice lists yet. */
const SCALE_UP_MS = 5000;
/** The load that a pod is taken to manage, if its app is scaled by request rate alone. */
const DEFAULT_CONCURRENCY = 10;

export interface BurstFacts {
  readonly scaling: Scaling;
  /** The most requests that this interceptor has had open since the app woke. */
  readonly peak: number;
  readonly ready: number;
  readonly starting: number;
  readonly interceptors: number;
  /** The time since the first pod got ready, and the time after which nothing is kept back. */
  readonly elapsedMs: number;
  readonly periodMs: number;
}

/**
 * How many requests this interceptor may have open in one pod of an app that has just woken. Each pod gets its share of the
 * burst, or its concurrency target if that is more, and a further request for each that it answers. The share grows to the
 * whole burst over the period, in case the other pods never come: with 900 requests and 5 pods, from 180 to 403 halfway.
 */
export function windowOf(facts: BurstFacts): number {
  const { scaling, peak, ready, starting, interceptors, elapsedMs, periodMs } = facts;
  const target = scaling.targets.find(({ metric }) => metric === "concurrency")?.value;
  const demand = target === undefined ? 1 : Math.ceil(peak / target);
  const scalesUp = scaling.workload && !scaling.pause && !scaling.pausedScaleOut && !scaling.optOut;
  const wanted = scalesUp
    ? Math.min(scaling.max, Math.max(demand, scaling.min, scaling.wakeReplicas ?? 1))
    : 0;
  const expected = Math.max(ready + starting, elapsedMs < SCALE_UP_MS ? wanted : 0);
  if (expected <= ready || elapsedMs >= periodMs) return Infinity;
  const share = peak / expected ** (1 - elapsedMs / periodMs);
  return Math.ceil(Math.max(share, (target ?? DEFAULT_CONCURRENCY) / interceptors));
}
