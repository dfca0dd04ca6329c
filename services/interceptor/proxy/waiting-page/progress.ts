/** What the waiting page says about an app. None of it comes from the request. */
import type { WeeklySchedule } from "../../../../shared/api/schedule.ts";
import type { BackendReason } from "../../../../shared/model/backend-ready.ts";
import { stepState, type StepState } from "../../../../shared/model/environment.ts";
import type { Route } from "../../control/route.ts";

export interface Progress {
  /** The name of the Environment, or else of the route object. */
  readonly name: string;
  readonly state: "waking" | "failing" | "asleep";
  /** One or two sentences on how far the wake-up is, or on when the sleep ends. */
  readonly status: string;
  /** A sentence. Empty if no wake-up has been measured, or if this one is not like the usual. */
  readonly usualWait: string;
  readonly steps: readonly ShownStep[];
}

export interface ShownStep {
  readonly name: string;
  readonly state: StepState | "Failing";
}

const FAILING_REASONS: readonly (BackendReason | undefined)[] = ["CannotWake", "StartFailed", "NeverReady"];
/** A workload's name can have 253 characters. */
const MAX_NAME_LENGTH = 63;

export function wakingProgress(route: Route): Progress {
  const steps = stepsOf(route).map((step) => ({ ...step, name: shorten(step.name) }));
  const namesOf = (wanted: ShownStep["state"]): string[] =>
    steps.filter(({ state }) => state === wanted).map(({ name }) => name);
  const name = nameOf(route);
  const failing = namesOf("Failing");
  if (failing.length > 0) {
    const status = `This is taking too long: ${failing.join(", ")} ${failing.length > 1 ? "have" : "has"} not become ready.`;
    return { name, state: "failing", status, usualWait: "", steps };
  }
  const done = namesOf("Ready").length + namesOf("Unwatched").length;
  const count = steps.length > 1 ? ` ${done} of ${steps.length} steps done.` : "";
  const status = `Starting ${namesOf("Starting").join(", ") || name}.${count}`;
  return { name, state: "waking", status, usualWait: usualWaitOf(route), steps };
}

/** `until` is a Unix time in milliseconds, or Infinity. */
export function asleepProgress(route: Route, until: number): Progress {
  const status =
    until === Infinity
      ? "It is kept asleep, and no waking time is set."
      : `It is kept asleep until ${formatTime(until, route.environment?.schedule)}.`;
  return { name: nameOf(route), state: "asleep", status, usualWait: "", steps: [] };
}

function nameOf({ environment, object }: Route): string {
  return shorten((environment ?? object).name);
}

function shorten(name: string): string {
  return name.length > MAX_NAME_LENGTH ? `${name.slice(0, MAX_NAME_LENGTH - 1)}…` : name;
}

function stepsOf(route: Route): ShownStep[] {
  const { environment, environmentStatus, object, backendReason } = route;
  if (environment === undefined)
    return [{ name: object.name, state: FAILING_REASONS.includes(backendReason) ? "Failing" : "Starting" }];
  return environment.steps.map((step) => {
    const { name } = step.workload;
    const state = stepState(environment, step, (service) => route.isServiceReady(service));
    const isFailing = state !== "Ready" && environmentStatus?.neverReady?.includes(name);
    return { name, state: isFailing ? "Failing" : state };
  });
}

function usualWaitOf({ environment, environmentStatus, wakeTimer }: Route): string {
  const lastMs = wakeTimer?.lastMs;
  const measured = environment ? environmentStatus?.usualWakeSeconds : lastMs && Math.round(lastMs / 1000);
  if (measured === undefined) return "";
  const seconds = Math.max(1, measured);
  const [amount, unit] = seconds < 100 ? [seconds, "second"] : [Math.round(seconds / 60), "minute"];
  return `It usually takes about ${amount} ${unit}${amount === 1 ? "" : "s"}.`;
}

/** A formatter takes far longer to make than to use. */
const formatters = new WeakMap<object, Intl.DateTimeFormat>();
const UTC = { timeZone: "UTC" };

/** Gives the time in the schedule's zone, rounded up to a minute so that the app is never later than it says. */
function formatTime(time: number, zoned: Pick<WeeklySchedule, "timeZone"> = UTC): string {
  const { timeZone } = zoned;
  if (!formatters.has(zoned))
    formatters.set(
      zoned,
      new Intl.DateTimeFormat("en-GB", { dateStyle: "full", timeStyle: "short", timeZone }),
    );
  return `${formatters.get(zoned)!.format(Math.ceil(time / 60_000) * 60_000)} (${timeZone})`;
}
