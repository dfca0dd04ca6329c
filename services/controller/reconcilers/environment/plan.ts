/** Claims and releases an Environment. The owner's scaler wakes it, puts it to sleep and writes the rest of its status. */
import type { EnvironmentResource } from "../../../../shared/api/environment.ts";
import { OWNER_LABEL, ownerOf, UNCLAIMED, WAKE_FINALIZER } from "../../../../shared/api/names.ts";
import { ENVIRONMENTS } from "../../../../shared/api/resources.ts";
import { findCondition } from "../../../../shared/kube/conditions.ts";
import { AWAKE } from "../../../../shared/model/app-state.ts";
import { mayHaveSleepers } from "../../../../shared/model/environment.ts";
import { isReportedUnclaimed } from "../../../../shared/ownership/handover.ts";
import type { Tracked } from "../../cache/ownership-tracker.ts";
import { ensureGrant, type ObservedGrant } from "../grant/plan.ts";
import { findAssignmentProblem, NOT_SELECTED, writeStatus } from "../ownership-status.ts";
import type { Action, Plan, Refusal } from "../reconciler.ts";

export interface ObservedEnvironment extends Tracked<EnvironmentResource> {
  readonly grant: ObservedGrant | undefined;
  readonly wakeOnRelease: boolean;
  /** False for a shard that has only Roles. Deleting a namespace deletes those too, and the finalizer would stay for ever. */
  readonly usesFinalizer: boolean;
}

export function planEnvironment(observed: ObservedEnvironment, refusals: readonly Refusal[]): Plan {
  const { facts, handover } = observed;
  const { resource } = facts;
  const { requeueAfterMs } = handover;
  if (handover.state === "Claiming") return { actions: claim(observed, refusals) };
  if (!facts.owned) return { actions: [], requeueAfterMs };

  const awaitsWake = mayHaveSleepers(resource.status);
  if (resource.metadata.deletionTimestamp)
    return {
      actions: awaitsWake ? [] : patchMetadata(resource, finalizers(resource, false)),
      requeueAfterMs,
    };
  if (
    handover.state === "Releasing" &&
    isReportedUnclaimed(resource) &&
    !(awaitsWake && observed.wakeOnRelease)
  )
    return { actions: release(resource) };

  const problem = findAssignmentProblem(facts, handover);
  const wasReleased = findCondition(resource.status?.conditions, "Ready")?.reason === UNCLAIMED;
  const conditions = {
    Assigned: problem && ({ status: "False", ...problem } as const),
    ...(wasReleased && { Ready: undefined }),
  };
  return {
    actions: [
      ...patchMetadata(resource, finalizers(resource, observed.usesFinalizer)),
      ...writeStatus(ENVIRONMENTS, resource, { conditions }),
    ],
    requeueAfterMs,
  };
}

function claim({ facts, grant, usesFinalizer }: ObservedEnvironment, refusals: readonly Refusal[]): Action[] {
  const { resource, shard } = facts;
  const previous = ownerOf(resource);
  const metadata = {
    labels: { [OWNER_LABEL]: shard },
    ...(!resource.metadata.deletionTimestamp && finalizers(resource, usesFinalizer)),
  };
  const event = {
    reason: "Handover",
    message: `shard ${shard} took this object over from shard ${previous}`,
  };
  return [
    ...(refusals.length > 0 && previous === undefined ? [] : ensureGrant(grant)),
    ...patchMetadata(resource, metadata),
    ...(previous ? [{ type: "event", object: resource, eventType: "Normal", event } as const] : []),
  ];
}

/** What is still asleep keeps its state and its saved counts, for the next owner. */
function release(resource: EnvironmentResource): Action[] {
  const conditions = {
    Ready: { status: "False", ...NOT_SELECTED },
    Assigned: undefined,
    Scaling: undefined,
  } as const;
  const status = mayHaveSleepers(resource.status)
    ? { conditions }
    : { conditions: { ...conditions, [AWAKE]: undefined }, fields: { state: undefined, since: undefined } };
  return [
    ...writeStatus(ENVIRONMENTS, resource, status),
    ...patchMetadata(resource, { labels: { [OWNER_LABEL]: null }, ...finalizers(resource, false) }),
  ];
}

/** Undefined if the finalizer is already as wanted. */
function finalizers(
  { metadata }: EnvironmentResource,
  wanted: boolean,
): { finalizers: string[] } | undefined {
  const present = metadata.finalizers ?? [];
  if (present.includes(WAKE_FINALIZER) === wanted) return undefined;
  return {
    finalizers: wanted ? [...present, WAKE_FINALIZER] : present.filter((name) => name !== WAKE_FINALIZER),
  };
}

function patchMetadata(object: EnvironmentResource, metadata: object | undefined): Action[] {
  return metadata ? [{ type: "patch", resource: ENVIRONMENTS, object, patch: { metadata } }] : [];
}
