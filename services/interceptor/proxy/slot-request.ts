import type { Applicant, Ticket } from "../slots/slot-table.ts";
import type { Endpoint } from "../upstream/endpoint.ts";
import type { ProxyRequest } from "./proxy-request.ts";

/** Whether a request for a limited app would get a slot without waiting behind others. */
export function hasFreeSlot(request: ProxyRequest): boolean {
  return request.context.slots.hasRoom(new SlotRequest(request, request.route.limit!.queue, () => {}));
}

/** A held request's wait for a slot. It forwards the request once it has one, and frees the slot when the app is done. */
export class SlotRequest implements Applicant {
  readonly queue: string;
  readonly arrivedAt: number;
  readonly #request: ProxyRequest;
  readonly #beforeForward: () => void;
  #ticket: Ticket | undefined;

  constructor(request: ProxyRequest, queue: string, beforeForward: () => void) {
    this.queue = queue;
    this.arrivedAt = performance.timeOrigin + request.info.startedAt;
    this.#request = request;
    this.#beforeForward = beforeForward;
  }

  /** An ignored request differs from its route's others, in that it passes a fence. */
  get backend(): unknown {
    const { route, ignoredByRule } = this.#request;
    return ignoredByRule ? route.primary : route;
  }

  submit(): void {
    this.#ticket = this.#request.context.slots.request(this);
  }

  /** Does nothing once the request has its slot. */
  cancel(): void {
    if (this.#ticket !== undefined) this.#request.context.slots.release(this.#ticket);
    this.#ticket = undefined;
  }

  limit(): number {
    return this.#request.route.limit?.perPod ?? Infinity;
  }

  pods(): string[] {
    // A pod with two addresses is still one pod.
    return [...new Set(this.#endpoints().map((endpoint) => this.#podOf(endpoint)))];
  }

  onSlot(pod: string): void {
    const [request, ticket] = [this.#request, this.#ticket!];
    const endpoint = this.#endpoints().find((candidate) => this.#podOf(candidate) === pod)!;
    // The callback outlives an abandoned request, and must not keep that in memory.
    const { slots } = request.context;
    this.#ticket = undefined;
    this.#beforeForward();
    request.forward(request.route.primary, endpoint, slots.release.bind(slots, ticket));
  }

  #endpoints(): readonly Endpoint[] {
    const { route, context, ignoredByRule } = this.#request;
    const mayServe = route.needsMet && route.primary.ready && context.slots.knows(route.limit?.shards ?? []);
    return mayServe ? route.primary.candidates(!ignoredByRule) : [];
  }

  #podOf({ address }: Endpoint): string {
    return `${this.#request.namespace}/${address.pod ?? address.host}`;
  }
}
