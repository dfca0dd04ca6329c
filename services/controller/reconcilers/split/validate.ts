import { makeKey, namespaceOf, splitKey, type Key, type Problem } from "../../../../shared/api/meta.ts";
import { ROUTE_RESOURCES } from "../../../../shared/api/resources.ts";
import type { RouteResource } from "../../../../shared/api/route-resource.ts";
import type { AcceptedSplit, TrafficSplit } from "../../../../shared/api/traffic-split.ts";
import type { Store } from "../../../../shared/kube/store.ts";
import { memberKeys, olderFirst, type Splits } from "../../../../shared/model/splits.ts";

type Members = Omit<AcceptedSplit, "mirrorBy">;

export type Validation =
  | { readonly members: Members; readonly problem?: undefined }
  /** `revoke`: the spec that was accepted before must be dropped too. */
  | { readonly problem: Problem; readonly revoke?: boolean };

interface MemberSpec {
  readonly name: string;
  readonly kind?: string | undefined;
}

/** Every key that a split's spec could mean. */
export function namedKeys(split: TrafficSplit): Key[] {
  return memberSpecs(split).flatMap(({ spec }) => candidates(split, spec));
}

/** The members that exist, in the spec's order. */
export function existingMembers(split: TrafficSplit, objects: Store<RouteResource>): RouteResource[] {
  return memberSpecs(split).flatMap(({ spec }) => findMember(split, spec, objects) ?? []);
}

/** Checks a split's spec against the objects and the other splits of its namespace. */
export function validateSplit(
  split: TrafficSplit,
  objects: Store<RouteResource>,
  splits: Pick<Splits, "accepting">,
): Validation {
  const otherSplitOf = (key: Key): TrafficSplit | undefined =>
    splits
      .accepting(key)
      .filter((each) => each !== split)
      .sort(olderFirst)[0];
  // Two splits can accept one member at the same moment. Then the younger gives way.
  for (const key of memberKeys(split)) {
    const other = otherSplitOf(key);
    if (other && olderFirst(other, split) < 0)
      return { problem: taken("spec", splitKey(key).name, other), revoke: true };
  }

  const found: RouteResource[] = [];
  for (const { field, spec } of memberSpecs(split)) {
    const member = findMember(split, spec, objects);
    if (!member) {
      const what = spec.kind ?? "InterceptorRoute or HTTPScaledObject";
      return invalid(
        "MemberNotFound",
        `${field}: there is no ${what} ${spec.name} in this namespace; create it, or correct the name`,
      );
    }
    if (found.includes(member))
      return invalid("InvalidSpec", `${field}: ${spec.name} is listed twice; remove one`);
    const key = makeKey(member.kind, namespaceOf(split), member.metadata.name);
    const other = otherSplitOf(key);
    if (other && !memberKeys(split).includes(key)) return { problem: taken(field, spec.name, other) };
    found.push(member);
  }

  const { backends = [], mirrors = [] } = split.spec ?? {};
  if (backends.every(({ weight }) => weight === 0)) {
    return invalid("InvalidSpec", "spec.backends: all weights are zero; give one backend a weight");
  }
  const named = (i: number): { kind: RouteResource["kind"]; name: string } => {
    const { kind, metadata } = found[i] as RouteResource;
    return { kind, name: metadata.name };
  };
  return {
    members: {
      backends: backends.map(({ weight = 1 }, i) => ({ ...named(i), weight })),
      mirrors: mirrors.map(({ percent = 100 }, i) => ({ ...named(backends.length + i), percent })),
    },
  };
}

/** What traffic follows from now on. An invalid spec leaves the last valid one in force. */
export function acceptedAfter(
  { status }: TrafficSplit,
  validation: Validation,
  mirrorBy: AcceptedSplit["mirrorBy"],
): AcceptedSplit | undefined {
  if (!validation.problem) return { ...validation.members, mirrorBy };
  return validation.revoke ? undefined : status?.accepted;
}

function memberSpecs({ spec }: TrafficSplit): { field: string; spec: MemberSpec }[] {
  return (["backends", "mirrors"] as const).flatMap((list) =>
    (spec?.[list] ?? []).map((member, i) => ({ field: `spec.${list}[${i}]`, spec: member })),
  );
}

function candidates(split: TrafficSplit, { name, kind }: MemberSpec): Key[] {
  const kinds = kind ? [kind] : ROUTE_RESOURCES.map((resource) => resource.kind);
  return kinds.map((each) => makeKey(each, namespaceOf(split), name.trim().toLowerCase()));
}

function findMember(
  split: TrafficSplit,
  spec: MemberSpec,
  objects: Store<RouteResource>,
): RouteResource | undefined {
  return candidates(split, spec)
    .map((key) => objects.get(key))
    .find((object) => object !== undefined);
}

function taken(field: string, name: string, other: TrafficSplit): Problem {
  return {
    reason: "MemberTaken",
    message: `${field}: ${name} is already a member of TrafficSplit ${other.metadata.name}; remove it from one of the two`,
  };
}

function invalid(reason: string, message: string): Validation {
  return { problem: { reason, message } };
}
