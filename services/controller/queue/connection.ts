import { readFile } from "node:fs/promises";
import { isIP } from "node:net";
import { join } from "node:path";
import { unescape } from "node:querystring";
import { Cluster, Redis, type RedisOptions } from "ioredis";
import { SYSTEM_NAMESPACE } from "../../../shared/api/names.ts";
import { isRedisUrl, REDIS_URL_HINT, type RedisSettings } from "../../../shared/config/redis.ts";

export type RedisClient = Redis | Cluster;

/** The contents of `redis.existingSecret`, by key. */
export type RedisSecret = Partial<Record<(typeof SECRET_KEYS)[number], string>>;

const SECRET_KEYS = [
  "url",
  "username",
  "password",
  "sentinel-username",
  "sentinel-password",
  "ca.crt",
  "tls.crt",
  "tls.key",
] as const;
const PLATFORM_REDIS = `redis://shardgate-redis.${SYSTEM_NAMESPACE}.svc:6379`;
const CONNECT_TIMEOUT_MS = 5000;

/** Reads a mounted Secret. The line break that editors and `echo` add is no part of a value. */
export async function readRedisSecret(folder: string | undefined): Promise<RedisSecret> {
  const secret: RedisSecret = {};
  if (!folder) return secret;
  for (const key of SECRET_KEYS) {
    const value = await readFile(join(folder, key), "utf8").catch((error: NodeJS.ErrnoException) => {
      if (error.code !== "ENOENT") throw error;
    });
    if (value) secret[key] = value.replace(/^\uFEFF|\r?\n$/g, "");
  }
  return secret;
}

/** Makes one attempt. The client does not reconnect: whoever uses it must learn that jobs may have been lost. */
export async function connectRedis(settings: RedisSettings, secret: RedisSecret): Promise<RedisClient> {
  const client = createClient(settings, secret);
  // connect() says only "Connection is closed"; the cause comes as an event.
  let cause: Error | undefined;
  client.on("error", (error: Error) => (cause ??= error));
  // In a Cluster, a node's refusal is a more useful cause to report than a node that is down.
  client.on("node error", (error: Error) => (cause = error.name === "ReplyError" ? error : (cause ?? error)));
  const timeout = Promise.withResolvers<never>();
  const timer = setTimeout(() => timeout.reject(new Error("no answer to connecting")), CONNECT_TIMEOUT_MS);
  try {
    await Promise.race([client.connect(), timeout.promise]);
    // After a refused SELECT, ioredis would go on in database 0.
    if (cause && !client.isCluster) throw cause;
    return client;
  } catch (error) {
    client.disconnect();
    throw cause ?? error;
  } finally {
    clearTimeout(timer);
  }
}

function createClient(settings: RedisSettings, secret: RedisSecret): RedisClient {
  const spelled = settings.url || secret.url?.trim() || PLATFORM_REDIS;
  if (!isRedisUrl(spelled)) throw new Error(`the key "url" of redis.existingSecret: ${REDIS_URL_HINT}`);
  const url = new URL(spelled);
  const address = hostAndPort(`${url.hostname}:${url.port || 6379}`);
  const direct = settings.cluster.nodes.length === 0 && !settings.sentinel.master;
  // Hosted Redis is often routed by the TLS server name, which Node does not send by default.
  const servername = settings.tlsServerName || (direct && !isIP(address.host) ? address.host : undefined);
  const tls =
    settings.tls || url.protocol === "rediss:"
      ? { ca: secret["ca.crt"], cert: secret["tls.crt"], key: secret["tls.key"], servername }
      : undefined;
  const common = {
    username: settings.username || secret.username?.trim() || unescape(url.username) || undefined,
    password: secret.password || unescape(url.password) || undefined,
    tls,
    lazyConnect: true,
    retryStrategy: null,
    maxRetriesPerRequest: null,
    disconnectTimeout: 200,
  } satisfies RedisOptions;

  if (settings.cluster.nodes.length > 0) {
    return new Cluster(settings.cluster.nodes.map(hostAndPort), {
      lazyConnect: true,
      clusterRetryStrategy: null,
      redisOptions: common,
      // A certificate names the host, so it must not be replaced by its address.
      dnsLookup: (host, callback) => callback(null, host),
    });
  }
  if (settings.sentinel.master) {
    return new Redis({
      ...common,
      name: settings.sentinel.master,
      sentinels: settings.sentinel.nodes.map(hostAndPort),
      sentinelUsername: secret["sentinel-username"]?.trim(),
      sentinelPassword: secret["sentinel-password"],
      sentinelRetryStrategy: () => null,
      sentinelCommandTimeout: 1000,
      enableTLSForSentinelMode: tls !== undefined,
      sentinelTLS: tls,
      failoverDetector: true,
    });
  }
  return new Redis({ ...common, ...address, db: Number(url.pathname.slice(1)) });
}

function hostAndPort(address: string): { host: string; port: number } {
  const colon = address.lastIndexOf(":");
  return { host: address.slice(0, colon).replace(/^\[|\]$/g, ""), port: Number(address.slice(colon + 1)) };
}
