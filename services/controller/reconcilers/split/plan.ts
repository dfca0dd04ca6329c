/** A TrafficSplit's status. Routes and interceptors follow the status, and never the spec. */
import type { Problem } from "../../../../shared/api/meta.ts";
import { TRAFFIC_SPLITS } from "../../../../shared/api/resources.ts";
import type { AcceptedSplit, TrafficSplit } from "../../../../shared/api/traffic-split.ts";
import { findCondition, type DesiredCondition } from "../../../../shared/kube/conditions.ts";
import { splitId } from "../../../../shared/model/splits.ts";
import type { Action, Plan } from "../reconciler.ts";

export interface ObservedSplit {
  readonly split: TrafficSplit;
  /** The spec if it is valid, and otherwise the last one that was. */
  readonly accepted: AcceptedSplit | undefined;
  readonly problem: Problem | undefined;
  /** The owner of the first member that has one writes the status. */
  readonly writer: "ThisShard" | "AnotherShard" | "AnyShard";
  /** The accepted spec's first backend. Undefined if no shard serves it. */
  readonly head:
    | {
        readonly owned: boolean;
        readonly getsRoutes: boolean;
        /** The id of the split that each of its HTTPRoutes carries. */
        readonly routeSplitIds: readonly (string | undefined)[];
      }
    | undefined;
  /** The members whose traffic no shard is ready for. Undefined if this shard cannot serve the first backend's hosts. */
  readonly unreadyMembers: readonly string[] | undefined;
}

export function planSplit(observed: ObservedSplit): Plan {
  const { split, accepted, problem, writer } = observed;
  // If no member has an owner, any shard may report a problem, because all would report the same.
  if (writer === "AnotherShard" || (writer === "AnyShard" && !problem)) return { actions: [] };

  const id = splitId({ ...split, status: { accepted } });
  const published = accepted && isPublished(observed, id) ? id : undefined;
  const ready: DesiredCondition = problem ? { status: "False", ...problem } : progress(observed, published);
  const fields = { accepted, published, summary: accepted && summaryOf(accepted) };
  const actions: Action[] = [
    {
      type: "status",
      resource: TRAFFIC_SPLITS,
      object: split,
      status: { conditions: { Ready: ready }, fields },
    },
  ];
  if (problem && problem.reason !== findCondition(split.status?.conditions, "Ready")?.reason) {
    actions.push({ type: "event", object: split, eventType: "Warning", event: problem });
  }
  return { actions };
}

/** A split stays published while its first backend is served. Otherwise any hiccup would bring the members' own routes back. */
function isPublished({ split, head }: ObservedSplit, id: string): boolean {
  if (!head) return false;
  if (split.status?.published === id) return true;
  const { owned, getsRoutes, routeSplitIds } = head;
  return owned && (!getsRoutes || (routeSplitIds.length > 0 && routeSplitIds.every((each) => each === id)));
}

function progress({ unreadyMembers }: ObservedSplit, published: string | undefined): DesiredCondition {
  if (!unreadyMembers || !published) {
    const message =
      "the first backend's HTTPRoute does not carry the split yet; if this lasts, see that object's Ready condition";
    return { status: "False", reason: "Pending", message };
  }
  if (unreadyMembers.length > 0) {
    const message = `no shard takes traffic for ${unreadyMembers.join(", ")} yet; if this lasts, check that a ready shard owns it and allows the first backend's hosts`;
    return { status: "False", reason: "Pending", message };
  }
  return { status: "True", reason: "Published", message: "traffic follows this split" };
}

function summaryOf({ backends, mirrors }: AcceptedSplit): string {
  return [
    ...backends.map(({ name, weight }) => `${name}=${weight}`),
    ...mirrors.map(({ name, percent }) => `${name}~${percent}%`),
  ].join(" ");
}
