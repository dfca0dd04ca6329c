import { keyOf, makeKey } from "../../../shared/api/meta.ts";
import { OWNER_LABEL } from "../../../shared/api/names.ts";
import { ENVIRONMENTS } from "../../../shared/api/resources.ts";
import { drainProgress } from "../../../shared/ownership/shard-drain.ts";
import { messageOf } from "../../../shared/runtime/log.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { listObjects, type ObjectRef } from "../cluster/objects.ts";
import { pollUntilDone } from "../cluster/poll.ts";
import { readShards } from "../cluster/shards.ts";
import type { CommandContext } from "../context.ts";
import { countObjects } from "../reassignment/render.ts";
import { count } from "../terminal/text.ts";

class DrainCancelled extends Error {}

/** Waits until the shard serves nothing. A timeout of 0 is no limit. The drain itself goes on whatever happens here. */
export async function waitUntilDrained(
  { cluster, terminal }: CommandContext,
  name: string,
  leaving: readonly ObjectRef[],
  timeoutMs: number,
): Promise<void> {
  const read = (): Promise<string | undefined> =>
    readOutstanding(cluster, name, leaving).catch((error: unknown) => {
      if (error instanceof DrainCancelled) throw error;
      return messageOf(error);
    });
  const onProgress = (text: string): void => terminal.progress(`waiting: ${text}`, { log: true });
  const outstanding = await pollUntilDone(read, {
    intervalMs: 1000,
    timeoutMs: timeoutMs || Infinity,
    onProgress,
  });
  if (outstanding === undefined) return;
  throw new Error(
    `timed out: ${outstanding}. The drain goes on; follow it with "shardgate status --watch", or end it with "shardgate undrain ${name}"`,
  );
}

async function readOutstanding(
  cluster: Cluster,
  name: string,
  leaving: readonly ObjectRef[],
): Promise<string | undefined> {
  const shard = (await readShards(cluster)).find((candidate) => candidate.name === name);
  if (!shard) return undefined;
  if (!shard.draining) throw new DrainCancelled(`someone has undrained shard ${name} meanwhile`);

  // A dead shard reports no progress, so only the objects' owner labels show it.
  if (shard.alive) {
    const { state, departing } = drainProgress(shard.object);
    if (shard.leader === null) return `no controller of shard ${name} leads`;
    if (state === "NotStarted") return `shard ${name} has yet to notice`;
    if (state === "InProgress")
      return departing > 0 ? `${count(departing, "route object")} still served` : "the shard is tidying up";
  }
  const scope = { labelSelector: `${OWNER_LABEL}=${name}` };
  const hasEnvironments = leaving.some(({ kind }) => kind === ENVIRONMENTS.kind);
  const lists = await Promise.all([
    listObjects(cluster, scope),
    hasEnvironments ? cluster.list(ENVIRONMENTS, scope) : [],
  ]);
  const owned = new Set(lists.flat().map(keyOf));
  const left = leaving.filter((ref) => owned.has(makeKey(ref.kind, ref.namespace, ref.name)));
  return left.length > 0 ? `${countObjects(left)} still owned` : undefined;
}
