import { addressKey } from "../http/message.ts";
import type { Dialer } from "../upstream/dialer.ts";
import { Endpoint, type EndpointOwner } from "../upstream/endpoint.ts";
import type { Resolution, Stall } from "./resolve.ts";

/** When a Service's port is renamed, its EndpointSlices follow a moment later. */
const SLICE_LAG_MS = 2000;

/** The longest that a request waits behind a fence, in case no scaler is left to lift it. */
const FENCE_WAIT_MS = 5000;

/** The scaler is about to stop all of an app's pods, or some. Each of these has a fence of its own. */
export type FenceCause = "idle" | "scale-in";

interface Fence {
  readonly endpoints: ReadonlySet<Endpoint>;
  timer?: NodeJS.Timeout;
}

export interface BackendOwner {
  readonly hasHeld: boolean;
  /** Called when the result of `pick` or `ready` may have changed. */
  onBackendChange(): void;
}

/** The ready endpoints of one Service port, or the address of another shard. */
export class Backend implements EndpointOwner {
  readonly owner: BackendOwner;
  http2 = false;
  /** The Host to send to the app. Undefined keeps the client's. */
  host: string | undefined;
  problem: string | undefined;
  /** The number of pods that are not ready yet. */
  starting = 0;
  /** Why it is no use waiting for a pod. */
  stalled: string | undefined;
  readonly #dialer: Dialer;
  #stall: { readonly detail: string; readonly timer?: NodeJS.Timeout } | undefined;
  #endpoints = new Map<string, Endpoint>();
  #reachable: Endpoint[] = [];
  #unreachable: Endpoint[] = [];
  #fences: Map<FenceCause, Fence> | undefined;

  constructor(dialer: Dialer, owner: BackendOwner) {
    this.#dialer = dialer;
    this.owner = owner;
  }

  /** Whether Kubernetes reports any pod as ready, even one that refuses connections. */
  get ready(): boolean {
    return this.#endpoints.size > 0;
  }

  get hasHeld(): boolean {
    return this.owner.hasHeld;
  }

  /** The endpoints that can take a request now. */
  candidates(heedsFence = true): readonly Endpoint[] {
    for (const endpoint of this.#unreachable) endpoint.probe();
    return this.#fences?.size && heedsFence ? this.#beyond(this.#fences) : this.#reachable;
  }

  /** Picks the less busy of two random reachable endpoints. It picks `avoid` only if there is no other. */
  pick(avoid?: Endpoint, heedsFence = true): Endpoint | undefined {
    let candidates = this.candidates(heedsFence);
    if (avoid !== undefined && candidates.length > 1)
      candidates = candidates.filter((other) => other !== avoid);
    const { length } = candidates;
    if (length <= 1) return candidates[0];
    const index = Math.floor(Math.random() * length);
    const first = candidates[index]!;
    const second = candidates[(index + 1 + Math.floor(Math.random() * (length - 1))) % length]!;
    return second.inFlight < first.inFlight ? second : first;
  }

  /** Replaces the endpoints. Those that remain keep their connections. */
  update({ addresses, starting = 0, http2, host, problem, stall }: Resolution): void {
    this.#updateStall(stall);

    const previous = this.#endpoints;
    this.#endpoints = new Map();
    for (const address of addresses) {
      const id = addressKey(address);
      if (this.#endpoints.has(id)) continue;
      this.#endpoints.set(id, previous.get(id) ?? new Endpoint(this.#dialer, address, this));
      previous.delete(id);
    }
    for (const gone of previous.values()) gone.close();
    this.starting = starting;
    this.http2 = http2;
    this.host = host;
    this.problem = problem;
    this.#sort();
  }

  /** Keeps requests from the present endpoints, because their pods may stop at any moment. Later ones get requests. */
  raiseFence(cause: FenceCause): void {
    if (!this.ready) return;
    clearTimeout(this.#fences?.get(cause)?.timer);
    (this.#fences ??= new Map()).set(cause, { endpoints: new Set(this.#endpoints.values()) });
  }

  liftFence(cause: FenceCause): void {
    clearTimeout(this.#fences?.get(cause)?.timer);
    if (this.#fences?.delete(cause)) this.owner.onBackendChange();
  }

  onReachability(): void {
    this.#sort();
    this.owner.onBackendChange();
  }

  #beyond(fences: ReadonlyMap<FenceCause, Fence>): Endpoint[] {
    let endpoints = this.#reachable;
    for (const [cause, fence] of fences) {
      fence.timer ??= setTimeout(() => this.liftFence(cause), FENCE_WAIT_MS).unref();
      endpoints = endpoints.filter((endpoint) => !fence.endpoints.has(endpoint));
    }
    return endpoints;
  }

  #updateStall(stall: Stall | undefined): void {
    if (stall?.detail === this.#stall?.detail) return;
    clearTimeout(this.#stall?.timer);
    const graceMs = stall?.graceMs ?? (this.ready ? SLICE_LAG_MS : 0);
    this.#stall = stall;
    this.stalled = graceMs === 0 ? stall?.detail : undefined;
    if (stall === undefined || graceMs === 0) return;
    const timer = setTimeout(() => {
      this.stalled = stall.detail;
      this.owner.onBackendChange();
    }, graceMs).unref();
    this.#stall = { detail: stall.detail, timer };
  }

  #sort(): void {
    const endpoints = [...this.#endpoints.values()];
    this.#reachable = endpoints.filter((endpoint) => endpoint.reachable);
    this.#unreachable = endpoints.filter((endpoint) => !endpoint.reachable);
  }
}
