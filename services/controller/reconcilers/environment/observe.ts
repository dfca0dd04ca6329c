import { type Key, splitKey } from "../../../../shared/api/meta.ts";
import type { Peer } from "../../../../shared/model/peer.ts";
import { observeGrant } from "../grant/observe.ts";
import type { ReconcileContext } from "../reconciler.ts";
import type { ObservedEnvironment } from "./plan.ts";

export async function observeEnvironment(
  { cluster, readNamespace }: ReconcileContext,
  key: Key,
  self: Peer,
): Promise<ObservedEnvironment | undefined> {
  const { config, ownership } = cluster;
  const { namespace } = splitKey(key);
  // Some shards poll their Namespaces. Two shards with different labels would take it from each other in turn.
  if (ownership.getEnvironment(key)?.handover.state === "Claiming") await readNamespace(namespace);
  const tracked = ownership.getEnvironment(key);
  return (
    tracked && {
      ...tracked,
      grant: observeGrant(cluster, namespace, self),
      wakeOnRelease: config.scaling.wakeOnRelease,
      usesFinalizer: config.selector.namespaces === undefined,
    }
  );
}
