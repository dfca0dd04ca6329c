/** Follows an App until it has reached a command's goal. */
import type { Command } from "../../../shared/api/command.ts";
import { namespaceOf } from "../../../shared/api/meta.ts";
import { hasStatus } from "../../../shared/kube/error.ts";
import { ScaleClient } from "../../../shared/kube/scale.ts";
import { monotonic } from "../../../shared/runtime/clock.ts";
import { messageOf } from "../../../shared/runtime/log.ts";
import { pollUntilDone } from "../cluster/poll.ts";
import { APP_RESOURCES } from "../cluster/target.ts";
import { readWorkloads } from "../cluster/workloads.ts";
import type { CommandContext } from "../context.ts";
import { printable } from "../terminal/text.ts";
import { formatDuration } from "../terminal/time.ts";
import { untilOf, writeCommand } from "./annotate.ts";
import { type FoundApp, participle, POLL_INTERVAL_MS, titleOf } from "./find.ts";
import { readObjects } from "./observe.ts";
import { sleepProgress, type StepProgress, wakeProgress } from "./progress.ts";
import { findRefusal } from "./refusal.ts";
import { type CommandedApp, resolveApp } from "./resolve.ts";

/** A command that is renewed never has less than this left. */
const RENEW_BEFORE_MS = 45_000;

export interface WaitOptions {
  /** 0 is no limit. */
  readonly timeoutMs: number;
  /** Gives the new end of a command that is about to lapse. Without it, the command may lapse. */
  readonly renew?: (() => number) | undefined;
  readonly signal?: AbortSignal;
}

/** A fault that more waiting will not mend. */
class Hopeless extends Error {}

/** Shows the steps as they change, and gives them as they are at the end. Throws if the goal is not reached. */
export async function waitForGoal(
  { cluster, terminal }: CommandContext,
  found: FoundApp,
  command: Command,
  { timeoutMs, renew, signal }: WaitOptions,
): Promise<readonly StepProgress[]> {
  const { goal } = command;
  const scales = new ScaleClient(cluster.kube);
  const started = monotonic();
  let shown: readonly StepProgress[] = [];
  let wasReached = false;

  const check = async (): Promise<string | undefined> => {
    const app = await readAgain({ cluster, terminal }, found, command);
    const until = Math.min(...app.carriers.map((object) => untilOf(object, goal)));
    if (renew && until - cluster.now() < RENEW_BEFORE_MS)
      await writeCommand(cluster.kube, app, { goal, until: renew() });

    const workloads = await readWorkloads(cluster, scales, namespaceOf(app.object), app.steps);
    const { steps, outstanding } = (goal === "awake" ? wakeProgress : sleepProgress)(app, workloads);
    const changed = steps.filter(({ state }, i) => state !== shown[i]?.state);
    for (const step of changed) terminal.log(stepLine(step, steps, monotonic() - started));
    shown = steps;

    // The status, the counts and the slices are read at different moments, so one good reading could mix two states.
    const isConfirmed = wasReached;
    wasReached = outstanding === undefined;
    return outstanding ?? (isConfirmed ? undefined : "confirming");
  };
  const checkOrRetry = (): Promise<string | undefined> =>
    check().catch((error: unknown) => {
      if (error instanceof Hopeless || hasStatus(error, 401, 403)) throw error;
      wasReached = false;
      return messageOf(error);
    });

  const outstanding = await pollUntilDone(checkOrRetry, {
    intervalMs: POLL_INTERVAL_MS,
    timeoutMs: timeoutMs || Infinity,
    signal,
    onProgress: (text) => terminal.progress(`waiting: ${text}`),
  });
  if (outstanding === undefined || wasReached) return shown;
  const cause = signal?.aborted ? "interrupted" : `timed out after ${formatDuration(timeoutMs)}`;
  throw new Error(`${cause} before ${titleOf(found.app)} was ${goal}: ${printable(outstanding)}`);
}

async function readAgain(
  { cluster }: CommandContext,
  { app: known, surroundings }: FoundApp,
  { goal }: Command,
): Promise<CommandedApp> {
  const { kind, metadata } = known.object;
  const wanted = { kinds: APP_RESOURCES.filter((resource) => resource.kind === kind), name: metadata.name };
  const app = resolveApp(wanted, await readObjects(cluster, namespaceOf(known.object)), surroundings);
  if (!app) throw new Hopeless(`${titleOf(known)} has been deleted`);
  const refusal = findRefusal(app, goal, surroundings.shards);
  if (refusal && !refusal.mayPass)
    throw new Hopeless(`${titleOf(app)} can no longer be ${participle(goal)}: ${printable(refusal.message)}`);
  // A second `sleep` removes the annotation once the App is asleep, so only the opposite command ends a wait for sleep.
  const objects = [...app.carriers, ...app.routes];
  const isReplaced =
    goal === "awake"
      ? objects.every((object) => untilOf(object, "awake") === 0)
      : objects.some((object) => untilOf(object, "awake") > cluster.now());
  if (isReplaced) throw new Hopeless(`someone has cancelled or replaced the command on ${titleOf(app)}`);
  return app;
}

function stepLine(
  { workload, state }: StepProgress,
  all: readonly StepProgress[],
  elapsedMs: number,
): string {
  const width = Math.max(...all.map((step) => step.workload.length));
  const words = state === "Unwatched" ? "not waited for, as it has no Service" : state;
  return `${formatDuration(elapsedMs).padStart(6)}   ${workload.padEnd(width)}   ${words}`;
}
