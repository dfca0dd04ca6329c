/** Computes what KEDA is told about an App. KEDA applies its own cooldown, and its HPA its own windows. */
import type { RouteObject } from "../../../shared/api/route-object.ts";
import type { Target } from "../../../shared/api/scaling.ts";
import { type ScaledObject, TRIGGER_KEYS } from "../../../shared/kube/autoscalers.ts";
import { hasPods } from "../../../shared/model/app-state.ts";
import { type Load, replicasFor } from "../collector/windows.ts";
import type { Activity } from "../collector/metric-collector.ts";
import { MIN_IDLE_MS } from "../policy/decide.ts";
import type { ObservedApp } from "../policy/observed-app.ts";

const KEDA_DEFAULT_POLLING_SECONDS = 30;
const KEDA_DEFAULT_COOLDOWN_SECONDS = 300;
/** How late a poll may come without a request going unnoticed. */
const POLL_SLACK_MS = 5000;

/** What the scaler knows at one moment about the App behind one of KEDA's triggers. */
export interface TriggerSnapshot
  extends Activity, Pick<ObservedApp, "pods" | "stayAwake" | "readySince" | "lastReadyAt" | "watchedSince"> {
  readonly now: number;
  readonly route: RouteObject;
  /** Undefined if the asking ScaledObject is not in the cache yet. */
  readonly scaledObject: ScaledObject | undefined;
  /** Since when no request can have gone unseen. Infinity while some may. */
  readonly completeSince: number;
  readonly startTimeoutMs: number;
  /** Whether the App's own front Service would lead nowhere if it lost its pods now. */
  readonly awaitsInterceptors?: boolean;
  /** The count as KEDA's HPA last saw it. */
  readonly replicas: number;
  /** The count that a wake-up asks for, if the ScaledObject is a generated one. */
  readonly wakeReplicas?: number | undefined;
}

/** Uses the KEDA HTTP add-on's metric names, because HPAs from before a migration refer to them. */
export function metricName({ kind, namespace, name }: RouteObject, { metric }: Target): string {
  return kind === "InterceptorRoute" ? `http_${name}_${metric}` : qualifiedMetricName(namespace, name);
}

export function qualifiedMetricName(namespace: string, name: string): string {
  return `http-${namespace}_002F${name}`;
}

/**
 * How long a request keeps the answer at "active": until KEDA's next poll has surely seen it. KEDA starts its
 * cooldown after the last such answer, so staying active for the whole period would double it.
 */
export function activeForMs(snapshot: Pick<TriggerSnapshot, "route" | "scaledObject">): number {
  const { scaledObject } = snapshot;
  if (!scaledObject) return cooldownMs(snapshot);
  const pollingMs = (scaledObject.spec?.pollingInterval ?? KEDA_DEFAULT_POLLING_SECONDS) * 1000;
  return Math.min(cooldownMs(snapshot), pollingMs + POLL_SLACK_MS);
}

export function isActive(snapshot: TriggerSnapshot): boolean {
  const { now, lastActiveAt, completeSince, scaledObject } = snapshot;
  if (snapshot.stayAwake || now - lastActiveAt < activeForMs(snapshot) || isStarting(snapshot)) return true;
  if (snapshot.awaitsInterceptors && snapshot.pods === "ready") return true;
  // While requests may have gone unseen, a running App stays active. A ScaledObject that has never been active has no
  // cooldown to wait for, so the scaler waits in its place. KEDA would otherwise put a new App to sleep at once.
  const neededMs = scaledObject?.status?.lastActiveTime ? activeForMs(snapshot) : cooldownMs(snapshot);
  return hasPods(snapshot.pods) && now - Math.max(lastActiveAt, completeSince) < neededMs;
}

/** Keeps KEDA's cooldown from beginning before the App can serve, for up to the start timeout. */
function isStarting(snapshot: TriggerSnapshot): boolean {
  const { now, pods, lastActiveAt, lastReadyAt, readySince, watchedSince, startTimeoutMs } = snapshot;
  if (now - Math.max(lastActiveAt, watchedSince) >= startTimeoutMs) return false;
  // A pod without an address is in no EndpointSlice, so only a request that no pod has followed tells of it.
  if (pods === "none") return lastActiveAt > lastReadyAt;
  return pods === "unready" || now - readySince < activeForMs(snapshot);
}

/** While the window has gaps, the value is at least what keeps the HPA at its present count. */
export function metricValue(
  snapshot: TriggerSnapshot,
  { target, stable, panic }: Load,
  windowMs: number,
): number {
  // A load just above a multiple of the target is cut to it. The HPA would round it up and keep that pod for five minutes.
  const trimmed = (load: number): number =>
    Math.min(load, Math.max(1, replicasFor(load / target.value)) * target.value);
  const measured = target.metric === "rate" ? trimmed(stable) : Math.max(trimmed(panic), snapshot.open);
  const complete = snapshot.now - snapshot.completeSince >= windowMs;
  return Math.max(measured, complete ? 0 : holdingValue(snapshot, target), wakingValue(snapshot, target));
}

/** KEDA itself wakes an App only to its minimum. This value makes the HPA add the rest at its next sync. */
function wakingValue(snapshot: TriggerSnapshot, target: Target): number {
  const { wakeReplicas = 1, readySince, watchedSince } = snapshot;
  // To a scaler that has just started, every running App looks as if it had just become ready.
  return wakeReplicas > 1 && readySince > watchedSince && isStarting(snapshot)
    ? wakeReplicas * target.value
    : 0;
}

/** The value at which the HPA neither adds nor removes a replica. A larger one would multiply the count at every sync. */
function holdingValue({ route, scaledObject, replicas }: TriggerSnapshot, target: Target): number {
  const { advanced, triggers } = scaledObject?.spec ?? {};
  // No value is neutral in a user's formula. One request keeps the App active, and the HPA's own window delays the rest.
  if (advanced?.scalingModifiers?.formula) return Math.min(replicas, 1);
  const trigger = triggers?.find(
    ({ metadata }) => metadata?.[TRIGGER_KEYS[route.kind]]?.trim() === route.name,
  );
  // The HPA divides an AverageValue by the count before it compares it with the target, and a Value not.
  return (trigger?.metricType === "Value" ? Math.min(replicas, 1) : replicas) * target.value;
}

function cooldownMs({ route, scaledObject }: Pick<TriggerSnapshot, "route" | "scaledObject">): number {
  const seconds = scaledObject && (scaledObject.spec?.cooldownPeriod ?? KEDA_DEFAULT_COOLDOWN_SECONDS);
  return Math.max(MIN_IDLE_MS, seconds === undefined ? route.scaling.scaledownMs : seconds * 1000);
}
