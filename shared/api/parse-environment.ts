/** Checks what the Environment CRD's schema cannot. */
import { type Command, parseCommands } from "./command.ts";
import type { EnvironmentResource, EnvironmentSpec } from "./environment.ts";
import { DNS_LABEL } from "./host.ts";
import type { Problem } from "./meta.ts";
import { ALLOW_DIRECT_ROUTES } from "./names.ts";
import { annotatedFlag, checkWorkload, PAUSED_ANNOTATION, type WorkloadRef } from "./scaling.ts";
import { parseSchedule, type WeeklySchedule } from "./schedule.ts";
import { Faults, quote, specDuration, SpecError } from "./spec-error.ts";

export interface ListedWorkload {
  /** Where the spec lists it, such as `spec.workloads[2]`. */
  readonly field: string;
  readonly workload: WorkloadRef;
  readonly service: string | undefined;
  readonly replicas: number | undefined;
  /** The names of other listed workloads. */
  readonly after: readonly string[];
}

/** Each part falls back alone, so that an Environment with a fault still says which objects are its own. */
export interface ParsedEnvironment {
  readonly routes: readonly string[];
  /** Each comes after those that it needs, unless there is a `problem`. */
  readonly workloads: readonly ListedWorkload[];
  readonly idleAfterMs: number | undefined;
  readonly schedule: WeeklySchedule | undefined;
  readonly commands: readonly Command[];
  readonly paused: boolean;
  readonly allowDirectRoutes: boolean;
  /** The first fault. */
  readonly problem: Problem | undefined;
}

export function parseEnvironment(resource: EnvironmentResource): ParsedEnvironment {
  const { routes = [], workloads = [], idleAfter, schedule } = resource.spec ?? {};
  const faults = new Faults();
  const listed = workloads.flatMap((spec, i) =>
    faults.attempt(() => [parseWorkload(`spec.workloads[${i}]`, spec)], []),
  );
  return {
    routes: routes.map(toName),
    workloads: faults.attempt(() => inStartOrder(listed), listed),
    idleAfterMs: faults.attempt(() => specDuration("spec.idleAfter", idleAfter), undefined),
    schedule: faults.attempt(() => schedule && parseSchedule(schedule), undefined),
    commands: faults.attempt(() => parseCommands(resource), []),
    paused: faults.attempt(() => annotatedFlag(resource, PAUSED_ANNOTATION), false),
    allowDirectRoutes: faults.attempt(() => annotatedFlag(resource, ALLOW_DIRECT_ROUTES), false),
    problem: faults.first,
  };
}

function parseWorkload(field: string, spec: EnvironmentSpec["workloads"][number]): ListedWorkload {
  const service = toName(spec.service ?? "") || undefined;
  if (service !== undefined && !DNS_LABEL.test(service))
    throw new SpecError(
      `${field}.service`,
      `${quote(service)} is not a name; name a Service of this namespace`,
    );
  return {
    field,
    workload: checkWorkload(field, spec.apiVersion, spec.kind, toName(spec.name)),
    service,
    replicas: spec.replicas,
    after: [...new Set(spec.after?.map(toName))],
  };
}

/** Sorts the workloads so that each comes after those that it needs, and otherwise keeps their order. */
function inStartOrder(listed: readonly ListedWorkload[]): ListedWorkload[] {
  const byName = new Map<string, ListedWorkload>();
  for (const entry of listed) {
    const { name } = entry.workload;
    const earlier = byName.get(name)?.field;
    if (earlier) throw new SpecError(`${entry.field}.name`, `${earlier} is also named ${name}; list it once`);
    byName.set(name, entry);
  }

  const sorted = new Set<ListedWorkload>();
  const visit = (entry: ListedWorkload, path: readonly string[]): void => {
    if (sorted.has(entry)) return;
    const field = `${entry.field}.after`;
    for (const name of entry.after) {
      const needed = byName.get(name);
      if (!needed)
        throw new SpecError(field, `${quote(name)} is not in spec.workloads; list it, or correct the name`);
      if (path.includes(name)) {
        const cycle = [...path.slice(path.indexOf(name)), name].join(" after ");
        throw new SpecError(field, `${cycle} is a cycle; remove one of these dependencies`);
      }
      if (!needed.service)
        throw new SpecError(field, `nothing shows when ${name} is ready; set ${needed.field}.service`);
      visit(needed, [...path, name]);
    }
    sorted.add(entry);
  };
  for (const entry of listed) visit(entry, [entry.workload.name]);
  return [...sorted];
}

/** Kubernetes names are in lower case. */
function toName(text: string): string {
  return text.trim().toLowerCase();
}
