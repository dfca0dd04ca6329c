export interface OpenRequest {
  /** Its place in the OpenRequests that has it. */
  slot: number;
  /** Called when the request's route object is no longer served. */
  onRouteRemoved(): void;
}

/**
 * A route's requests, in no order. This is no Set, because a Set that changes with every request keeps replacing its table,
 * and the old tables keep finished requests alive until a full garbage collection. That doubles the p99.
 */
export class OpenRequests {
  readonly #requests: OpenRequest[] = [];

  add(request: OpenRequest): void {
    request.slot = this.#requests.push(request) - 1;
  }

  delete(request: OpenRequest): void {
    if (this.#requests[request.slot] !== request) return;
    const last = this.#requests.pop()!;
    if (last === request) return;
    last.slot = request.slot;
    this.#requests[last.slot] = last;
  }

  toArray(): OpenRequest[] {
    return [...this.#requests];
  }
}
