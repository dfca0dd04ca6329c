/** Finds the pods that a lower count will remove, where Kubernetes lets that be known or chosen. */
import type { WorkloadRef } from "../../../shared/api/scaling.ts";
import { MAX_VICTIMS } from "../../../shared/model/scale-in.ts";
import type { Requests } from "../collector/pod-loads.ts";

/** The API server cuts a `generateName` to this length, and adds five characters. */
const MAX_PREFIX_LENGTH = 58;
const SUFFIX_LENGTH = 5;
const COST_EPOCH_SECONDS = 1_700_000_000;

export interface VictimFacts {
  readonly workload: WorkloadRef;
  readonly replicas: number;
  /** The pods behind the App's Services, without terminating ones, and whether each is ready. */
  readonly pods: ReadonlyMap<string, boolean>;
  readonly byPod: ReadonlyMap<string, Requests>;
  /** Whether the scaler may set a pod's deletion cost. */
  readonly mayMark: boolean;
  /** The victims so far, which stay if they can. */
  readonly chosen: readonly string[];
}

export interface Victims {
  /** Sorted by name. Empty if only pods that have no address yet will go. */
  readonly pods: readonly string[];
  /** The count that removes them. It is above the one asked for if that would take more than `MAX_VICTIMS`. */
  readonly target: number;
  /** Whether they go only if they are marked. */
  readonly needMarks: boolean;
}

/** Undefined if any pod may go, or if no ready pod would be left to take the requests. */
export function findVictims(facts: VictimFacts, wanted: number): Victims | undefined {
  const { workload, replicas, pods, mayMark } = facts;
  const kind = workload.apiVersion === "apps/v1" ? workload.kind.toLowerCase() : undefined;
  const target = Math.max(wanted, replicas - MAX_VICTIMS);
  const needMarks = kind === "deployment" || kind === "replicaset";
  const victims =
    kind === "statefulset"
      ? highestOrdinals(facts, target)
      : needMarks && mayMark && leastBusy(facts, target);
  if (!victims || !pods.entries().some(([name, ready]) => ready && !victims.includes(name))) return undefined;
  return { pods: victims.toSorted(), target, needMarks };
}

/**
 * The lowest cost goes first. It falls by one each second, so a mark that a killed scaler left behind never outranks a new one.
 * It fits the annotation's 32 bits until 2091.
 */
export function deletionCostAt(wallNow: number): number {
  return Math.min(-1, COST_EPOCH_SECONDS - Math.floor(wallNow / 1000));
}

/** `spec.ordinals.start` cannot be read. While pods are missing, it is taken to be the lowest that fits, which drains more. */
function highestOrdinals({ workload, replicas, pods }: VictimFacts, target: number): string[] | undefined {
  const prefix = `${workload.name}-`;
  const ordinals = [...pods.keys()]
    .filter((name) => name.startsWith(prefix) && /^\d+$/.test(name.slice(prefix.length)))
    .map((name) => Number(name.slice(prefix.length)));
  if (ordinals.length === 0 || ordinals.length > replicas) return undefined;
  const start = Math.max(0, Math.min(...ordinals, Math.max(...ordinals) - replicas + 1));
  const end = Math.max(start + replicas, Math.max(...ordinals) + 1);
  const count = end - start - target;
  return count > MAX_VICTIMS
    ? undefined
    : Array.from({ length: count }, (_, index) => prefix + (end - 1 - index));
}

/**
 * A ReplicaSet removes pending and unready pods before it looks at costs, so those come first here too. Costs rank only the pods
 * of one ReplicaSet, so there is no choice during a rollout, or if a Service also selects another workload's pods.
 */
function leastBusy(
  { workload, replicas, pods, byPod, chosen }: VictimFacts,
  target: number,
): string[] | undefined {
  const names = [...pods.keys()];
  const [prefix, ...others] = new Set(names.map((name) => name.slice(0, -SUFFIX_LENGTH)));
  const isOurs = prefix?.startsWith(`${workload.name}-`.slice(0, MAX_PREFIX_LENGTH));
  if (!isOurs || others.length > 0 || names.length > replicas) return undefined;
  const by =
    (rank: (name: string) => number | boolean | undefined) =>
    (a: string, b: string): number =>
      Number(rank(a) ?? 0) - Number(rank(b) ?? 0);
  const order = [
    by((name) => pods.get(name)),
    by((name) => !chosen.includes(name)),
    by((name) => byPod.get(name)?.open),
    by((name) => byPod.get(name)?.oldestMs),
  ];
  return names
    .sort((a, b) => order.reduce((result, compare) => result || compare(a, b), 0))
    .slice(0, Math.max(0, names.length - target));
}
