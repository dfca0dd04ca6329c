import { randomUUID } from "node:crypto";
import type { Key } from "../../../shared/api/meta.ts";
import { monotonic } from "../../../shared/runtime/clock.ts";
import type { RedisClient } from "./connection.ts";
import { lockKey } from "./keys.ts";

export interface Lock {
  /** Aborts when the lock is lost, or when it might have been because Redis has not confirmed it in time. */
  readonly signal: AbortSignal;
  release(): Promise<void>;
}

const RENEW = `if redis.call("GET", KEYS[1]) == ARGV[1] then return redis.call("PEXPIRE", KEYS[1], ARGV[2]) end`;
const RELEASE = `if redis.call("GET", KEYS[1]) == ARGV[1] then return redis.call("DEL", KEYS[1]) end`;

/** As shares of the time to live: how often the lock is renewed, and how long a renewal is relied on. */
const RENEW_SHARE = 1 / 4;
const TRUST_SHARE = 3 / 4;

/** Takes the lock on a key, for all replicas of all shards. Gives undefined if someone else has it. */
export async function tryLock(redis: RedisClient, key: Key, ttlMs: number): Promise<Lock | undefined> {
  const name = lockKey(key);
  const token = randomUUID();
  const asked = monotonic();
  if ((await redis.set(name, token, "PX", ttlMs, "NX")) === null) return undefined;

  const lost = new AbortController();
  const lose = (): void => lost.abort(new Error("lost the lock"));
  const trustFrom = (sent: number): NodeJS.Timeout =>
    setTimeout(lose, sent + ttlMs * TRUST_SHARE - monotonic());
  let deadline = trustFrom(asked);
  let released = false;

  const renew = async (): Promise<void> => {
    const sent = monotonic();
    const renewed = await redis.eval(RENEW, 1, name, token, ttlMs);
    clearTimeout(deadline);
    if (renewed !== 1) lose();
    else if (!released) deadline = trustFrom(sent);
  };
  const renewal = setInterval(() => void renew().catch(lose), ttlMs * RENEW_SHARE);

  return {
    signal: lost.signal,
    release: async () => {
      released = true;
      clearInterval(renewal);
      clearTimeout(deadline);
      await redis.eval(RELEASE, 1, name, token);
    },
  };
}
