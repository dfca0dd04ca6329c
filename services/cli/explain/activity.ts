/** Whether an App is awake, who woke it, and when it will sleep. */
import { parseCommands } from "../../../shared/api/command.ts";
import { keyOf } from "../../../shared/api/meta.ts";
import type { Goal } from "../../../shared/api/schedule.ts";
import { Faults } from "../../../shared/api/spec-error.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import { type AppState, AWAKE } from "../../../shared/model/app-state.ts";
import { describeRequest } from "../../../shared/model/client-request.ts";
import { type Override, overrideAt, overrideEnd, type Timetable } from "../../../shared/model/override.ts";
import type { AppReport } from "../../../shared/protocol/app-report.ts";
import { readAppReport } from "../cluster/app-report.ts";
import type { Cluster } from "../cluster/cluster.ts";
import type { BuiltEnvironment } from "../cluster/environments.ts";
import { appStateOf } from "../cluster/object-summary.ts";
import type { AppObject } from "../cluster/objects.ts";
import type { InstalledShard } from "../cluster/shards.ts";
import { NONE, UNKNOWN } from "../terminal/text.ts";
import { describeTime, formatTime } from "../terminal/time.ts";

export interface Activity {
  readonly state: AppState;
  /** The message of the Awake condition, which says who woke the App. */
  readonly why: string;
  /** Only an Environment records when it entered its state. */
  readonly since?: string | undefined;
  /** The command or the window in force. `until` is null if the schedule never ends it. */
  readonly override?: (Override & { readonly until: string | null }) | undefined;
  /** Undefined if the scaler cannot be asked. */
  readonly report: AppReport | undefined;
}

const WORDS: Readonly<Record<Goal, string>> = { awake: "kept awake", asleep: "kept asleep" };

/** `environment` is the object's, if that is in force. Gives undefined if no scaler has reported a state. */
export async function readActivity(
  cluster: Cluster,
  object: AppObject,
  environment: BuiltEnvironment | undefined,
  owner: InstalledShard | undefined,
): Promise<Activity | undefined> {
  const state = appStateOf(object);
  if (!state) return undefined;
  const timetable = environment?.model ?? { commands: new Faults().attempt(() => parseCommands(object), []) };
  return {
    state,
    why: findCondition(object.status?.conditions, AWAKE)?.message ?? "",
    since: environment?.object.status?.since,
    override: state === "Paused" ? undefined : overrideOf(timetable, cluster.now()),
    report: owner && (await readAppReport(cluster, owner, keyOf(object))),
  };
}

export function activityRows({ state, why, since, override, report }: Activity, now: number): string[][] {
  const rows = [["State:", since ? `${state} since ${describeTime(since, now)}` : state]];
  if (why) rows.push(["Why:", why]);
  if (override) {
    const end = override.until ? `until ${describeTime(override.until, now)}` : "at all times";
    rows.push([`${override.by}:`, `${WORDS[override.goal]} ${end}`]);
  }
  if (!report) return [...rows, ["Last request:", UNKNOWN]];

  const { open, lastRequest, sleepsAt, keptAwakeBy } = report;
  const client = lastRequest?.client ? `, ${describeRequest(lastRequest.client)}` : "";
  rows.push(["Last request:", lastRequest ? describeTime(lastRequest.at, now) + client : NONE]);
  if (open > 0) rows.push(["Open requests:", String(open)]);
  if (keptAwakeBy) rows.push(["Kept awake by:", `${keptAwakeBy.reason}: ${keptAwakeBy.message}`]);
  if (sleepsAt) rows.push(["Sleeps at:", `${describeTime(sleepsAt, now)}, if no request comes`]);
  return rows;
}

function overrideOf(timetable: Timetable, now: number): Activity["override"] {
  const override = overrideAt(timetable, now);
  if (!override) return undefined;
  const end = overrideEnd(timetable, now);
  return { ...override, until: Number.isFinite(end) ? formatTime(end) : null };
}
