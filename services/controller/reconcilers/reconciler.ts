/** What a reconciler is: `observe` reads, `plan` decides, and the shared `apply` writes. */
import type { HttpRoute } from "../../../shared/api/http-route.ts";
import type { Key, KubeObject, OwnerReference, Problem } from "../../../shared/api/meta.ts";
import type { Resource } from "../../../shared/api/resources.ts";
import type { RouteResource } from "../../../shared/api/route-resource.ts";
import type { KubeApi } from "../../../shared/kube/client.ts";
import type { EventType, RecordEvent } from "../../../shared/kube/events.ts";
import type { Workload } from "../../../shared/kube/scale.ts";
import type { Peer } from "../../../shared/model/peer.ts";
import type { RouteReport } from "../../../shared/protocol/route-report.ts";
import type { Cluster } from "../cache/cluster.ts";
import type { Child, DesiredStatus, Patch } from "../compare.ts";
import type { ReconcileResult } from "../queue/worker.ts";

export interface Reconciler<Observed> {
  /** Reads all that `plan` needs into one plain value, and writes nothing. Undefined means that there is nothing to do. */
  observe(
    context: ReconcileContext,
    key: Key,
    self: Peer,
  ): Observed | undefined | Promise<Observed | undefined>;
  /**
   * Decides what to write. It is pure. When an action is refused, it is called again with the refusals so far. It can
   * then leave that action out and report the problem; if it asks for the action again, the reconcile fails.
   */
  plan(observed: Observed, refusals: readonly Refusal[]): Plan;
}

export interface Plan extends ReconcileResult {
  /** They are applied in order, so a later one can rely on those before it. */
  readonly actions: readonly Action[];
}

export type Action =
  | ApplyAction
  /** A JSON merge patch. `handover` is the stage that it completes, for the metrics. */
  | ({ readonly type: "patch"; readonly patch: Patch; readonly handover?: HandoverStage } & Write)
  /** For a child whose name is new. It fails with 409 if the cache has yet to show that it was created. */
  | ({ readonly type: "create" } & Write)
  | ({ readonly type: "delete" } & Write)
  | ({ readonly type: "status"; readonly status: DesiredStatus } & Write)
  | {
      readonly type: "event";
      readonly object: KubeObject;
      readonly eventType: EventType;
      readonly event: Problem;
    }
  /** Refused if the workload cannot be scaled. It is an action so that a slow or broken API cannot delay earlier ones. */
  | { readonly type: "checkWorkload"; readonly workload: Workload };

/** Creates a child, or corrects it if it differs. */
export interface ApplyAction extends Write {
  readonly type: "apply";
  readonly object: Child;
  /** The child as it was observed. Without it, the API server is asked. */
  readonly live?: Child | undefined;
  /** Lets concurrent reconciles that want this child share one write. */
  readonly shared?: boolean;
}

/** Every write to an existing object is conditional on the resourceVersion that was observed or last written. */
export interface Write {
  readonly resource: Resource;
  readonly object: KubeObject;
  readonly precondition?: Precondition | undefined;
}

/** Something about other objects that the API server must confirm just before a write, because a cache may lag. */
export type Precondition =
  /** The shard still owns the parent, with the same spec. A parent that was never served has no children to protect. */
  | { readonly type: "OwnsParent"; readonly parent: RouteResource; readonly neverServed: boolean }
  /** This slice of another shard is as it was seen, and that shard still owns the parent. */
  | { readonly type: "HasSuccessor"; readonly parent: RouteResource; readonly slice: KubeObject }
  | { readonly type: "ServesNothingIn"; readonly namespace: string };

export type HandoverStage = "claimed" | "drained" | "released";

/** Something that will keep failing until a person mends it. It is reported in a condition, and retried. */
export class Refusal extends Error {
  readonly problem: Problem;
  /** The kind of object that could not be written. Undefined for a workload. */
  readonly resource: Resource | undefined;
  /** The controller of another object that has the child's name. */
  readonly nameTakenBy: OwnerReference | undefined;

  constructor(problem: Problem, resource?: Resource, nameTakenBy?: OwnerReference) {
    super(problem.message);
    this.problem = problem;
    this.resource = resource;
    this.nameTakenBy = nameTakenBy;
  }
}

/** The reconcile would act on something that has changed since it was observed. The next reconcile starts afresh. */
export class StaleError extends Error {}

export interface InterceptorAnswer {
  readonly ready: boolean;
  /** `unknown`: the interceptor does not serve the object. `silent`: it did not answer. */
  readonly report: RouteReport | "unknown" | "silent";
}

/** All that one reconcile can reach. */
export interface ReconcileContext {
  readonly cluster: Cluster;
  /** Unlike the cache, this also gives the routes that another shard wrote. */
  readonly findHttpRoutes: (parent: KubeObject, signal: AbortSignal) => Promise<HttpRoute[]>;
  readonly kube: KubeApi;
  /** Ends every request of this reconcile. */
  readonly signal: AbortSignal;
  /** Asks each of the shard's interceptors about a route object. */
  readonly askInterceptors: (key: Key) => Promise<InterceptorAnswer[]>;
  /** Brings a Namespace up to date in a cache that polls. */
  readonly readNamespace: (name: string) => Promise<void>;
  readonly checkWorkload: (workload: Workload, signal: AbortSignal) => Promise<Problem | undefined>;
  /** Undefined if the workload cannot be scaled. */
  readonly readReplicas: (workload: Workload, signal: AbortSignal) => Promise<number | undefined>;
  readonly recordEvent: RecordEvent;
  readonly countHandover: (stage: HandoverStage) => void;
  /** The shared writes that are in progress in this process. */
  readonly sharedWrites: Map<Key, Promise<void>>;
}
