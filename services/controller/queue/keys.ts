/** What shards keep in Redis. Shards of different versions share it, so these names and shapes are fixed. */
import type { Key } from "../../../shared/api/meta.ts";

export const QUEUE_NAME = "work";

/** All of a shard's own keys begin with this. The braces keep them in one slot of a Redis Cluster. */
export function shardPrefix(shard: string): string {
  return `shardgate:{${shard}}`;
}

/** The value of this key changes or vanishes when jobs may have been lost. */
export function epochKey(shard: string): string {
  return `${shardPrefix(shard)}:epoch`;
}

/** A hash in which the leader says how far its caches were when it last enqueued. */
export function marksKey(shard: string): string {
  return `${shardPrefix(shard)}:marks`;
}

/** All shards use the same lock for a key, so two shards never reconcile one object at once. */
export function lockKey(key: Key): string {
  return `shardgate:lock:${key}`;
}

/** A `reconcile` job runs a key. A `timer` job waits, and then adds a `reconcile` job. */
export type JobName = "reconcile" | "timer";

export interface JobData {
  readonly key: Key;
  /** How many runs in a row have failed. */
  readonly failures: number;
}

const KEY = /^[A-Za-z]{1,63}\/[-a-z0-9]{1,63}\/[-a-z0-9.]{1,253}$/;

/** Gives undefined for a garbled payload. Unknown fields are ignored. */
export function parseJobData(data: unknown): JobData | undefined {
  const { key, failures } = (data ?? {}) as { key?: unknown; failures?: unknown };
  if (typeof key !== "string" || !KEY.test(key)) return undefined;
  return { key, failures: Number.isSafeInteger(failures) ? Math.max(0, failures as number) : 0 };
}
