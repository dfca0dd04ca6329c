/** Decides how many replicas an App should have. All times are milliseconds on one monotonic clock. */
import type { ScalingSettings } from "../../../shared/config/scaling.ts";
import { podReadiness } from "../../../shared/kube/backends.ts";
import { type AppState, appState, type ScaleReason } from "../../../shared/model/app-state.ts";
import { type AppSettings, leastReplicas, wakeReplicasOf } from "../../../shared/model/app.ts";
import { REPORT_INTERVAL_MS } from "../../../shared/protocol/load-stream.ts";
import {
  type AppActivity,
  type Load,
  longestWindow,
  replicasFor,
  type Windows,
} from "../collector/windows.ts";
import type { ObservedApp } from "./observed-app.ts";
import { addReset, isContested, NO_RESETS, type Resets } from "./resets.ts";
import type { ExternalChange } from "./scale-cache.ts";

/** Load may pass capacity by 10 %: two replicas with a target of 10 become three above 22, and two again at 20. */
const TOLERANCE = 1.1;
/** Interceptors report once an interval, so a shorter silence does not prove that an App is idle. */
export const MIN_IDLE_MS = 2.5 * REPORT_INTERVAL_MS;

/** A request that ended longer ago than this has not just arrived. It is shorter than the least idle period. */
export const RECENT_MS = 2 * REPORT_INTERVAL_MS;

export type PolicyConfig = Windows &
  Pick<ScalingSettings, "panicThreshold" | "contestBackoff" | "startTimeout">;

export interface Observation {
  readonly app: ObservedApp;
  readonly activity: AppActivity;
  /** The workload's count. Undefined if it has not been read, or cannot be. */
  readonly replicas: number | undefined;
  /** Set if someone else has changed the count since the last decision. */
  readonly externalChange?: ExternalChange | undefined;
  readonly now: number;
}

/** What one decision passes to the next. */
export interface Memory {
  /** Whether it was this shard's role to set the count. */
  readonly wasScaling: boolean;
  readonly panicUntil: number;
  readonly noScaleDownUntil: number;
  readonly keepAwakeUntil: number;
  /** The latest time at which the App may have been started. */
  readonly startedAt: number;
  /** When it was first seen with replicas since it was at zero. Infinity until then. */
  readonly wokenAt: number;
  readonly resets: Resets;
}

export const NO_MEMORY: Memory = {
  wasScaling: false,
  panicUntil: -Infinity,
  noScaleDownUntil: -Infinity,
  keepAwakeUntil: -Infinity,
  startedAt: -Infinity,
  wokenAt: Infinity,
  resets: NO_RESETS,
};

export interface Write {
  readonly replicas: number;
  readonly reason: ScaleReason;
  /** Set if a lower count has waited for requests. `atRisk` counts those that it may cut, because the wait timed out. */
  readonly scaleIn?: {
    readonly waitedMs: number;
    readonly victims: readonly string[];
    readonly atRisk: number;
  };
}

export interface Decision {
  /** Undefined while the count is unknown. */
  readonly state?: AppState | undefined;
  /** The count that the App should have. Undefined while this shard does not set it. */
  readonly desired?: number;
  /** Undefined keeps the present count. */
  readonly write?: Write | undefined;
  readonly memory: Memory;
}

/** An observation of an App whose count this shard sets. */
interface Scalable extends Observation {
  readonly replicas: number;
  readonly settings: AppSettings;
  readonly config: PolicyConfig;
}

/** Goes from an App, its activity, its workload's count and the time to the next write and the reason for it. */
export function decide(seen: Observation, before: Memory, config: PolicyConfig): Decision {
  const { app, replicas, now } = seen;
  const { settings, role } = app;
  const memory = rememberOtherWriters(seen, before, config);
  if (replicas === undefined) return { memory };
  const state = appState(app, replicas, app.pods);
  if (!settings || role !== "scale" || isContested(memory.resets, now, config.contestBackoff)) {
    return { state, memory };
  }

  const scalable = { ...seen, replicas, settings, config };
  const next = propose(state, scalable, rememberWakeUp(scalable, memory));
  const wanted = next.write?.replicas ?? replicas;
  const isBarred =
    state !== "Paused" && (wanted > replicas ? settings.pausedScaleOut : settings.pausedScaleIn);
  const desired = isBarred ? replicas : wanted;
  return { state, desired, write: desired === replicas ? undefined : next.write, memory: next.memory };
}

/** The write that wakes a sleeping App. One that is being released gets no extra replicas, since nobody would remove them. */
export function wakeWrite(settings: AppSettings, reason: ScaleReason = { type: "Request" }): Write {
  return { replicas: reason.type === "Release" ? leastReplicas(settings) : wakeReplicasOf(settings), reason };
}

