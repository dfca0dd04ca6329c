import type { RedisClient } from "./connection.ts";

/**
 * The server's maxmemory-policy; in a Cluster, that of a master that evicts, if one does. Undefined if it does not tell.
 * It comes from INFO, since managed services and a narrow ACL refuse CONFIG.
 */
export async function readEvictionPolicy(redis: RedisClient): Promise<string | undefined> {
  const servers = "nodes" in redis ? redis.nodes("master") : [redis];
  const reports = await Promise.all(servers.map((server) => server.info("memory").catch(() => "")));
  const policies = reports.map((report) => /^maxmemory_policy:(\S+)/m.exec(report)?.[1]);
  return policies.find((policy) => policy && policy !== "noeviction") ?? policies[0];
}
