import type { HttpRoute } from "../../../../shared/api/http-route.ts";
import type { Match } from "../../../../shared/api/match.ts";
import type { Key, Problem } from "../../../../shared/api/meta.ts";
import type { RouteObject } from "../../../../shared/api/route-object.ts";
import type { Config } from "../../../../shared/config/schema.ts";
import type { ScaledObject } from "../../../../shared/kube/autoscalers.ts";
import type { Service } from "../../../../shared/kube/backends.ts";
import type { DirectRoute } from "../../../../shared/kube/direct-routes.ts";
import type { SpecVersion } from "../../../../shared/model/last-valid-spec.ts";
import type { MatchCandidate } from "../../../../shared/model/match-index.ts";
import type { Peer } from "../../../../shared/model/peer.ts";
import type { Handover, HandoverFacts } from "../../../../shared/ownership/handover.ts";
import type { Silence } from "../../cache/gateway-silence.ts";
import type { ObservedGrant } from "../grant/plan.ts";
import type { InterceptorAnswer, Precondition } from "../reconciler.ts";
import type { Publication } from "./http-routes/desired.ts";

/** All that the plans for one route object are made from. */
export interface ObservedRoute {
  readonly config: Config;
  /** This shard, as its Shard object publishes it. */
  readonly self: Peer;
  readonly facts: HandoverFacts;
  readonly handover: Handover;
  /** Whether the children and the status are this reconcile's to write. */
  readonly keepsChildren: boolean;
  /** The precondition of every write to a child. */
  readonly precondition: Precondition;
  readonly grant: ObservedGrant | undefined;
  /** The object's HTTPRoutes, whichever shard wrote them. */
  readonly httpRoutes: readonly HttpRoute[];
  /** The Gateways that have not taken up those routes. */
  readonly silences: readonly Silence[];
  readonly scaledObject: ScaledObject | undefined;
  /** The last spec that was valid. */
  readonly route: RouteObject | undefined;
  readonly routeVersion: SpecVersion | undefined;
  readonly specProblem: Problem | undefined;
  /** Set if the shard keeps the children and knows a valid spec. */
  readonly spec: ObservedSpec | undefined;
  /** Set if the object is due to be released, but the scaler has yet to wake its app, or it still has a front slice. */
  readonly awaitsWake: boolean;
  /** Empty unless traffic is about to move or a drain is about to end. */
  readonly interceptors: readonly InterceptorAnswer[];
}

/** What the caches say about the things that a valid spec names. */
export interface ObservedSpec extends Pick<Publication, "forwarding" | "needs" | "schema"> {
  readonly route: RouteObject;
  /** The id of the split that the object is a member of. */
  readonly splitId: string | undefined;
  readonly isMirror?: boolean;
  /** The matches whose requests go to this object, or to the split of which it is the first backend. */
  readonly won: readonly Match[];
  /** The matches that another object has won, but for which that object has no HTTPRoute yet. */
  readonly lostUnpublished: readonly Match[];
  /** Lost matches that this object publishes too, so that the gateway still has a route for them when the winner is deleted. */
  readonly standby: readonly Match[];
  /** The user's own HTTPRoutes to the object's Service. Empty if the object allows them. */
  readonly directRoutes: readonly DirectRoute[];
  /** The Service by whose name a pool should place the object. */
  readonly poolService: string;
  /** An InterceptorRoute supersedes the HTTPScaledObject of its name. */
  readonly supersedes: boolean;
  /** Whether this shard owns a route object of the other kind with the same name. One without an owner may just have got one. */
  readonly ownsNamesake?: boolean;
  readonly superseded: boolean;
  /** The winner of the first match that this object loses to an older one. */
  readonly conflict: MatchCandidate | undefined;
  readonly service: Service | undefined;
  /** Whether the object names a front Service that does not lead to the app yet. */
  readonly frontPending?: boolean;
  /** The members of the object's split that its front Service cannot reach, because other shards serve them. */
  readonly membersBeyondFront?: readonly Key[];
  readonly autoscalersSynced: boolean;
  readonly wantsScaledObject: boolean;
}
