/**
 * Why a controller cannot use Redis, and what to change. The controller exports the cause as a metric's label, from
 * which `shardgate doctor` picks the remedy. Causes in capitals are Redis's own error codes.
 */
export const REDIS_REMEDIES = {
  SentinelAuth: "correct sentinel-username and sentinel-password in redis.existingSecret",
  NoSuchMaster: "correct redis.sentinel.master",
  WRONGPASS: "correct username and password in redis.existingSecret",
  NOAUTH: "correct username and password in redis.existingSecret",
  NOPERM: "give the ACL user the keys and the commands that docs/redis.md lists",
  CertificateName: "set redis.tlsServerName to a name in the server's certificate",
  TLS: "check ca.crt, tls.crt and tls.key in redis.existingSecret, and that the port speaks TLS",
  MOVED: "the server is part of a Cluster, so list it in redis.cluster.nodes",
  READONLY: "connect to the primary, or through redis.sentinel",
  OOM: "raise Redis's maxmemory",
  NoAnswer:
    "check that Redis runs, and whether it wants TLS (redis.tls) or a client certificate (tls.crt in redis.existingSecret)",
  Other: 'check that Redis runs, and the values under "redis"',
} as const;

export type RedisErrorCause = keyof typeof REDIS_REMEDIES;

export function isRedisErrorCause(cause: string): cause is RedisErrorCause {
  return Object.hasOwn(REDIS_REMEDIES, cause);
}
