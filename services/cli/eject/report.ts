import { SKIP_ROUTE_ANNOTATION } from "../../../shared/api/names.ts";
import type { ObjectRef } from "../cluster/objects.ts";
import { bad, columns, good, indent, paragraphs, strong, tally } from "../terminal/text.ts";
import type { Outcome } from "./apply.ts";
import type { Member } from "./plan.ts";
import { SKIP_ANNOTATION } from "../../../shared/api/scaling.ts";

export interface EjectReport {
  readonly dryRun: boolean;
  readonly objects: readonly Ejection[];
}

export interface Ejection extends ObjectRef {
  readonly result: Outcome["result"] | "unchanged";
  /** What was done, or in a dry run would be. */
  readonly steps: readonly string[];
  readonly notes: readonly string[];
  readonly problems: readonly string[];
}

export function stepsOf(member: Member): string[] {
  const { workload, replicas, wakeTo, scaled, scaledObjects, httpRoutes, backends, routed } = member;
  const services = backends
    .map(({ name, port, weight }) => `${name}:${port}${backends.length > 1 ? ` (weight ${weight})` : ""}`)
    .join(" and ");
  return [
    ...(replicas === 0 ? [`scale ${workload?.kind} ${workload?.name} from 0 to ${wakeTo}`] : []),
    ...(scaled ? [`stop scaling it, with the annotation ${SKIP_ANNOTATION}`] : []),
    ...scaledObjects.map(({ metadata }) => `let the controller remove ScaledObject ${metadata.name}`),
    ...httpRoutes.map(
      ({ metadata }) => `point HTTPRoute ${metadata.name} at Service ${services}, and hand it over`,
    ),
    ...(routed ? [`stop generating routes, with the annotation ${SKIP_ROUTE_ANNOTATION}`] : []),
  ];
}

export function renderEjection({ dryRun, objects }: EjectReport): string[] {
  if (objects.length === 0) return ["No route objects."];
  const suffix = dryRun ? " (dry run)" : "";
  const results = new Set(objects.map(({ result }) => result));
  const afterwards = [
    "An ejected app keeps its count of replicas, unless you give it an autoscaler. Its requests are no longer held,",
    "retried or measured by an interceptor. Add its HTTPRoutes to your manifests; you can then delete its route objects.",
  ];
  return paragraphs(
    ...objects.map(({ kind, namespace, name, result, steps, notes, problems }) => [
      `${strong(`${kind} ${namespace}/${name}`)} ${(problems.length > 0 ? bad : good)(result)}${suffix}`,
      ...indent(
        columns([
          ...steps.map((step) => ["step:", step]),
          ...notes.map((note) => ["note:", note]),
          ...problems.map((problem) => ["problem:", problem]),
        ]),
      ),
    ]),
    results.has("ejected") ? afterwards : [],
    results.has("incomplete") ? ["Run the command again to finish what is incomplete."] : [],
    [`${tally(objects.map(({ result }) => result))}${suffix}.`],
  );
}
