import type { Key, Problem } from "../../../shared/api/meta.ts";
import type { DesiredCondition } from "../../../shared/kube/conditions.ts";
import { HANDOVER_STUCK, OVERLAP, UNCLAIMED } from "../ownership/next-step.ts";
import type { Census } from "./census.ts";

export interface ShardFacts {
  readonly census: Census;
  /** Whether other shards may count on this one's interceptors. */
  readonly serving: boolean;
  readonly draining: boolean;
  /** Namespaces for which it still keeps a record. */
  readonly records: number;
  /** What it depends on and cannot use. */
  readonly problems: readonly Problem[];
}

export type Findings = Readonly<Record<string, DesiredCondition | undefined>>;

const EXAMPLES = 3;

/** A Shard's conditions, the most pressing first. All but `Ready` are present only when they have something to say. */
export function shardFindings({ census, serving, draining, records, problems }: ShardFacts): Findings {
  const [problem] = problems;
  return {
    Ready: serving
      ? { status: "True", reason: "Serving", message: "an interceptor is ready" }
      : {
          status: "False",
          reason: "NoInterceptor",
          message: "no interceptor is ready, so the shard takes no objects; check its interceptor pods",
        },
    Degraded: problem && {
      status: "True",
      reason: problem.reason,
      message: [...new Set(problems.map(({ message }) => message))].join(". "),
    },
    [HANDOVER_STUCK]: listing(HANDOVER_STUCK, census.stuck, "cannot move to their next shard"),
    [OVERLAP]: listing(OVERLAP, census.overlap, "are also selected by a shard of the same priority"),
    Drained: draining ? drained(census.departing.length, records) : undefined,
    [UNCLAIMED]: listing(UNCLAIMED, census.unclaimed, "are selected by no shard"),
  };
}

export function healthOf(findings: Findings): string {
  const pressing = Object.entries(findings).find(
    ([type, finding]) => finding && (type !== "Ready" || finding.status !== "True"),
  );
  return pressing?.[1]?.reason ?? "Healthy";
}

function listing(reason: string, keys: readonly Key[], predicate: string): DesiredCondition | undefined {
  if (keys.length === 0) return undefined;
  const examples = keys.toSorted().slice(0, EXAMPLES).join(", ");
  const message = `${keys.length} object(s) ${predicate}, such as ${examples}; "shardgate explain" says why`;
  return { status: "True", reason, message };
}

function drained(departing: number, records: number): DesiredCondition {
  return departing + records === 0
    ? { status: "True", reason: "Drained", message: "the shard serves nothing" }
    : {
        status: "False",
        reason: "Draining",
        message: "objects are moving to other shards; status.departing counts them",
      };
}
