/** The chart's pre-upgrade and pre-delete hooks. Helm removes a release's proxy and Roles at once, so objects must leave first. */
import {
  DRAIN_ANNOTATION,
  isAnnotated,
  NEXT_SELECTOR_ANNOTATION,
  SYSTEM_NAMESPACE,
} from "../../shared/api/names.ts";
import { SHARDS } from "../../shared/api/resources.ts";
import type { NextSelector, Shard } from "../../shared/api/shard.ts";
import type { Config } from "../../shared/config/schema.ts";
import type { KubeApi } from "../../shared/kube/client.ts";
import { findCondition } from "../../shared/kube/conditions.ts";
import { messageOf } from "../../shared/runtime/log.ts";
import { monotonic, pause } from "../../shared/runtime/clock.ts";
import { toPeer } from "../../shared/model/peer.ts";
import { parseSelector } from "../../shared/api/shard.ts";
import { formatSelector } from "../../shared/ownership/selector.ts";

export interface HookContext {
  readonly config: Config;
  readonly kube: KubeApi;
  readonly print: (line: string) => void;
  /** Aborts when Helm or a user stops the hook. */
  readonly signal: AbortSignal;
}

const POLL_MS = 500;

/** Publishes the selector to come, and waits until the objects that it leaves out have moved or been released. */
export async function beforeUpgrade(context: HookContext): Promise<void> {
  const { config, print } = context;
  const shard = await readShard(context);
  const wanted = formatSelector(parseSelector(config.selector.spec));
  const inForce = shard && toPeer(shard, true).selector;
  const unchanged = inForce && formatSelector(inForce) === wanted && !shard.status?.departing;
  if (!shard || unchanged || formatSelector(parseSelector(shard.spec.selector)) === wanted) {
    // An upgrade that was given up may have left its selector behind.
    if (shard && inForce && formatSelector(inForce) !== wanted)
      await annotate(context, NEXT_SELECTOR_ANNOTATION, null);
    return print("no object has to move");
  }
  const next: NextSelector = { generation: shard.metadata.generation ?? 0, selector: config.selector.spec };
  await publishAndWait(
    context,
    NEXT_SELECTOR_ANNOTATION,
    JSON.stringify(next),
    ({ status }) => status?.selector === wanted && !status.departing,
  );
}

/** Drains the shard, and waits until it is empty. */
export async function beforeDelete(context: HookContext): Promise<void> {
  const shard = await readShard(context);
  if (!shard) return context.print("the shard is not installed");
  const isDrained = ({ status }: Shard): boolean =>
    findCondition(status?.conditions, "Drained")?.status === "True";
  if (isAnnotated(shard, DRAIN_ANNOTATION)) await waitUntil(context, isDrained);
  else await publishAndWait(context, DRAIN_ANNOTATION, "true", isDrained);
}

/** If the wait fails the release stays as it was, so the shard must go on as it did. */
async function publishAndWait(
  context: HookContext,
  annotation: string,
  value: string,
  isDone: (shard: Shard) => boolean,
): Promise<void> {
  await annotate(context, annotation, value);
  try {
    await waitUntil(context, isDone);
  } catch (error) {
    await annotate(context, annotation, null);
    throw error;
  }
}

async function waitUntil(context: HookContext, isDone: (shard: Shard) => boolean): Promise<void> {
  const { config, print, signal } = context;
  const deadline = monotonic() + config.handover.hookTimeout;
  let state = "";
  while (monotonic() < deadline && !signal.aborted) {
    const now = await readShard(context).then(
      (shard) =>
        !shard || isDone(shard) ? undefined : `${shard.status?.departing ?? 0} object(s) still to leave`,
      messageOf,
    );
    if (now === undefined) return print("all departing objects have left");
    if (now !== state) print((state = now));
    await pause(POLL_MS, signal);
  }
  throw new Error(
    `gave up on shard ${config.shard.name}: ${state}. See "kubectl describe shard -n ${SYSTEM_NAMESPACE} ${config.shard.name}", then raise handover.hookTimeout and Helm's --timeout, or use --no-hooks and accept failed requests`,
  );
}

function readShard({ kube, config }: HookContext): Promise<Shard | undefined> {
  return kube.get<Shard>(SHARDS, SYSTEM_NAMESPACE, config.shard.name);
}

async function annotate(
  { kube, config }: HookContext,
  annotation: string,
  value: string | null,
): Promise<void> {
  const shard = { metadata: { namespace: SYSTEM_NAMESPACE, name: config.shard.name } };
  await kube.patch(SHARDS, shard, { metadata: { annotations: { [annotation]: value } } });
}
