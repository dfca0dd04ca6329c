/** Keeps the record that this shard has objects in a namespace, which with a gateway is its ReferenceGrant. */
import { keyOf, makeKey, type Key } from "../../../shared/api/meta.ts";
import { servesLabel } from "../../../shared/api/names.ts";
import { NAMESPACES, REFERENCE_GRANTS, ROUTE_RESOURCES } from "../../../shared/api/resources.ts";
import type { Outcome } from "../queue/runner.ts";
import { namespaceGrantResource } from "../../../shared/ownership/shard-informers.ts";
import { applyChild, deleteChild, patchChild, type Author } from "../children/apply.ts";
import { patchFor } from "../children/compare.ts";
import { desiredNamespaceGrant } from "../children/record.ts";
import type { Cluster } from "../cluster.ts";
import { listLabelled } from "./list-labelled.ts";
import { StaleError, type Pass } from "./pass.ts";

/** A record is this shard's alone, so there is no owner to lose. */
const SHARD: Author = { isNew: false, confirm: () => Promise.resolve() };

/** A namespace's first objects often come together, and their passes share one write. */
const writing = new WeakMap<Cluster, Map<string, Promise<unknown>>>();

export function namespaceKey(namespace: string): Key {
  return makeKey(NAMESPACES.kind, namespace, namespace);
}

export async function reconcileNamespace(pass: Pass, namespace: string): Promise<Outcome> {
  const { view, standings, routes } = pass.cluster;
  const needed = view.stores.objects
    .inNamespace(namespace)
    .some((object) => view.ownsOrDrains(object) || standings.of(keyOf(object))?.step.do === "claim");
  if (needed) await ensureRecord(pass, namespace);
  else if (!routes.anySendHere(namespace)) await retireRecords(pass, namespace);
  return {};
}

/**
 * Another pass may be claiming an object here at this moment. This one marks the record and then looks for claims; that
 * one claims and then looks at the record (`confirmRecord`). So at least one sees the other, and taking the mark off
 * makes the deletion fail.
 */
async function retireRecords(pass: Pass, namespace: string): Promise<void> {
  const { cluster, kube, self } = pass;
  const resource = namespaceGrantResource(cluster.config);
  if (!resource) return;
  const author: Author = { isNew: false, confirm: () => confirmUnused(pass, namespace) };
  for (const record of cluster.view.namespaceGrantsOf(namespace)) {
    const mark = patchFor(record, desiredNamespaceGrant(resource, self, namespace, { retiring: true }));
    await deleteChild(
      kube,
      author,
      resource,
      mark ? await patchChild(kube, author, resource, record, mark) : record,
    );
  }
}

/** A claim by another replica may not have reached this one's cache, nor the leader's. */
async function confirmUnused({ cluster, kube, self }: Pass, namespace: string): Promise<void> {
  if (cluster.config.selector.namespaces?.includes(namespace) === false) return;
  for (const resource of ROUTE_RESOURCES) {
    const served = await listLabelled(kube, resource, namespace, servesLabel(self.name));
    if (served.length > 0) throw new StaleError("claimed meanwhile");
  }
}

/** `ensureRecord` past the cache, for the first route that sends a namespace's traffic here. */
export async function confirmRecord({ kube, self }: Pass, namespace: string): Promise<void> {
  await applyChild(
    kube,
    SHARD,
    REFERENCE_GRANTS,
    desiredNamespaceGrant(REFERENCE_GRANTS, self, namespace),
    undefined,
  );
}

/** Gives true unless the cache already had the record as it should be. */
export async function ensureRecord({ cluster, kube, self }: Pass, namespace: string): Promise<boolean> {
  const resource = namespaceGrantResource(cluster.config);
  if (!resource) return false;
  const desired = desiredNamespaceGrant(resource, self, namespace);
  const known = cluster.view.stores.namespaceGrants.find(
    resource,
    self.proxy.namespace,
    desired.metadata.name,
  );
  if (known && !patchFor(known, desired)) return false;

  const running = writing.get(cluster) ?? new Map<string, Promise<unknown>>();
  writing.set(cluster, running);
  if (!running.has(namespace)) {
    running.set(
      namespace,
      applyChild(kube, SHARD, resource, desired, known).finally(() => running.delete(namespace)),
    );
  }
  await running.get(namespace);
  return true;
}
