import type { Problem } from "../../../shared/api/meta.ts";
import { REDIS_UNAVAILABLE } from "../../../shared/api/names.ts";
import { REDIS_REMEDIES, type RedisErrorCause } from "../../../shared/config/redis-remedies.ts";
import { messageOf } from "../../../shared/runtime/log.ts";
import { lockKey, shardPrefix } from "./keys.ts";

export interface RedisProblem extends Problem {
  readonly cause: RedisErrorCause;
}

/** Redis sends an error as text, and ioredis wraps a Sentinel's or a node's in more text. The first pattern that fits applies. */
const SYMPTOMS: readonly (readonly [RegExp, RedisErrorCause])[] = [
  [/sentinel.*(WRONGPASS|NOAUTH)/i, "SentinelAuth"],
  [/No such master/, "NoSuchMaster"],
  [/WRONGPASS/, "WRONGPASS"],
  [/NOAUTH/, "NOAUTH"],
  [/NOPERM|ACL failure/, "NOPERM"],
  [/altnames/, "CertificateName"],
  [/certificate|SSL routines/, "TLS"],
  [/MOVED/, "MOVED"],
  [/READONLY/, "READONLY"],
  [/\bOOM\b/, "OOM"],
  [/ECONNRESET|EPIPE|closed|no answer/, "NoAnswer"],
];

/** Classifies a failure of Redis, and words it for the log and the Shard's status. */
export function diagnose(error: unknown, shard: string): RedisProblem {
  // Redis quotes the arguments of a command that it does not know, and those of HELLO and AUTH are the password.
  const text = messageOf(error)
    .replace(/,? with args beginning with.*/s, "")
    .trim();
  const cause = SYMPTOMS.find(([symptom]) => symptom.test(text))?.[1] ?? "Other";
  const remedy =
    cause === "NOPERM"
      ? `give the ACL user ~${shardPrefix(shard)}:* ~${lockKey("*")} and the commands that docs/redis.md lists`
      : REDIS_REMEDIES[cause];
  const message = `cannot use Redis (${text}), so changes wait while traffic and scaling go on; ${remedy}`;
  return { reason: REDIS_UNAVAILABLE, message, cause };
}
