/** The two writes that any scaler replica may make, leader or not. Both only ever raise a count from zero. */
import { hasPods } from "../../../shared/model/app-state.ts";
import { wakesOnRelease } from "../../../shared/model/app.ts";
import type { Activity } from "../collector/metric-collector.ts";
import { msSinceRequest, RECENT_MS, wakeWrite, type Write } from "./decide.ts";
import type { ObservedApp } from "./observed-app.ts";
import type { TrackedApp } from "./scale-cache.ts";

/** How often the count of an App that has requests but no ready pod is read again. */
const RECHECK_MS = 1500;

/**
 * The write that is called for, should the App be at zero. Only a recent request counts, so that an App is not woken for one
 * after which the leader has put it to sleep.
 */
export function wakeAtZero(
  app: ObservedApp,
  activity: Pick<Activity, "lastActiveAt" | "firstClient">,
  now: number,
): Write | undefined {
  const { role, settings, stayAwake } = app;
  if (!settings || !app.mayWake || settings.pause || settings.pausedScaleOut) return undefined;
  if (role && msSinceRequest(app, activity, now) < RECENT_MS)
    return wakeWrite(settings, { type: "Request", client: activity.firstClient });
  // A release waits for this write, so it is made even where KEDA or nobody would set the count.
  return stayAwake && (role === "wake" || stayAwake === "Release")
    ? wakeWrite(settings, { type: stayAwake })
    : undefined;
}

/** Chooses how to wake an App that has requests: write at once, read its count first, or not at all. */
export function firstWakeCall({ app, cache }: TrackedApp, now: number): "write" | "read" | undefined {
  const seemsAsleep = cache.stale ? !hasPods(app.pods) : cache.scale?.replicas === 0;
  if (seemsAsleep && !cache.readProblem && !cache.writeProblem) return "write";
  return app.pods !== "ready" && now - cache.lastCallAt >= RECHECK_MS ? "read" : undefined;
}

/** The write for an App that has lost its last route object, should it be at zero, since no request could wake it again. */
export function wakeOnRelease(app: ObservedApp): Write | undefined {
  return app.lastOwnedHere && wakesOnRelease(app) ? { replicas: 1, reason: { type: "Release" } } : undefined;
}
