import { isIP } from "node:net";
import * as z from "zod";
import { flag, list, section, text } from "./fields.ts";

const address = z
  .string({ error: "write host:port" })
  .trim()
  .regex(/^(\[[0-9a-fA-F:]+\]|[^\s:/@]+):[0-9]{1,5}$/, {
    error: "write host:port, such as redis-0.redis:6379",
  });

/** The message never repeats the URL, which may hold a password. */
export const REDIS_URL_HINT = "write redis://host:6379 or rediss://host:6379, with an optional /database";

export function isRedisUrl(url: string): boolean {
  const parsed = URL.parse(url);
  return (
    parsed !== null &&
    /^rediss?:$/.test(parsed.protocol) &&
    parsed.hostname !== "" &&
    /^\/?\d*$/.test(parsed.pathname)
  );
}

export const redisSettings = section({
  url: text()
    .refine((url) => url === "" || isRedisUrl(url), { error: REDIS_URL_HINT })
    .describe(
      "Empty means the platform chart's Redis, unless `existingSecret` has a `url`, or Sentinel or Cluster is set.",
    ),
  existingSecret: text().describe(
    "A Secret with any of the keys `url`, `username`, `password`, `sentinel-username`, `sentinel-password`, `ca.crt`, `tls.crt`, `tls.key`.",
  ),
  username: text().describe("ACL user."),
  tls: flag(false).describe("Use TLS. A `rediss://` URL turns it on too."),
  tlsServerName: text()
    .refine((name) => name === "" || (/^[-\w.]+$/.test(name) && !isIP(name)), {
      error: "write a host name, such as redis.cache.svc, without a port",
    })
    .describe("The name to expect in the servers' certificates, if not the one by which each is reached."),
  sentinel: section({
    master: text().describe("Name of the monitored master."),
    nodes: list(address).describe("Sentinels, as host:port."),
  }).refine(({ master, nodes }) => (master === "") === (nodes.length === 0), {
    error: "set both master and nodes, or neither",
  }),
  cluster: section({ nodes: list(address).describe("Some nodes of a Redis Cluster, as host:port.") }),
}).refine(
  ({ url, sentinel, cluster }) => [url, sentinel.master, cluster.nodes[0]].filter(Boolean).length < 2,
  {
    error: "set only one of url, sentinel and cluster",
  },
);

export type RedisSettings = z.output<typeof redisSettings>;
