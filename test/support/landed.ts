/** Works out which of the audit log's writes took effect. */
import { OWNER_LABEL } from "../../shared/api/names.ts";
import type { AuditEntry } from "./audit.ts";

export function isClaim({ resource, body, shard }: AuditEntry): boolean {
  return (
    /^(httpscaledobjects|interceptorroutes)$/.test(resource) &&
    body?.metadata?.labels?.[OWNER_LABEL] === shard
  );
}

/**
 * The accepted writes to route objects and HTTPRoutes, in order. When a client dies in mid request the server logs a 5xx,
 * whether or not the write was stored. Such a claim counts once its shard goes on to write as the owner.
 */
export function landedRouteWrites(writes: readonly AuditEntry[]): AuditEntry[] {
  const unanswered = new Map<string, AuditEntry>();
  return writes
    .filter(({ resource }) => /^(httproutes|httpscaledobjects|interceptorroutes)/.test(resource))
    .toSorted((a, b) => a.time - b.time)
    .flatMap((write) => {
      const key = `${write.namespace}/${write.name}`;
      if (write.code >= 500 && isClaim(write)) unanswered.set(key, write);
      if (write.code >= 300) return [];
      const claim = unanswered.get(key);
      const confirms = claim?.shard === write.shard && !isClaim(write);
      if (confirms || isClaim(write)) unanswered.delete(key);
      return confirms ? [claim, write] : [write];
    });
}
