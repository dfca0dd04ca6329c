import { messageOf } from "../../../shared/runtime/log.ts";
import { lockKey, shardPrefix } from "./keys.ts";

export const REDIS_UNAVAILABLE = "RedisUnavailable";

/** The first that fits applies. `{keys}` stands for the ACL's key patterns. */
const REMEDIES: readonly (readonly [symptom: RegExp, remedy: string])[] = [
  [
    /sentinel.*(WRONGPASS|NOAUTH)/i,
    "correct sentinel-username and sentinel-password in redis.existingSecret",
  ],
  [/No such master/, "correct redis.sentinel.master"],
  [/WRONGPASS|NOAUTH/, "correct username and password in redis.existingSecret"],
  [/NOPERM|ACL failure/, "give the ACL user {keys} and the commands that docs/redis.md lists"],
  [/altnames/, "set redis.tlsServerName to a name in the server's certificate"],
  [
    /certificate|SSL routines/,
    "check ca.crt, tls.crt and tls.key in redis.existingSecret, and that the port speaks TLS",
  ],
  [/MOVED/, "the server is part of a Cluster, so list it in redis.cluster.nodes"],
  [/READONLY/, "connect to the primary, or through redis.sentinel"],
  [/\bOOM\b/, "raise Redis's maxmemory"],
  [
    /ECONNRESET|EPIPE|closed|no answer/,
    "check that Redis runs, and whether it wants TLS (redis.tls) or a client certificate (tls.crt in redis.existingSecret)",
  ],
];
const GENERAL_REMEDY = 'check that Redis runs, and the values under "redis"';

/** The message for logs and for the Shard's status. */
export function diagnose(error: unknown, shard: string): string {
  // Redis quotes the arguments of a command that it does not know, and those of HELLO and AUTH are the password.
  const cause = messageOf(error)
    .replace(/,? with args beginning with.*/s, "")
    .trim();
  const remedy = REMEDIES.find(([symptom]) => symptom.test(cause))?.[1] ?? GENERAL_REMEDY;
  const keys = `~${shardPrefix(shard)}:* ~${lockKey("*")}`;
  return `cannot use Redis (${cause}), so changes wait while traffic and scaling go on; ${remedy.replace("{keys}", keys)}`;
}

/** Finds a diagnosis again in a message that may hold other problems before it. */
export function findDiagnosis(message: string): { cause: string; remedy: string } | undefined {
  const [, cause, remedy] = /cannot use Redis \((.*)\), so [^;]*; (.*?)(?:\. |$)/s.exec(message) ?? [];
  return cause && remedy ? { cause, remedy } : undefined;
}
