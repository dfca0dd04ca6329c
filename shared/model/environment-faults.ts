import type { Problem } from "../api/meta.ts";

/** Reasons of the Ready condition for a workload that cannot be read. */
export const UNREADABLE = [
  "WorkloadNotFound",
  "WorkloadNotScalable",
  "WorkloadForbidden",
  "UnknownWorkloadKind",
] as const;

/** Those with which an Environment is still woken, but no longer put to sleep. */
export const ONLY_WOKEN = [
  ...UNREADABLE,
  "ServiceNotFound",
  "ScaledByScaledObject",
  "RouteNotServed",
  "SplitAcrossShards",
] as const;

export interface EnvironmentFault extends Problem {
  readonly reason: (typeof ONLY_WOKEN)[number];
}
