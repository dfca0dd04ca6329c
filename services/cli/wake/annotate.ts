/** Reads and writes the annotations of `wake` and `sleep`. */
import { type Command, COMMAND_ANNOTATIONS } from "../../../shared/api/command.ts";
import { namespaceOf } from "../../../shared/api/meta.ts";
import { ENVIRONMENTS, type Resource, routeResourceOf } from "../../../shared/api/resources.ts";
import type { Goal } from "../../../shared/api/schedule.ts";
import type { KubeClient } from "../../../shared/kube/client.ts";
import { hasStatus, ignoreNotFound } from "../../../shared/kube/error.ts";
import type { AppObject } from "../cluster/objects.ts";
import { formatTime } from "../terminal/time.ts";
import type { CommandedApp } from "./resolve.ts";

const GOALS = ["awake", "asleep"] as const;
const MAX_CONFLICTS = 10;

/** When an object's command with this goal ends. It is 0 if there is none. */
export function untilOf({ metadata }: AppObject, goal: Goal): number {
  return Date.parse(metadata.annotations?.[COMMAND_ANNOTATIONS[goal]] ?? "") || 0;
}

/**
 * Makes this the App's only command or, without one, removes all. The carriers come first, so that the App is never
 * without a command in between. The patches have no precondition, because the shard writes the status all the time.
 */
export async function writeCommand(
  kube: KubeClient,
  { carriers, routes }: CommandedApp,
  command: Command | undefined,
): Promise<void> {
  for (const object of new Set<AppObject>([...carriers, ...routes])) {
    const changes = GOALS.flatMap((goal) => {
      const annotation = COMMAND_ANNOTATIONS[goal];
      const wanted = command?.goal === goal && carriers.includes(object) ? formatTime(command.until) : null;
      return wanted === (object.metadata.annotations?.[annotation] ?? null) ? [] : [[annotation, wanted]];
    });
    if (changes.length === 0) continue;
    const { name, namespace } = object.metadata;
    const metadata = { annotations: Object.fromEntries(changes) as object };
    await kube.patch(resourceOf(object), { metadata: { name, namespace } }, { metadata });
  }
}

/** Removes a command only where it ends at one of these times, so that one which someone else has given since stays. */
export async function withdrawCommand(
  kube: KubeClient,
  { carriers }: CommandedApp,
  goal: Goal,
  times: readonly number[],
): Promise<void> {
  const metadata = { annotations: { [COMMAND_ANNOTATIONS[goal]]: null } };
  const withdraw = async (known: AppObject, conflicts: number): Promise<void> => {
    const object = await kube.get<AppObject>(resourceOf(known), namespaceOf(known), known.metadata.name);
    if (!object || !times.includes(untilOf(object, goal))) return;
    await kube
      .patch(resourceOf(known), object, { metadata })
      .catch((error: unknown) =>
        hasStatus(error, 409) && conflicts < MAX_CONFLICTS
          ? withdraw(known, conflicts + 1)
          : ignoreNotFound(error),
      );
  };
  await Promise.all(carriers.map((object) => withdraw(object, 0)));
}

function resourceOf({ kind }: AppObject): Resource {
  return kind === ENVIRONMENTS.kind ? ENVIRONMENTS : routeResourceOf(kind);
}