/** A request from before the end of a commanded sleep does not count, or the App would wake again at once. */
export function msSinceRequest(
  { lastCommandedAt }: ObservedApp,
  { lastActiveAt }: Pick<AppActivity, "lastActiveAt">,
  now: number,
): number {
  return lastActiveAt < lastCommandedAt ? Infinity : now - lastActiveAt;
}

/** The longest that the scaler waits after the last request, or after someone else's change, before it sets the count. */
export function settleTimeMs(settings: AppSettings, windows: Windows): number {
  return Math.max(idlePeriodMs(settings), longestWindow(settings.targets, windows));
}

export function idlePeriodMs({ scaledownMs }: Pick<AppSettings, "scaledownMs">): number {
  return Math.max(scaledownMs, MIN_IDLE_MS);
}

/** Gives a count that someone else has set some time before it is undone, and counts how often they undo ours. */
function rememberOtherWriters(seen: Observation, before: Memory, config: PolicyConfig): Memory {
  const { app, activity, externalChange: change, now } = seen;
  const { settings, role } = app;
  if (!settings || role !== "scale") {
    return { ...before, wasScaling: false, resets: role ? before.resets : NO_RESETS };
  }

  // Whoever set the present count may have had reasons that only a full window will show.
  const afterWindow = now + longestWindow(settings.targets, config);
  if (!before.wasScaling)
    return { ...before, wasScaling: true, noScaleDownUntil: afterWindow, startedAt: now };
  if (!change) return before;
  const raised = change.to > change.from;
  const startedAt = change.from === 0 ? now : before.startedAt;
  const memory = raised ? { ...before, noScaleDownUntil: afterWindow, startedAt } : before;

  const mayHaveTraffic =
    now - activity.lastActiveAt < idlePeriodMs(settings) || app.handingOver || app.mayBeBypassed;
  const byOtherScaler =
    change.from === 0 &&
    [wakeReplicasOf(settings), leastReplicas(settings)].includes(change.to) &&
    (mayHaveTraffic || app.stayAwake !== undefined);
  const byHpa = settings.hpaMin !== undefined && change.from > 0 && change.to > 0;
  if (byOtherScaler || byHpa) return memory;
  return {
    ...memory,
    keepAwakeUntil: raised ? now + idlePeriodMs(settings) : memory.keepAwakeUntil,
    resets: change.undoesOurs
      ? addReset(memory.resets, now, settleTimeMs(settings, config), config.contestBackoff)
      : memory.resets,
  };
}

/** Notes when a wake-up began. Its extra replicas stay until all are ready or the start has timed out, and then for a stable window. */
function rememberWakeUp(
  { app, settings, replicas, externalChange, config, now }: Scalable,
  before: Memory,
): Memory {
  const wanted = wakeReplicasOf(settings);
  if (replicas === 0) return { ...before, wokenAt: Infinity };
  const wokenAt = externalChange?.from === 0 ? now : Math.min(before.wokenAt, now);
  // The waker writes between two decisions, and the request that it woke the App for may leave with its route object.
  const memory = { ...before, wokenAt, startedAt: Math.max(before.startedAt, wokenAt) };
  if (wanted === leastReplicas(settings) || now - wokenAt >= config.startTimeout) return memory;
  const ready = [...podReadiness(app.slices).values()].filter(Boolean).length;
  const isStarting = now === wokenAt || (app.pods !== undefined && ready < Math.min(replicas, wanted));
  const afterWindow = now + longestWindow(settings.targets, config);
  return isStarting ? { ...memory, noScaleDownUntil: afterWindow } : memory;
}

function propose(state: AppState, seen: Scalable, memory: Memory): Decision {
  const { mustSleep } = seen.app;
  if (mustSleep) {
    const write = { replicas: 0, reason: { type: mustSleep, goal: "asleep" } } as const;
    return { write, memory: { ...memory, startedAt: seen.now, panicUntil: -Infinity } };
  }
  switch (state) {
    case "Paused":
      return {
        write: whilePaused(seen),
        memory: seen.replicas === 0 ? { ...memory, startedAt: seen.now } : memory,
      };
    case "Asleep":
    case "Sleeping":
      return { write: whileAtZero(seen), memory: { ...memory, startedAt: seen.now } };
    case "Waking":
    case "Awake":
      return whileRunning(seen, memory);
  }
}

function whilePaused({ settings: { pause, hpaMin }, replicas }: Scalable): Write | undefined {
  const hpaWouldUndoIt = hpaMin !== undefined && replicas > 0 && pause?.replicas !== 0;
  if (pause?.replicas === undefined || hpaWouldUndoIt) return undefined;
  return { replicas: pause.replicas, reason: { type: "Pause" } };
}

