import type { Condition } from "../../../shared/api/meta.ts";
import { servingShards } from "../../../shared/api/names.ts";
import { routeInForce } from "../../../shared/model/last-valid-spec.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { summarizeObject, type ObjectSummary } from "../cluster/object-summary.ts";
import type { ObjectInNamespace } from "../cluster/objects.ts";
import type { InstalledShard } from "../cluster/shards.ts";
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
}

export interface Explanation extends Omit<ObjectSummary, "selectedBy"> {
  /** The owner, and during a handover the shard before it. */
  readonly servedBy: readonly string[];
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
  const [routing, scaling] = await Promise.all([
    readRouting(cluster, object, route),
    route && readScaling(cluster, route, summary.owner ?? undefined, owner),
  ]);
  return {
    ...summary,
    servedBy: servingShards(object),
    shards: shards && explainSelection(subject, shards),
    conditions: object.status?.conditions ?? [],
    routing,
    scaling,
  };
}
