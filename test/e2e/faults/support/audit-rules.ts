/** The rules that the audit log can show to be broken. */
import { servesLabel } from "../../../../shared/api/names.ts";
import type { AuditEntry } from "../../../support/audit.ts";
import { isClaim, landedRouteWrites } from "../../../support/landed.ts";

/** The objects that always have traffic. */
const STEADY = new Set(["warm", "mover"]);

/** Takes all writes since the sandbox started, and gives a line for each breach. Names must be unique in a namespace. */
export function breaches(writes: readonly AuditEntry[]): string[] {
  const found: string[] = [];
  const breach = (rule: string, { time, pod, verb, resource, namespace, name }: AuditEntry) =>
    found.push(`${rule}: ${new Date(time).toISOString()} ${pod} ${verb} ${resource} ${namespace}/${name}`);

  for (const write of writes) {
    const { component, verb, resource, name, body, code, forbidden } = write;
    const version = (body?.metadata ?? body?.preconditions)?.resourceVersion;
    // The server does not read, and so does not log, the body of a request that it has no right to or whose client has died.
    const unread = forbidden || (code >= 500 && body === undefined);
    if (component === "controller" && verb !== "create" && !version && !unread)
      breach("a write without a precondition", write);
    if (code < 300 && resource === "deployments/scale" && STEADY.has(name) && body.spec?.replicas === 0)
      breach("an app with traffic was put to sleep", write);
  }

  const objects = new Map<string, { owner: string; routed: boolean }>();
  for (const write of landedRouteWrites(writes)) {
    const { shard, verb, resource, namespace, name, body } = write;
    const object = objects.get(`${namespace}/${name}`);
    if (resource === "httproutes") {
      if (object?.owner === shard) object.routed = true;
      else if (object?.routed) breach("a former owner overwrote a newer route", write);
      if (verb === "delete") breach("a route was deleted", write);
      continue;
    }
    const endsDrain = JSON.stringify(body.metadata.labels) === JSON.stringify({ [servesLabel(shard)]: null });
    if (body.spec) breach("a user's spec was written", write);
    if (isClaim(write)) objects.set(`${namespace}/${name}`, { owner: shard, routed: false });
    else if (object?.owner !== shard && !endsDrain) breach("a write to another shard's object", write);
  }
  return found;
}
