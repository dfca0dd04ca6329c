import type { RouteObject, StaticRoute } from "../../../shared/api/route-object.ts";
import type { Location } from "../../../shared/model/location.ts";
import type { RouteLoad } from "../stats/route-load.ts";
import type { RouteStats } from "../stats/route-stats.ts";
import type { Backend, BackendOwner } from "./backend.ts";
import type { Burst, BurstOptions } from "./burst.ts";
import type { Limit } from "./limits.ts";
import type { BackendReason } from "../../../shared/model/backend-ready.ts";

export interface HeldRequest {
  /** Dispatches the request again. It stays held if there is still no pod for it. */
  retry(): void;
}

/** The parts of a route object that say how to treat its requests. */
export type RequestPolicy = Pick<RouteObject, "key" | "namespace" | "timeouts" | "coldStart">;

/** What a request is sent to: a Route of this shard, or a Relay to another shard. */
export abstract class Destination implements BackendOwner {
  /** Once this is set, the requests that have not reached a pod are routed again. */
  removed = false;
  /** Why the scaler finds that the app would not answer. Only it knows the workload's count. */
  backendReason: BackendReason | undefined;
  /** Set if each request needs a slot in one of the app's pods. */
  limit: Limit | undefined;
  /** Set for a while after the app has woken. */
  burst: Burst | undefined;
  readonly load: RouteLoad;
  readonly stats: RouteStats;
  /** The queue of held requests, in order of arrival. */
  readonly held = new Set<HeldRequest>();
  abstract readonly object: RequestPolicy;
  abstract readonly primary: Backend;

  constructor(load: RouteLoad, stats: RouteStats) {
    this.load = load;
    this.stats = stats;
  }

  get fallback(): Backend | undefined {
    return undefined;
  }

  /** False while the app must get no request, even with a ready pod, because a workload that it needs has none. */
  get needsMet(): boolean {
    return true;
  }

  /** Whether the app's Environment was paused while it slept, so that nothing will wake it. */
  get pausedAsleep(): boolean {
    return false;
  }

  /** When the sleep that a command or a schedule forces on the app ends. Undefined if none is in force. */
  get asleepUntil(): number | undefined {
    return undefined;
  }

  get hasHeld(): boolean {
    return this.held.size > 0;
  }

  staticRouteFor(_location: Location): StaticRoute | undefined {
    return undefined;
  }

  /** Called when a request that counts as use finds that the app has to wake. */
  onCold(_bursts: BurstOptions): void {}

  onBackendChange(): void {
    // Answering one request can add the next one on its connection to the queue, so iterate over a copy.
    for (const request of Array.from(this.held)) if (this.held.has(request)) request.retry();
  }
}
