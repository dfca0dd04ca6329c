import { namespaceOf } from "../../../shared/api/meta.ts";
import { ownerOf } from "../../../shared/api/names.ts";
import { poolKeyOf, type Subject } from "../../../shared/ownership/assign.ts";
import type { Peer } from "../../../shared/model/peer.ts";
import {
  findMismatch,
  formatMismatch,
  formatSelector,
  type Mismatch,
} from "../../../shared/ownership/selector.ts";
import { type AppObject, assignmentOf, type ObjectInNamespace, subjectOf } from "../cluster/objects.ts";

export interface SelectionResult {
  readonly shard: string;
  readonly verdict: "wins" | "loses" | "selects" | "does not select" | "unknown";
  readonly why: string;
}

/** Says for each shard whether it gets the object and why, the winner first. It only puts the assignment into words. */
export function explainSelection(
  entry: ObjectInNamespace<AppObject>,
  shards: readonly Peer[],
): SelectionResult[] {
  const subject = { object: subjectOf(entry, shards), namespaceLabels: entry.namespaceLabels };
  const assignment = assignmentOf(entry, shards);
  const winner = shards.find(({ name }) => name === assignment?.winner);
  const explain = (shard: Peer): Omit<SelectionResult, "shard"> => {
    const { selector } = shard;
    if (!selector) return { verdict: "unknown", why: "its selector cannot be read" };
    if (selector.namespaceSelector && !subject.namespaceLabels)
      return { verdict: "unknown", why: "its namespaceSelector needs the Namespace's labels" };
    const mismatch = findMismatch(selector, subject.object, subject.namespaceLabels ?? {});
    if (mismatch)
      return {
        verdict: "does not select",
        why: `${formatMismatch(mismatch)} (${describeActual(subject, mismatch)})`,
      };

    if (subject.object.kind === "Environment" && !shard.knowsEnvironments)
      return { verdict: "does not select", why: "its release knows no Environments" };

    const matched = `matches ${formatSelector(selector)}`;
    const unfit = shard.draining ? "drained" : !shard.alive ? "dead" : !shard.ready ? "not ready" : undefined;
    if (unfit) return { verdict: "loses", why: `${matched}, but the shard is ${unfit}` };
    if (!winner || !assignment) return { verdict: "selects", why: matched };
    if (shard !== winner)
      return { verdict: "loses", why: `${matched}, but ${whyOutranks(subject, winner, shard)}` };

    const [runnerUp] = shards
      .filter(
        (other) => other !== shard && other.ready && other.alive && assignment.selecting.includes(other.name),
      )
      .sort((a, b) => b.priority - a.priority);
    return {
      verdict: "wins",
      why: `${matched}, and ${runnerUp ? whyOutranks(subject, shard, runnerUp) : "no other shard can take it"}`,
    };
  };
  return shards
    .toSorted((a, b) => Number(b === winner) - Number(a === winner))
    .map((shard) => ({ shard: shard.name, ...explain(shard) }));
}

function whyOutranks({ object }: ObjectInNamespace<Subject>, winner: Peer, loser: Peer): string {
  if (winner.priority > loser.priority)
    return `priority ${winner.priority} of ${winner.name} beats ${loser.priority} of ${loser.name}`;
  if (winner.pool && winner.pool === loser.pool)
    return `pool ${winner.pool} hashes Service ${poolKeyOf(object).join("/")} to ${winner.name}`;
  const tieBreak = ownerOf(object) === winner.name ? "the present owner stays" : "the oldest shard wins";
  return `${winner.name} and ${loser.name} tie at priority ${winner.priority}, so ${tieBreak}`;
}

function describeActual(
  { object, namespaceLabels }: ObjectInNamespace<Subject>,
  { part, requirement }: Mismatch,
): string {
  const noun = object.kind === "Environment" ? "Environment" : "object";
  if (part === "namespaces" || !requirement) return `the ${noun} is in ${namespaceOf(object)}`;
  const onNamespace = part === "namespaceSelector";
  const values = (onNamespace ? namespaceLabels : object.metadata[part]) ?? {};
  const { key } = requirement;
  const has = Object.hasOwn(values, key) ? `${key}=${values[key]?.slice(0, 80)}` : `no ${key}`;
  return `the ${onNamespace ? "namespace" : noun} has ${has}`;
}
