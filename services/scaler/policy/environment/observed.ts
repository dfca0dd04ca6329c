/** An Environment as one scaler replica sees it at one moment. Its times are on the monotonic clock, except `wallNow`. */
import type { EnvironmentStatus } from "../../../../shared/api/environment.ts";
import type { Problem } from "../../../../shared/api/meta.ts";
import type { Pods, StayAwake } from "../../../../shared/model/app-state.ts";
import type { Environment, Step } from "../../../../shared/model/environment.ts";
import type { EnvironmentFault } from "../../../../shared/model/environment-faults.ts";
import type { Activity } from "../../collector/metric-collector.ts";

export interface ObservedStep extends Step {
  /**
   * `restore`: the Environment saves its count, zeroes it and restores it. `autoscale`: the Environment only says when, and
   * its route object's settings give the count. `leave`: another shard or autoscaler has it. `return`: it was put to sleep,
   * and is no longer listed.
   */
  readonly role: "restore" | "autoscale" | "leave" | "return";
  /** The count as it was last read or written. */
  readonly count: number | undefined;
  /** Whether the count may have changed since then. */
  readonly stale: boolean;
  readonly reading: boolean;
  readonly readAt: number;
  /** Whether a write is under way. */
  readonly writing: boolean;
  /** The count in the Environment's status. */
  readonly saved: number | undefined;
  /** The count that it wakes to. Zero for one that had none, and that nothing needs. */
  readonly wakeTo: number;
  /** The count that it would idle at, if that may be less than `wakeTo`. */
  readonly idlesAt?: number | undefined;
  /** Set if `wakeTo` is 1 only for lack of a saved count. */
  readonly isGuess: boolean;
  readonly pods: Pods;
  /** Whether its Service lists any pod, even one that is terminating. */
  readonly hasEndpoints: boolean;
  readonly readyAddresses: readonly string[];
  /** Why its count cannot be read. */
  readonly readProblem: Problem | undefined;
  /** Why the API server refused the last write of its count. The write is tried again. */
  readonly writeProblem: Problem | undefined;
}

export interface ObservedEnvironment {
  readonly environment: Environment;
  readonly status: EnvironmentStatus;
  readonly generation: number | undefined;
  /**
   * `lead`: this replica does everything. `wake`: it only wakes the Environment for a request, as any replica does of any shard
   * that serves a member. `standDown`: it wakes all that sleeps and then leaves it alone, because the Environment is refused,
   * deleted or selected by no shard.
   */
  readonly role: "lead" | "wake" | "standDown" | undefined;
  readonly steps: readonly ObservedStep[];
  readonly activity: Activity;
  /** Since when no request to a member can have gone unseen. Infinity while some may. */
  readonly completeSince: number;
  /** The end of the members' initial cooldown. */
  readonly keepAwakeUntil: number;
  readonly stayAwake: StayAwake | undefined;
  /** What someone has to mend before it can sleep. The message begins with the field. */
  readonly fault: EnvironmentFault | undefined;
  /** When its deletion was asked for, as a Unix time. */
  readonly deletedAt?: number | undefined;
  /** A way to a workload whose requests are not seen. */
  readonly unseenTraffic: Problem | undefined;
  /** False during a handover, while a watch is down, and while a member's settings forbid scaling down. */
  readonly canScaleDown: boolean;
  /** Whether an object that is not in the caches can be taken not to exist. */
  readonly synced: boolean;
  readonly now: number;
  readonly wallNow: number;
}

/**
 * Whether a step is to run while the Environment is awake, and this shard is the one to start it. A workload that cannot be read
 * is so only while it exists and has a saved count.
 */
export function isOurs({ role, wakeTo, saved, readProblem }: ObservedStep): boolean {
  const isReachable = !readProblem || (saved !== undefined && readProblem.reason !== "WorkloadNotFound");
  return role !== "leave" && wakeTo > 0 && isReachable;
}
