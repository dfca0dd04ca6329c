/** Which route objects and Environments would change shard if the shards changed. `plan` and `drain` show this before anything is written. */
import { namespaceOf } from "../../../shared/api/meta.ts";
import { ownerOf } from "../../../shared/api/names.ts";
import { parseRoute } from "../../../shared/api/parse-route.ts";
import { checkHosts } from "../../../shared/model/allowed-hosts.ts";
import type { Assignment } from "../../../shared/ownership/assign.ts";
import {
  type AppObject,
  assignmentOf,
  isEnvironment,
  refOf,
  type ObjectInNamespace,
  type ObjectRef,
} from "../cluster/objects.ts";
import type { CandidateShard } from "../cluster/shards.ts";

/** Changes are listed in this order, the harmful ones first. */
const EFFECTS = ["orphan", "refuse", "stuck", "overlap", "move", "adopt"] as const;

export interface Change extends ObjectRef {
  readonly effect: (typeof EFFECTS)[number];
  readonly from: string | null;
  readonly to: string | null;
  readonly detail: string;
}

export function isHarmful({ effect }: Change): boolean {
  return effect !== "move" && effect !== "adopt";
}

/** Compares each object's assignment among the shards `before` and `after`. A fault that exists in both is no change. */
export function diffAssignments(
  objects: readonly ObjectInNamespace<AppObject>[],
  before: readonly CandidateShard[],
  after: readonly CandidateShard[],
): Change[] {
  const changes = objects.flatMap((subject): Change[] => {
    const [now, later] = [checkedAssignmentOf(subject, before), checkedAssignmentOf(subject, after)];
    // While none of the shards that select an object is ready, its owner keeps it.
    const from = now.winner ?? (now.selecting.length > 0 ? ownerOf(subject.object) : undefined);
    const found = effectOf(now, later, from);
    return found
      ? [{ ...refOf(subject.object), ...found, from: from ?? null, to: later.winner ?? null }]
      : [];
  });
  return changes.sort((a, b) => EFFECTS.indexOf(a.effect) - EFFECTS.indexOf(b.effect));
}

interface CheckedAssignment extends Assignment {
  /** Why the winner does not allow the object's hosts. */
  readonly refusal: string | undefined;
}

function checkedAssignmentOf(
  subject: ObjectInNamespace<AppObject>,
  shards: readonly CandidateShard[],
): CheckedAssignment {
  const assignment = assignmentOf(subject, shards);
  if (!assignment) throw new Error("cannot tell which shard takes what without the right to get namespaces");
  const allowed = shards.find(({ name }) => name === assignment.winner)?.allowedHosts ?? [];
  const { object } = subject;
  const matches =
    allowed.length > 0 && !isEnvironment(object) ? (parseRoute(object).route?.matches ?? []) : [];
  const hosts = matches.map(({ host }) => host);
  return { ...assignment, refusal: checkHosts(allowed, namespaceOf(object), hosts)?.fault };
}

function effectOf(
  now: CheckedAssignment,
  later: CheckedAssignment,
  from: string | undefined,
): Pick<Change, "effect" | "detail"> | undefined {
  if (later.selecting.length === 0)
    return now.selecting.length > 0 ? { effect: "orphan", detail: "no shard would select it" } : undefined;
  if (later.winner === undefined) {
    const detail = `no shard that would select it (${later.selecting.join(", ")}) is ready`;
    return now.winner === undefined ? undefined : { effect: "stuck", detail };
  }
  if (later.refusal && !now.refusal) return { effect: "refuse", detail: `allowedHosts: ${later.refusal}` };
  if (later.overlap.some((shard) => !now.overlap.includes(shard)))
    return {
      effect: "overlap",
      detail: `${later.overlap.join(", ")} would select it with the same priority`,
    };
  if (later.winner !== from)
    return { effect: from ? "move" : "adopt", detail: later.refusal ? `allowedHosts: ${later.refusal}` : "" };
  return now.refusal && !later.refusal
    ? { effect: "adopt", detail: "its hosts would be allowed" }
    : undefined;
}
