import { setTimeout as sleep } from "node:timers/promises";
import { keyOf, makeKey } from "../../../shared/api/meta.ts";
import { OWNER_LABEL } from "../../../shared/api/names.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import { messageOf } from "../../../shared/runtime/log.ts";
import { monotonic } from "../../../shared/runtime/clock.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { listObjects } from "../cluster/objects.ts";
import { readShards } from "../cluster/shards.ts";
import type { Invocation } from "../invocation.ts";
import type { Change } from "../plan/forecast.ts";
import { count } from "../terminal/text.ts";

const POLL_MS = 1000;

/** Waits until the shard serves nothing. A timeout of 0 is none. The drain itself goes on whatever happens here. */
export async function waitUntilDrained(
  { cluster, terminal }: Invocation,
  name: string,
  changes: readonly Change[],
  timeoutMs: number,
): Promise<void> {
  const deadline = monotonic() + (timeoutMs || Infinity);
  const leaving = new Set(changes.map((change) => makeKey(change.kind, change.namespace, change.name)));
  for (;;) {
    const outstanding = await whatIsLeft(cluster, name, leaving).catch((error: unknown) => {
      if (error instanceof CalledOff) throw error;
      return messageOf(error);
    });
    if (outstanding === undefined) return;
    terminal.progress(`waiting: ${outstanding}`, { log: true });
    if (monotonic() >= deadline) {
      throw new Error(
        `timed out: ${outstanding}. The drain goes on; follow it with "shardgate status --watch", or end it with "shardgate undrain ${name}"`,
      );
    }
    await sleep(Math.min(POLL_MS, deadline - monotonic()));
  }
}

class CalledOff extends Error {}

async function whatIsLeft(
  cluster: Cluster,
  name: string,
  leaving: ReadonlySet<string>,
): Promise<string | undefined> {
  const shard = (await readShards(cluster)).find((candidate) => candidate.name === name);
  if (!shard) return undefined;
  if (!shard.draining) throw new CalledOff(`someone has undrained shard ${name} meanwhile`);

  // A dead shard reports nothing, so then the objects alone tell.
  if (shard.alive) {
    const { conditions, departing = 0 } = shard.object.status ?? {};
    const drained = findCondition(conditions, "Drained");
    if (shard.leader === null) return `no controller of shard ${name} leads`;
    if (!drained) return `shard ${name} has yet to notice`;
    if (drained.status !== "True")
      return departing > 0 ? `${count(departing, "route object")} still served` : "the shard is tidying up";
  }
  const owned = await listObjects(cluster, { labelSelector: `${OWNER_LABEL}=${name}` });
  const left = owned.filter((object) => leaving.has(keyOf(object))).length;
  return left > 0 ? `${count(left, "route object")} still owned` : undefined;
}
