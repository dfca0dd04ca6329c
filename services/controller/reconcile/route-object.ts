import type { Key } from "../../../shared/api/meta.ts";
import { ownerOf } from "../../../shared/api/names.ts";
import type { Outcome } from "../queue/runner.ts";
import { HANDOVER_STUCK, reports, type Facts } from "../ownership/next-step.ts";
import { claim, drain, release } from "./handover.ts";
import { keep } from "./keep.ts";
import { Parent } from "./parent.ts";
import type { Pass } from "./pass.ts";

/** The add-on put this on every object that it managed. With the add-on gone, nobody else would remove it. */
const ADD_ON_FINALIZER = "httpscaledobject.http.keda.sh";
const LIVENESS_RECHECK_MS = 2000;

export async function reconcileRouteObject(pass: Pass, key: Key): Promise<Outcome> {
  const { standings, view } = pass.cluster;
  let standing = standings.of(key);
  if (standing?.step.do === "claim" && ownerOf(standing.facts.resource) !== undefined) {
    // With polled labels, taking an object from another shard could start a tug of war.
    await pass.readNamespace(standing.facts.resource.metadata.namespace ?? "");
    standing = standings.of(key);
  }
  if (!standing) return {};

  const { facts, step } = standing;
  const parent = new Parent(pass, facts.resource);
  if (facts.resource.metadata.deletionTimestamp) {
    if (facts.owned || step.do === "claim") await removeAddOnFinalizer(parent);
    return {};
  }
  switch (step.do) {
    case "ignore":
      return { requeueAfterMs: livenessRecheck(pass, facts) };
    case "wait":
      return { requeueAfterMs: Math.min(step.requeueAfterMs, livenessRecheck(pass, facts)) };
    case "claim": {
      // An object that was another shard's is not in this one's view until the claim comes back as an event.
      const inView = view.served(key) !== undefined && parent.isNew;
      await claim(pass, parent);
      return inView ? keep(pass, parent, {}, 0) : {};
    }
    case "keep": {
      // After a restart, a winner that died long ago counts as alive until just about when it would count as stuck.
      const unsure = step.trouble?.reason === HANDOVER_STUCK && !reports(facts.resource, step.trouble);
      const requeueAfterMs = unsure ? livenessRecheck(pass, facts) : Infinity;
      return keep(pass, parent, requeueAfterMs === Infinity ? step : { requeueAfterMs }, standing.elapsedMs);
    }
    case "release":
      return release(pass, parent);
    case "drain": {
      const { requeueAfterMs = Infinity } = step.quiet ? await drain(pass, parent) : {};
      return { requeueAfterMs: Math.min(requeueAfterMs, step.requeueAfterMs, livenessRecheck(pass, facts)) };
    }
  }
}

/** Each replica times other shards' silence by itself, so the leader may have seen one die that this replica has not. */
function livenessRecheck(
  { cluster: { liveness } }: Pass,
  { selected, assignment: { winner } }: Facts,
): number {
  const inDoubt =
    selected && winner !== undefined && (liveness.isFading(winner) || !liveness.hasRenewed(winner));
  return inDoubt ? LIVENESS_RECHECK_MS : Infinity;
}

async function removeAddOnFinalizer(parent: Parent): Promise<void> {
  const { finalizers = [] } = parent.resource.metadata;
  if (!finalizers.includes(ADD_ON_FINALIZER)) return;
  await parent.setMetadata({ finalizers: finalizers.filter((name) => name !== ADD_ON_FINALIZER) });
}
