import { namespaceOf } from "../../../shared/api/meta.ts";
import { ownerOf } from "../../../shared/api/names.ts";
import { parseRoute } from "../../../shared/api/parse-route.ts";
import type { AllowedHost } from "../../../shared/config/selection.ts";
import { checkHosts } from "../../../shared/model/allowed-hosts.ts";
import type { Assignment } from "../../../shared/ownership/assign.ts";
import type { Peer } from "../../../shared/model/peer.ts";
import { refOf, type ObjectRef, type Placed } from "../cluster/objects.ts";
import { assignmentOf } from "../standing.ts";

export interface Contender extends Peer {
  /** Undefined if its values cannot be read. */
  readonly allowedHosts: readonly AllowedHost[] | undefined;
}

/** The harmful ones first. */
export const EFFECTS = ["orphan", "refuse", "stuck", "overlap", "move", "adopt"] as const;
export type Effect = (typeof EFFECTS)[number];

export interface Change extends ObjectRef {
  readonly effect: Effect;
  readonly from: string | null;
  readonly to: string | null;
  readonly detail: string;
}

export function isHarmful({ effect }: Change): boolean {
  return effect !== "move" && effect !== "adopt";
}

/** What becomes of the objects if the shards `before` turn into those `after`. What is amiss already is no change. */
export function forecast(
  objects: readonly Placed[],
  before: readonly Contender[],
  after: readonly Contender[],
): Change[] {
  const changes = objects.flatMap((placed): Change[] => {
    const [now, later] = [outlook(placed, before), outlook(placed, after)];
    // While none of the shards that select an object is ready, its owner keeps it.
    const from = now.winner ?? (now.selecting.length > 0 ? ownerOf(placed.object) : undefined);
    const found = effectOf(now, later, from);
    return found ? [{ ...refOf(placed.object), ...found, from: from ?? null, to: later.winner ?? null }] : [];
  });
  return changes.sort((a, b) => EFFECTS.indexOf(a.effect) - EFFECTS.indexOf(b.effect));
}

interface Outlook extends Assignment {
  /** Why the winner does not allow the object's hosts. */
  readonly refusal: string | undefined;
}

function outlook(placed: Placed, shards: readonly Contender[]): Outlook {
  const assignment = assignmentOf(placed, shards);
  if (!assignment) throw new Error("cannot tell which shard takes what without the right to get namespaces");
  const allowed = shards.find(({ name }) => name === assignment.winner)?.allowedHosts ?? [];
  const matches = allowed.length > 0 ? (parseRoute(placed.object).route?.matches ?? []) : [];
  const refusal = checkHosts(
    allowed,
    namespaceOf(placed.object),
    matches.map(({ host }) => host),
  );
  return { ...assignment, refusal: refusal?.fault };
}

function effectOf(
  now: Outlook,
  later: Outlook,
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
