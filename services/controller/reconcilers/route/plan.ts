/** What to write for a route object in each state of its handover. */
import {
  OWNER_LABEL,
  ownerOf,
  servesLabel,
  servingShards,
  SPLIT_MIRROR_ANNOTATION,
  SPLIT_READY_ANNOTATION,
} from "../../../../shared/api/names.ts";
import { handoverOf } from "../../../../shared/ownership/handover.ts";
import { ensureGrant } from "../grant/plan.ts";
import type { Action, Plan, Refusal } from "../reconciler.ts";
import { deleteHttpRoutes, planHttpRoutes } from "./http-routes/plan.ts";
import { patchMetadata } from "./metadata.ts";
import type { ObservedRoute } from "./observed.ts";
import { frontRecord, removeAddOnFinalizer, removeDeadLabels, updateAnnotations } from "./own-metadata.ts";
import { deleteScaledObject, planScaledObject } from "./scaled-object.ts";
import { planStatus, releasedStatus } from "./status.ts";

/** A leader that has missed the loss of an object's labels sees no change in the claim that restores them, and enqueues nothing. */
const AFTER_CLAIM_MS = 1000;
const SILENT_INTERCEPTOR_RECHECK_MS = 1000;
const MIN_INTERCEPTOR_RECHECK_MS = 250;
const MAX_INTERCEPTOR_RECHECK_MS = 2000;

export function planRoute(observed: ObservedRoute, refusals: readonly Refusal[]): Plan {
  const { facts, handover } = observed;
  if (facts.resource.metadata.deletionTimestamp) return { actions: removeAddOnFinalizer(observed) };
  switch (handover.state) {
    case "Ignored":
    case "Standby":
    case "Rerouting":
    case "Draining":
      return { actions: [], requeueAfterMs: handover.requeueAfterMs };
    case "Claiming": {
      const children = observed.keepsChildren
        ? planChildren(observed, refusals)
        : { actions: [], requeueAfterMs: AFTER_CLAIM_MS };
      return { ...children, actions: [...claim(observed, refusals), ...children.actions] };
    }
    case "TakingOver":
    case "Owned":
    case "HandingOver":
    case "GracePeriod":
      return planChildren(observed, refusals);
    case "Drained":
      return endDrain(observed);
    case "Releasing":
      return observed.awaitsWake ? planChildren(observed, refusals) : { actions: release(observed) };
  }
}

function claim(observed: ObservedRoute, refusals: readonly Refusal[]): Action[] {
  const {
    facts: { resource, shard },
    grant,
  } = observed;
  const labels = { [OWNER_LABEL]: shard, [servesLabel(shard)]: "true" };
  const previous = ownerOf(resource);
  if (previous === undefined) {
    // An object without an owner is claimed even if its grant is refused, because only an owner can report that.
    const metadata = { labels, annotations: frontRecord(observed) };
    return [...(refusals.length > 0 ? [] : ensureGrant(grant)), patchMetadata(resource, metadata)];
  }
  const event = {
    reason: "Handover",
    message: `shard ${shard} took this object over from shard ${previous}`,
  };
  return [
    ...ensureGrant(grant),
    patchMetadata(resource, { labels }, "claimed"),
    { type: "event", object: resource, eventType: "Normal", event },
  ];
}

/** The owner's work: each kind of child, and then the status that tells how those went. */
function planChildren(observed: ObservedRoute, refusals: readonly Refusal[]): Plan {
  const { facts, config } = observed;
  const { resource, shard } = facts;
  const routes = planHttpRoutes(observed, refusals);
  const scaledObject = planScaledObject(observed, refusals);
  const routesPending = routes.state !== "Current";
  const handover = handoverOf({ ...facts, routesPending }, observed.handover.elapsedMs, config.handover);
  const status = planStatus(observed, { handover, routes, scaledObject }, refusals);

  const restoresLabel = facts.owned && !servingShards(resource).includes(shard);
  const deadLabels = routesPending ? undefined : removeDeadLabels(observed);
  // No event tells when the interceptors have caught up, or a workload has replicas. Both are read less often as the wait grows.
  const recheckMs = Math.max(
    MIN_INTERCEPTOR_RECHECK_MS,
    Math.min(handover.elapsedMs / 4, MAX_INTERCEPTOR_RECHECK_MS),
  );
  return {
    actions: [
      ...(restoresLabel ? [patchMetadata(resource, { labels: { [servesLabel(shard)]: "true" } })] : []),
      ...removeAddOnFinalizer(observed),
      ...updateAnnotations(observed, refusals),
      ...routes.actions,
      ...scaledObject.actions,
      ...status,
      ...(deadLabels?.actions ?? []),
    ],
    requeueAfterMs: Math.min(
      handover.requeueAfterMs,
      deadLabels?.requeueAfterMs ?? Infinity,
      routes.state === "Waiting" || observed.awaitsWake ? recheckMs : Infinity,
    ),
    // No event tells when these problems are mended either.
    failed: Boolean(routes.problem ?? scaledObject.problem) || refusals.some((refusal) => !refusal.resource),
  };
}

/** Stops serving an object that has moved, once no interceptor has had a request for it open for the drain period. */
function endDrain({ facts: { resource, shard }, handover, interceptors, config }: ObservedRoute): Plan {
  const { drainPeriod } = config.handover;
  const waits = interceptors.map(({ ready, report }) => {
    if (report === "silent") return ready ? SILENT_INTERCEPTOR_RECHECK_MS : 0;
    if (report === "unknown") return 0;
    return report.open > 0 ? drainPeriod : drainPeriod - report.idleMs;
  });
  const waitMs = Math.max(0, ...waits);
  if (waitMs > 0) return { actions: [], requeueAfterMs: Math.min(waitMs, handover.requeueAfterMs) };

  const event = { reason: "Drained", message: `shard ${shard} no longer serves this object` };
  return {
    actions: [
      patchMetadata(resource, { labels: { [servesLabel(shard)]: null } }, "drained"),
      { type: "event", object: resource, eventType: "Normal", event },
    ],
    requeueAfterMs: handover.requeueAfterMs,
  };
}

/** Gives up an object that no shard selects. The labels go last, so that a reconcile which is cut short runs again. */
function release(observed: ObservedRoute): Action[] {
  const { resource, shard } = observed.facts;
  const labels = { [OWNER_LABEL]: null, [servesLabel(shard)]: null };
  return [
    ...releasedStatus(resource),
    ...deleteHttpRoutes(observed),
    ...deleteScaledObject(observed),
    patchMetadata(
      resource,
      { labels, annotations: { [SPLIT_READY_ANNOTATION]: null, [SPLIT_MIRROR_ANNOTATION]: null } },
      "released",
    ),
  ];
}
