/** Finds the App that a command names, and refuses a command that would do nothing. */
import { createdAt, namespaceOf } from "../../../shared/api/meta.ts";
import type { Goal } from "../../../shared/api/schedule.ts";
import { pause } from "../../../shared/runtime/clock.ts";
import { namespaceOfTarget, notFound } from "../cluster/find.ts";
import type { AppObject } from "../cluster/objects.ts";
import { APP_RESOURCES, parseTarget } from "../cluster/target.ts";
import type { CommandContext, CommonOptions } from "../context.ts";
import { printable } from "../terminal/text.ts";
import { readObjects, readSurroundings, type Surroundings } from "./observe.ts";
import { findRefusal } from "./refusal.ts";
import { type CommandedApp, resolveApp } from "./resolve.ts";

/** How long a shard gets to claim a new object, so that a job can run `wake` straight after `kubectl apply`. */
const CLAIM_MS = 15_000;
export const POLL_INTERVAL_MS = 500;

export interface FoundApp {
  readonly app: CommandedApp;
  readonly surroundings: Surroundings;
}

/** Without a goal, as when commands are cancelled, nothing is refused. */
export async function findApp(
  { cluster, terminal }: CommandContext,
  options: CommonOptions,
  spelled: string,
  goal: Goal | undefined,
): Promise<FoundApp> {
  if (options.allNamespaces)
    throw new Error("a command is for one app; replace -A with -n and its namespace");
  const { object: wanted } = parseTarget(spelled, [], APP_RESOURCES);
  if (!wanted) throw new Error('wake and sleep take no URL; "shardgate explain URL" names its route object');
  const namespace = namespaceOfTarget(wanted, options) ?? cluster.namespace;
  const isNew = (object: AppObject): boolean => cluster.now() - createdAt(object) < CLAIM_MS;

  terminal.progress("Reading the cluster");
  const surroundings = await readSurroundings(cluster, namespace);
  for (;;) {
    const app = resolveApp(wanted, await readObjects(cluster, namespace), surroundings);
    if (!app) throw notFound(cluster, wanted, options);
    if (!goal) return { app, surroundings };

    const refusal = findRefusal(app, goal, surroundings.shards);
    const parent = app.inactiveEnvironment;
    const awaitsParent = parent && !parent.model.problem && isNew(parent.object);
    if (awaitsParent || (refusal?.mayPass && isNew(app.object))) {
      terminal.progress("waiting for a shard to claim it", { log: true });
      await pause(POLL_INTERVAL_MS);
      continue;
    }
    if (refusal)
      throw new Error(`${titleOf(app)} cannot be ${participle(goal)}: ${printable(refusal.message)}`);
    if (parent)
      terminal.warn(
        `its Environment ${parent.model.name} is not in force, so the other workloads are left as they are; "shardgate explain environment/${parent.model.name} -n ${namespace}" says why`,
      );
    return { app, surroundings };
  }
}

export function titleOf({ object }: CommandedApp): string {
  return `${object.kind} ${namespaceOf(object)}/${object.metadata.name}`;
}

export function participle(goal: Goal): string {
  return goal === "awake" ? "woken" : "put to sleep";
}
