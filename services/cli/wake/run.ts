import { keyOf } from "../../../shared/api/meta.ts";
import type { Goal } from "../../../shared/api/schedule.ts";
import { overrideAt, overrideEnd } from "../../../shared/model/override.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { type ObjectRef, refOf } from "../cluster/objects.ts";
import { type CommandContext, type CommonOptions, EXIT_OK } from "../context.ts";
import { describeTime, formatTime } from "../terminal/time.ts";
import { untilOf, withdrawCommand, writeCommand } from "./annotate.ts";
import { findApp, type FoundApp } from "./find.ts";
import type { StepProgress } from "./progress.ts";
import { findRewake } from "./refusal.ts";
import type { CommandedApp } from "./resolve.ts";
import { waitForGoal } from "./wait.ts";

interface CommandOptions extends CommonOptions {
  readonly for?: number;
  readonly wait?: boolean;
  readonly timeout: number;
}

interface CommandReport extends ObjectRef {
  readonly result: "keptAwake" | "serving" | "keptAsleep" | "asleep" | "cancelled";
  /** When the command ends. Null if none is left in force. */
  readonly until: string | null;
  /** The keys of the objects that carry the command. */
  readonly objects: readonly string[];
  /** Set after a wait. */
  readonly steps?: readonly StepProgress[] | undefined;
}

interface Outcome extends Pick<CommandReport, "result" | "steps"> {
  /** When the command was given, and when it ends. */
  readonly from?: number;
  readonly until?: number;
}

const MIN_WAKE_MS = 60_000;
/** If a `sleep` without a duration is killed before it can remove its annotation, requests get 503 for at most this long. */
const BRIEF_SLEEP_MS = 120_000;

export async function wake(
  context: CommandContext,
  options: CommandOptions,
  spelled: string,
): Promise<number> {
  const { cluster, terminal } = context;
  if (options.for === 0 && options.wait) throw new Error("--for 0 wakes nothing; leave out --wait");
  if (options.for === 0) return cancel(context, options, spelled);
  const found = await findApp(context, options, spelled, "awake");
  const { app } = found;

  const lengthMs = options.for ?? Math.max(app.idleMs, MIN_WAKE_MS);
  // A job's plain `wake` must not cut short someone's `wake --for 8h`.
  const earlier = [...app.carriers, ...app.routes].map((object) => untilOf(object, "awake"));
  const from = endAfter(cluster, 0);
  let until = Math.max(from + wholeSeconds(lengthMs), ...(options.for === undefined ? earlier : []));
  await writeCommand(cluster.kube, app, { goal: "awake", until });
  if (!options.wait || terminal.forPeople) print(context, app, { result: "keptAwake", from, until });
  if (!options.wait) return EXIT_OK;

  const renew = options.for === undefined ? () => (until = endAfter(cluster, lengthMs)) : undefined;
  const steps = await waitForGoal(
    context,
    found,
    { goal: "awake", until },
    { timeoutMs: options.timeout, renew },
  );
  print(context, app, { result: "serving", until, steps });
  return EXIT_OK;
}

export async function sleep(
  context: CommandContext,
  options: CommandOptions,
  spelled: string,
): Promise<number> {
  const { cluster } = context;
  if (options.for === 0) return cancel(context, options, spelled);
  const found = await findApp(context, options, spelled, "asleep");
  if (options.for === undefined) return sleepUntilRequest(context, found, options.timeout);

  const from = endAfter(cluster, 0);
  const until = from + wholeSeconds(options.for);
  await writeCommand(cluster.kube, found.app, { goal: "asleep", until });
  print(context, found.app, { result: "keptAsleep", from, until });
  return EXIT_OK;
}

async function sleepUntilRequest(
  context: CommandContext,
  found: FoundApp,
  timeoutMs: number,
): Promise<number> {
  const { cluster, terminal } = context;
  const { app } = found;
  const rewake = findRewake(app, cluster.now());
  if (rewake) terminal.warn(`${rewake}, so it will wake again at once; pass --for to keep it asleep`);

  const goal: Goal = "asleep";
  const written: number[] = [];
  const renew = (): number => {
    written.push(endAfter(cluster, BRIEF_SLEEP_MS));
    return written.at(-1)!;
  };
  const steps = await untilInterrupted(async (signal) => {
    try {
      const command = { goal, until: renew() };
      await writeCommand(cluster.kube, app, command);
      return await waitForGoal(context, found, command, { timeoutMs, renew, signal });
    } finally {
      await withdrawCommand(cluster.kube, app, goal, written);
    }
  });

  const timetable = { commands: [], schedule: app.environment?.schedule };
  if (overrideAt(timetable, cluster.now())?.goal === "asleep") {
    const end = overrideEnd(timetable, cluster.now());
    const until = Number.isFinite(end) ? ` until ${describeTime(end, cluster.now())}` : "";
    terminal.warn(`it is in an asleep window of its schedule, so no request wakes it${until}`);
  }
  print(context, app, { result: "asleep", steps });
  return EXIT_OK;
}

async function cancel(context: CommandContext, options: CommonOptions, spelled: string): Promise<number> {
  const { app } = await findApp(context, options, spelled, undefined);
  await writeCommand(context.cluster.kube, app, undefined);
  print(context, app, { result: "cancelled" });
  return EXIT_OK;
}

/** Turns the first Ctrl-C into an abort, so that the work can clean up. A second one ends the process. */
async function untilInterrupted<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const interrupted = new AbortController();
  const abort = (): void => interrupted.abort();
  const signals = ["SIGINT", "SIGTERM", "SIGHUP"];
  for (const name of signals) process.once(name, abort);
  try {
    return await work(interrupted.signal);
  } finally {
    for (const name of signals) process.off(name, abort);
  }
}

function endAfter(cluster: Cluster, lengthMs: number): number {
  return wholeSeconds(cluster.now() + lengthMs);
}

/** Rounds milliseconds up, since the annotations have no fractions. */
function wholeSeconds(ms: number): number {
  return Math.ceil(ms / 1000) * 1000;
}

function print(
  { terminal }: CommandContext,
  app: CommandedApp,
  { result, from = 0, until, steps }: Outcome,
): void {
  const report: CommandReport = {
    ...refOf(app.object),
    result,
    until: until === undefined ? null : formatTime(until),
    objects: app.carriers.map(keyOf),
    steps,
  };
  const end = describeTime(until ?? 0, from);
  const words: Record<CommandReport["result"], string> = {
    keptAwake: `is kept awake until ${end}`,
    serving: "is awake, and serves requests",
    keptAsleep: `is kept asleep until ${end}, and requests get 503`,
    asleep: "is asleep",
    cancelled: "has no wake or sleep command",
  };
  terminal.print(report, ({ kind, namespace, name }) => [`${kind} ${namespace}/${name} ${words[result]}`]);
}
