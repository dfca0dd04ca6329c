import type { Problem } from "../api/meta.ts";
import { qualifiedName, type Resource } from "../api/resources.ts";
import { messageOf } from "../runtime/log.ts";
import { hasStatus } from "./error.ts";

/** One stream of objects into a cache: a list and watch, or a poll. */
export interface Watch {
  /** The id is the same in every process that has the same configuration. */
  readonly id: string;
  /** Undefined for a watch of the whole cluster. */
  readonly namespace: string | undefined;
  /** The resourceVersion of the last change that it delivered. */
  readonly lastChange: string;
  /** The resourceVersion up to which it has delivered every change. */
  readonly position: string;
  /** What is wrong right now, if anything. The cache keeps what it has meanwhile. */
  readonly problem: Problem | undefined;
  /** Set if changes do not come by themselves, but only with the next poll. */
  readonly polled?: boolean;
  /** Set if its resource is optional and the cluster does not serve it. */
  readonly absent?: boolean;
  /** Reads everything again, as soon as possible. */
  refresh(): void;
}

/** Says why a resource cannot be read, and what to do about it. */
export function watchProblem(error: unknown, resource: Resource, namespace: string | undefined): Problem {
  const name = qualifiedName(resource);
  if (hasStatus(error, 404)) {
    return {
      reason: "CRDMissing",
      message: `the cluster does not serve ${name} (${resource.apiVersion}); install its CRD`,
    };
  }
  if (hasStatus(error, 403)) {
    const where = namespace ? `in namespace ${namespace}` : "in the cluster";
    return {
      reason: "Forbidden",
      message: `not allowed to read ${name} ${where}; run "helm upgrade --reuse-values" on the shard's release to restore its roles`,
    };
  }
  return { reason: "APIServerUnavailable", message: `cannot read ${name}: ${messageOf(error)}` };
}
