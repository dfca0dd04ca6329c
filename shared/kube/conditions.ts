import type { Condition, Problem } from "../api/meta.ts";

/** What a condition should say. The transition time is worked out from what it said before. */
export interface DesiredCondition extends Problem {
  readonly status: Condition["status"];
  /** Set if programs read the message, so that it must not be shortened. */
  readonly isVerbatim?: boolean;
}

const MAX_MESSAGE = 1024;

export function findCondition(
  conditions: readonly Condition[] | undefined,
  type: string,
): Condition | undefined {
  return conditions?.find((condition) => condition.type === type);
}

/**
 * Sets the named conditions, removes those named with undefined, and keeps all others as they are.
 * Gives undefined if nothing would change, so that callers write only differences.
 */
export function updateConditions(
  current: readonly Condition[] | undefined,
  desired: Readonly<Record<string, DesiredCondition | undefined>>,
  observedGeneration: number | undefined,
  now: Date,
): Condition[] | undefined {
  const conditions = new Map(current?.map((condition) => [condition.type, condition]));
  let changed = false;
  for (const [type, wanted] of Object.entries(desired)) {
    if (!wanted) {
      changed = conditions.delete(type) || changed;
      continue;
    }
    const before = conditions.get(type);
    const { status, reason } = wanted;
    const message = wanted.isVerbatim ? wanted.message : shorten(wanted.message);
    const sameText = before?.reason === reason && before.message === message;
    if (sameText && before.status === status && before.observedGeneration === observedGeneration) continue;

    const lastTransitionTime = before?.status === status ? before.lastTransitionTime : timestamp(now);
    conditions.set(type, { type, status, reason, message, lastTransitionTime, observedGeneration });
    changed = true;
  }
  return changed ? [...conditions.values()] : undefined;
}

/** Cuts a message to what conditions and Events can hold. */
export function shorten(message: string): string {
  return (message.length > MAX_MESSAGE ? `${message.slice(0, MAX_MESSAGE - 1)}…` : message).toWellFormed();
}

export function timestamp(now: Date): string {
  return now.toISOString().replace(/\.\d+Z$/, "Z");
}
