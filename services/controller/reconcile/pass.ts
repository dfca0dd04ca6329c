import type { Key, Problem } from "../../../shared/api/meta.ts";
import type { KubeApi } from "../../../shared/kube/client.ts";
import type { RecordEvent } from "../../../shared/kube/events.ts";
import type { Workload } from "../../../shared/kube/scale.ts";
import type { Peer } from "../../../shared/model/peer.ts";
import type { RouteReport } from "../../../shared/protocol/route-report.ts";
import type { Cluster } from "../cluster.ts";

export interface InterceptorAnswer {
  readonly ready: boolean;
  /** `unknown`: it does not serve the object. `silent`: it did not answer. */
  readonly report: RouteReport | "unknown" | "silent";
}

export type HandoverStage = "claimed" | "drained" | "released";

/** Everything that a reconcile can do to the world outside its process. */
export interface Effects {
  readonly kube: KubeApi;
  readonly recordEvent: RecordEvent;
  /** Asks each of this shard's interceptors. */
  readonly askInterceptors: (key: Key) => Promise<InterceptorAnswer[]>;
  readonly checkWorkload: (workload: Workload) => Promise<Problem | undefined>;
  readonly readNamespace: (name: string) => Promise<void>;
  readonly countHandover: (stage: HandoverStage) => void;
  readonly now: () => Date;
}

/** One reconcile of one key. */
export interface Pass extends Effects {
  readonly cluster: Cluster;
  /** This shard, as it is published. */
  readonly self: Peer;
}

/** The pass has acted on, or would have to act on, something that is no longer so. Another pass mends that. */
export class StaleError extends Error {}
