import type { Condition } from "../../../shared/api/meta.ts";
import { servingShards } from "../../../shared/api/names.ts";
import { routeInForce } from "../../../shared/model/last-valid-spec.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { inForce } from "../cluster/environments.ts";
import { summarizeObject, type ObjectSummary } from "../cluster/object-summary.ts";
import { type ObjectInNamespace, subjectOf } from "../cluster/objects.ts";
import type { InstalledShard } from "../cluster/shards.ts";
import { type Activity, readActivity } from "./activity.ts";
import type { EnvironmentExplanation } from "./environment.ts";
import { readRouting, type Routing } from "./routing.ts";
import { readScaling, type ScalingSummary } from "./scaling.ts";
import { explainSelection, type SelectionResult } from "./selection.ts";

export interface ExplainReport {
  /** Set if the target is a URL. */
  readonly request?: {
    readonly url: string;
    /** The object that gets it, or would if it were routed, comes first. */
    readonly matches: readonly {
      readonly object: string;
      readonly match: string;
      readonly routed: boolean;
    }[];
  };
  /** There are two if an object of each kind has the name. */
  readonly objects: readonly Explanation[];
  readonly environments: readonly EnvironmentExplanation[];
}

export interface Explanation extends Omit<ObjectSummary, "selectedBy"> {
  /** The owner, and during a handover the shard before it. */
  readonly servedBy: readonly string[];
  /** Whether the shards select the object by its Environment's labels and annotations, and not by its own. */
  readonly followsEnvironment: boolean | undefined;
  readonly activity: Activity | undefined;
  readonly shards: readonly SelectionResult[] | undefined;
  readonly conditions: readonly Condition[];
  readonly routing: Routing;
  readonly scaling: ScalingSummary | undefined;
}

export async function explainObject(
  cluster: Cluster,
  subject: ObjectInNamespace,
  shards: readonly InstalledShard[] | undefined,
): Promise<Explanation> {
  const { object } = subject;
  const { selectedBy: _, ...summary } = summarizeObject(subject, shards);
  const route = routeInForce(object);
  const owner = shards?.find(({ name }) => name === summary.owner);
  const environment =
    subject.environment && inForce(subject.environment, shards) ? subject.environment : undefined;
  const [routing, scaling, activity] = await Promise.all([
    readRouting(cluster, object, route),
    route &&
      readScaling(cluster, { route, environment: environment?.model }, summary.owner ?? undefined, owner),
    readActivity(cluster, object, environment, owner),
  ]);
  return {
    ...summary,
    servedBy: servingShards(object),
    followsEnvironment: shards && subjectOf(subject, shards) !== object,
    activity,
    shards: shards && explainSelection(subject, shards),
    conditions: object.status?.conditions ?? [],
    routing,
    scaling,
  };
}