function whileAtZero({ app, settings, activity, now }: Scalable): Write | undefined {
  if (!app.mayWake) return undefined;
  const agoMs = msSinceRequest(app, activity, now);
  if (agoMs < RECENT_MS) return wakeWrite(settings, { type: "Request", client: activity.firstClient });
  if (app.stayAwake) return wakeWrite(settings, { type: app.stayAwake });
  if (agoMs < idlePeriodMs(settings)) return wakeWrite(settings, { type: "RecentRequest", agoMs });
  const { min, hpaMin } = settings;
  return min > 0 ? { replicas: hpaMin ?? min, reason: { type: "Minimum", bound: min } } : undefined;
}

function whileRunning(seen: Scalable, memory: Memory): Decision {
  const { app, settings, replicas } = seen;
  const { min, max, hpaMin, scaledownMs } = settings;
  const idle = !app.stayAwake && seen.now >= idleAt(seen, memory);
  const neverStarted = min === 0 && app.lastReadyAt < memory.startedAt && app.readySince === Infinity;
  const toMinimum: Write = {
    replicas: min,
    reason: neverStarted ? { type: "StartTimeout" } : { type: "Idle", periodMs: scaledownMs },
  };
  if (hpaMin !== undefined) return { write: idle && min === 0 ? toMinimum : undefined, memory };

  if (replicas < min) return { write: { replicas: min, reason: { type: "Minimum", bound: min } }, memory };
  if (idle)
    return { write: toMinimum, memory: { ...memory, panicUntil: -Infinity, noScaleDownUntil: -Infinity } };
  if (replicas > max) return { write: { replicas: max, reason: { type: "Maximum", bound: max } }, memory };
  return followLoad(seen, memory);
}

/**
 * When an App becomes idle if no request comes. It is idle only if all of its traffic was seen for a whole period, and there
 * was none. If idleness would put it to sleep, the period begins only once a pod is ready or the start has timed out. A slow
 * app could otherwise never start.
 */
export function idleAt(
  { app, activity, settings, config }: Pick<Scalable, "app" | "activity" | "settings" | "config">,
  memory: Memory,
): number {
  const startTimesOutAt = Math.max(activity.lastActiveAt, memory.startedAt) + config.startTimeout;
  const servingSince = settings.min === 0 ? Math.min(app.readySince, startTimesOutAt) : -Infinity;
  const idleSince = Math.max(activity.lastActiveAt, activity.completeSince, servingSince);
  const afterHandover = app.handoverBeganAt + config.stableWindow;
  const keepAwakeUntil = Math.max(memory.keepAwakeUntil, app.initialCooldownEndsAt, afterHandover);
  return Math.max(idleSince + idlePeriodMs(settings), keepAwakeUntil);
}

/** Follows the stable window. After a burst it follows the panic window and only scales up, as Knative's autoscaler does. */
function followLoad({ activity, replicas, settings, config, now }: Scalable, before: Memory): Decision {
  const windowMs = longestWindow(settings.targets, config);
  const stable = largestNeed(activity.loads, "stable");
  const panic = largestNeed(activity.loads, "panic");
  const peak = panic.replicas > stable.replicas ? panic : stable;
  const writeFor = (type: "HighLoad" | "LowLoad", { replicas: needed, ...load }: Need): Write => ({
    replicas: Math.min(settings.max, Math.max(settings.min, 1, replicasFor(needed))),
    reason: { type, ...load },
  });

  const bursting = panic.replicas >= (replicas * config.panicThreshold) / 100;
  const memory = bursting ? { ...before, panicUntil: now + windowMs } : before;
  const panicking = now < memory.panicUntil;

  const need = panicking ? peak : stable;
  const up = writeFor("HighLoad", need);
  if (need.replicas > replicas * TOLERANCE && up.replicas > replicas) {
    return { write: up, memory: { ...memory, noScaleDownUntil: now + windowMs } };
  }

  const down = writeFor("LowLoad", peak);
  const mayShrink = !panicking && now >= memory.noScaleDownUntil && now - activity.completeSince >= windowMs;
  return { write: mayShrink && down.replicas < replicas ? down : undefined, memory };
}

/** A load, and the replicas that it needs, with fractions. */
type Need = Omit<Extract<ScaleReason, { load: number }>, "type"> & { readonly replicas: number };

function largestNeed(loads: readonly Load[], window: "stable" | "panic"): Need {
  return loads
    .map(({ target, [window]: load }) => ({ target, window, load, replicas: load / target.value }))
    .reduce((a, b) => (b.replicas > a.replicas ? b : a));
}
