import { ownerOf } from "../../../shared/api/names.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import { type AppState, reportedState } from "../../../shared/model/app-state.ts";
import type { Peer } from "../../../shared/model/peer.ts";
import type { Assignment } from "../../../shared/ownership/assign.ts";
import { ownershipOf } from "../../../shared/ownership/handover.ts";
import {
  type AppObject,
  assignmentOf,
  isEnvironment,
  refOf,
  type ObjectInNamespace,
  type ObjectRef,
} from "./objects.ts";

export interface ObjectState {
  readonly state: "Served" | "Unclaimed" | "Pending" | "Moving" | "Overlap" | "NotReady";
  /** For an object that is served, this is empty unless its app is not scaled as it asks. */
  readonly detail: string;
}

/** A route object or an Environment as `status`, `explain` and `doctor` show it. */
export interface ObjectSummary extends ObjectRef, ObjectState {
  readonly owner: string | null;
  /** Undefined if the user may not read the shards or the Namespace. */
  readonly selectedBy: readonly string[] | undefined;
  /** Null if no scaler reports one, as for an app that has opted out or whose shard is of an older release. */
  readonly appState: AppState | null;
  /** The name of the Environment that a route object is a member of. */
  readonly environment?: string | undefined;
}

/** A fault in who owns the object comes before one that its owner reports. */
export function summarizeObject(
  subject: ObjectInNamespace<AppObject>,
  shards: readonly Peer[] | undefined,
): ObjectSummary {
  const { object } = subject;
  const assignment = shards && assignmentOf(subject, shards);
  return {
    ...refOf(object),
    owner: ownerOf(object) ?? null,
    selectedBy: assignment?.selecting,
    ...((assignment && ownershipFault(object, assignment)) ?? readiness(subject)),
    appState: appStateOf(object) ?? null,
    environment: isEnvironment(object) ? undefined : subject.environment?.model.name,
  };
}

/** No one updates the status of an object without an owner, so its last state is left out. */
export function appStateOf(object: AppObject): AppState | undefined {
  return ownerOf(object) ? reportedState(object) : undefined;
}

function ownershipFault(object: AppObject, assignment: Assignment): ObjectState | undefined {
  const owner = ownerOf(object);
  const ownership = ownershipOf(object, assignment);
  switch (ownership.state) {
    case "Unselected": {
      const until = owner ? `, so ${owner} serves it only for its grace period` : "";
      return { state: "Unclaimed", detail: `no shard selects it${until}` };
    }
    case "NoShardReady":
      return {
        state: "Pending",
        detail: `no shard that selects it (${ownership.selecting.join(", ")}) is ready`,
      };
    case "AwaitingClaim":
      return owner
        ? { state: "Moving", detail: `${ownership.winner} has yet to take it over` }
        : { state: "Pending", detail: `${ownership.winner} has yet to claim it` };
    case "Owned":
      if (ownership.overlap.length === 0) return undefined;
      return { state: "Overlap", detail: `${ownership.overlap.join(", ")} select it with the same priority` };
  }
}

function readiness({ object }: ObjectInNamespace<AppObject>): ObjectState {
  if (!ownerOf(object)) return { state: "Pending", detail: "it has no owner" };
  const ready = findCondition(object.status?.conditions, "Ready");
  if (ready?.status === "True") {
    const scaling = findCondition(object.status?.conditions, "Scaling");
    const isUnintended = scaling?.status === "False" && scaling.reason !== "Paused";
    return { state: "Served", detail: isUnintended ? `${scaling.reason}: ${scaling.message}` : "" };
  }
  return { state: "NotReady", detail: ready ? `${ready.reason}: ${ready.message}` : "it has no status yet" };
}
