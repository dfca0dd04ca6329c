import { namespaceOf, type KubeObject, type StringMap } from "../api/meta.ts";
import type { Selector } from "../api/shard.ts";
import {
  formatLabelSelector,
  formatRequirement,
  mayMatchBoth,
  satisfies,
  type LabelSelector,
  type Requirement,
} from "../api/label-selector.ts";

/** A part of a selector that an object does not satisfy. */
export interface Mismatch {
  readonly part: keyof Selector;
  readonly requirement?: Requirement;
}

export function selects(selector: Selector, object: KubeObject, namespaceLabels: StringMap): boolean {
  return findMismatch(selector, object, namespaceLabels) === undefined;
}

export function selectsNamespace(selector: Selector, namespace: string, namespaceLabels: StringMap): boolean {
  return namespaceMismatch(selector, namespace, namespaceLabels) === undefined;
}

/** False only if no object can be selected by both. A selector that cannot be read may select anything. */
export function mayOverlap(a: Selector = {}, b: Selector = {}): boolean {
  return (
    (!a.namespaces || !b.namespaces || a.namespaces.some((name) => b.namespaces?.includes(name))) &&
    mayMatchBoth(a.namespaceSelector, b.namespaceSelector) &&
    mayMatchBoth(a.labels, b.labels) &&
    mayMatchBoth(a.annotations, b.annotations)
  );
}

/** The first clause that keeps a selector from taking an object. */
export function findMismatch(
  selector: Selector,
  object: KubeObject,
  namespaceLabels: StringMap,
): Mismatch | undefined {
  return (
    namespaceMismatch(selector, namespaceOf(object), namespaceLabels) ??
    unmet("labels", selector.labels, object.metadata.labels) ??
    unmet("annotations", selector.annotations, object.metadata.annotations)
  );
}

export function formatMismatch({ part, requirement }: Mismatch): string {
  return requirement ? `${part}: ${formatRequirement(requirement)}` : `${part}: not listed`;
}

/** Writes a selector on one line. The hooks of every release compare this with a Shard's `status.selector`, so it is fixed. */
export function formatSelector({ namespaces, ...parts }: Selector): string {
  const clauses = Object.entries(parts).flatMap(([part, selector]) =>
    selector ? [`${part}: ${formatLabelSelector(selector)}`] : [],
  );
  if (namespaces) clauses.unshift(`namespaces: ${namespaces.join(",")}`);
  return clauses.join("; ") || "all";
}

function namespaceMismatch(selector: Selector, namespace: string, labels: StringMap): Mismatch | undefined {
  if (selector.namespaces && !selector.namespaces.includes(namespace)) return { part: "namespaces" };
  return unmet("namespaceSelector", selector.namespaceSelector, labels);
}

function unmet(
  part: keyof Selector,
  selector: LabelSelector | undefined,
  labels: StringMap = {},
): Mismatch | undefined {
  const requirement = selector?.find((candidate) => !satisfies(candidate, labels));
  return requirement && { part, requirement };
}
