/** The two writes that any scaler replica may make, leader or not. Both only ever raise a count from zero. */
import { hasPods } from "../../../shared/model/app-state.ts";
import type { App } from "../../../shared/model/app.ts";
import { REPORT_INTERVAL_MS } from "../../../shared/protocol/load-stream.ts";
import { wakeWrite, type Write } from "./decide.ts";
import type { ObservedApp } from "./observed-app.ts";
import type { TrackedApp } from "./scale-cache.ts";

/** This is shorter than the least idle period, so a request cannot wake an App that the leader has since put to sleep. */
const RECENT_MS = 2 * REPORT_INTERVAL_MS;
/** How often the count of an App that has requests but no ready pod is read again. */
const RECHECK_MS = 1500;

/** The write that a recent request calls for, should the App be at zero. */
export function wakeForRequest(app: ObservedApp, lastActiveAt: number, now: number): Write | undefined {
  const { role, settings } = app;
  return role && settings && !settings.pause && now - lastActiveAt < RECENT_MS
    ? wakeWrite(settings)
    : undefined;
}

/** Chooses how to wake an App that has requests: write at once, read its count first, or not at all. */
export function firstWakeCall({ app, cache }: TrackedApp, now: number): "write" | "read" | undefined {
  const seemsAsleep = cache.stale ? !hasPods(app.pods) : cache.scale?.replicas === 0;
  if (seemsAsleep && !cache.readProblem && !cache.writeProblem) return "write";
  return app.pods !== "ready" && now - cache.lastCallAt >= RECHECK_MS ? "read" : undefined;
}

/** The write for an App that has lost its last route object, should it be at zero, since no request could wake it again. */
export function wakeOnRelease({ workload, owned, settings }: App): Write | undefined {
  return workload && owned && settings && !settings.pause
    ? { replicas: 1, reason: { type: "Release" } }
    : undefined;
}
