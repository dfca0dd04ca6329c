/** The `Awake` condition. Its reason is the App's state, and its message says why it last woke or went to sleep. */
import type { Condition } from "../../../shared/api/meta.ts";
import type { DesiredCondition } from "../../../shared/kube/conditions.ts";
import { type AppState, describeReason, type ScaleReason } from "../../../shared/model/app-state.ts";
import { describeRequest } from "../../../shared/model/client-request.ts";

const SIDES: Readonly<Record<string, "up" | "down">> = {
  Waking: "up",
  Awake: "up",
  Sleeping: "down",
  Asleep: "down",
};

/** The message is written once for each wake-up and each sleep. It thus outlasts the process that knew the reason. */
export function awakeCondition(
  state: AppState,
  reason: ScaleReason,
  reported: Condition | undefined,
): DesiredCondition {
  const status = state === "Paused" ? "Unknown" : state === "Awake" ? "True" : "False";
  const isSameSide = reported && SIDES[state] === SIDES[reported.reason];
  return { status, reason: state, message: isSameSide ? reported.message : describeCause(state, reason) };
}

function describeCause(state: AppState, reason: ScaleReason): string {
  if (reason.type === "Request" && reason.client) return `woken by ${describeRequest(reason.client)}`;
  const { message } = describeReason(reason);
  if (reason.type === "Found" || state === "Paused") return message;
  return `${SIDES[state] === "up" ? "woken" : "put to sleep"}: ${message}`;
}
