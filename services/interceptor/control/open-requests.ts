import type { PodRequests } from "../../../shared/protocol/load-stream.ts";
import type { Address } from "../http/message.ts";

/** Anything else could make a line of the load stream too long, and the API server does not check the names in an EndpointSlice. */
const POD_NAME = /^[-.:a-z0-9]{1,253}$/;

/** When each attempt of a request that had been held was first seen. The wait for a pod says nothing of how long it runs. */
const firstSeenAt = new WeakMap<object, number>();

export interface OpenRequest {
  readonly ignored: boolean;
  readonly info: { readonly startedAt: number };
  readonly attempt: { readonly endpoint: { readonly address: Address } } | undefined;
  readonly hold: object | undefined;
  /** Its place in the OpenRequests that has it. */
  openIndex: number;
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
    request.openIndex = this.#requests.push(request) - 1;
  }

  delete(request: OpenRequest): void {
    if (this.#requests[request.openIndex] !== request) return;
    const last = this.#requests.pop()!;
    if (last === request) return;
    last.openIndex = request.openIndex;
    this.#requests[last.openIndex] = last;
  }

  /** Counts the requests that have reached each pod, without ignored ones. This runs for a report, never for a request. */
  byPod(held: ReadonlySet<object>, now: number): PodRequests[] {
    const pods = new Map<string, PodRequests>();
    for (const { ignored, info, attempt, hold } of this.#requests) {
      if (ignored || attempt === undefined || (hold !== undefined && held.has(hold))) continue;
      if (hold !== undefined && !firstSeenAt.has(attempt)) firstSeenAt.set(attempt, now);
      const ageMs = Math.round(now - (hold === undefined ? info.startedAt : firstSeenAt.get(attempt)!));
      const name = attempt.endpoint.address.pod ?? "";
      let pod = pods.get(name);
      if (pod === undefined)
        pods.set(name, (pod = { name: POD_NAME.test(name) ? name : "", open: 0, oldestMs: 0 }));
      pod.open++;
      pod.oldestMs = Math.max(pod.oldestMs, ageMs);
    }
    return [...pods.values()];
  }

  toArray(): OpenRequest[] {
    return [...this.#requests];
  }
}
