/** What KEDA is told about an app. KEDA keeps its own cooldown, and its HPA its own windows. */
import type { RouteObject } from "../../../shared/api/route-object.ts";
import type { Target } from "../../../shared/api/scaling.ts";
import type { ScaledObject } from "../../../shared/kube/autoscalers.ts";
import { type Demand, replicasFor } from "../load/demand.ts";
import type { Activity } from "../load/ledger.ts";
import { MIN_IDLE_MS } from "../native/decide.ts";

const KEDA_DEFAULT_POLLING_SECONDS = 30;
const KEDA_DEFAULT_COOLDOWN_SECONDS = 300;
/** How late a poll may come without a request going unnoticed. */
const POLL_SLACK_MS = 5000;

/** The app behind a trigger, at one moment. */
export interface Subject extends Activity {
  readonly now: number;
  readonly route: RouteObject;
  /** Undefined if the asking ScaledObject is not in the cache yet. */
  readonly scaledObject: ScaledObject | undefined;
  /** Since when no request can have gone unseen. Infinity while some may. */
  readonly completeSince: number;
  readonly hasPods: boolean;
  /** As KEDA's HPA last saw them. */
  readonly replicas: number;
}

/** The add-on's names, which existing HPAs hold. */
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
export function activeForMs(subject: Pick<Subject, "route" | "scaledObject">): number {
  const { scaledObject } = subject;
  if (!scaledObject) return cooldownMs(subject);
  const pollingMs = (scaledObject.spec?.pollingInterval ?? KEDA_DEFAULT_POLLING_SECONDS) * 1000;
  return Math.min(cooldownMs(subject), pollingMs + POLL_SLACK_MS);
}

export function isActive(subject: Subject): boolean {
  const { now, lastActiveAt, completeSince, scaledObject } = subject;
  if (now - lastActiveAt < activeForMs(subject)) return true;
  // Missing data keeps a running app running. So does a ScaledObject that has never been active, which
  // has no cooldown to wait for and would put an app that it has just taken over to sleep at once.
  const neededMs = scaledObject?.status?.lastActiveTime ? activeForMs(subject) : cooldownMs(subject);
  return subject.hasPods && now - Math.max(lastActiveAt, completeSince) < neededMs;
}

/** While the window has holes, never less than what keeps the HPA at its present count. */
export function metricValue(subject: Subject, { target, stable, panic }: Demand, windowMs: number): number {
  // The HPA rounds up without slack, and keeps a pod too many for five minutes.
  const trimmed = (load: number): number =>
    Math.min(load, Math.max(1, replicasFor(load / target.value)) * target.value);
  const measured = target.metric === "rate" ? trimmed(stable) : Math.max(trimmed(panic), subject.open);
  const complete = subject.now - subject.completeSince >= windowMs;
  return complete ? measured : Math.max(measured, subject.replicas * target.value);
}

function cooldownMs({ route, scaledObject }: Pick<Subject, "route" | "scaledObject">): number {
  const seconds = scaledObject && (scaledObject.spec?.cooldownPeriod ?? KEDA_DEFAULT_COOLDOWN_SECONDS);
  return Math.max(MIN_IDLE_MS, seconds === undefined ? route.scaling.scaledownMs : seconds * 1000);
}
