import type { PodRequests } from "../../../shared/protocol/load-stream.ts";
import { type Listed, OpenList } from "../../../shared/runtime/open-list.ts";
import type { Address } from "../http/message.ts";

/** Anything else could make a line of the load stream too long, and the API server does not check the names in an EndpointSlice. */
const POD_NAME = /^[-.:a-z0-9]{1,253}$/;

/** When each attempt of a request that had been held was first seen. The wait for a pod says nothing of how long it runs. */
const firstSeenAt = new WeakMap<object, number>();

export interface OpenRequest extends Listed {
  readonly ignored: boolean;
  readonly info: { readonly startedAt: number };
  readonly attempt: { readonly endpoint: { readonly address: Address } } | undefined;
  readonly hold: object | undefined;
  /** Called when the request's route object is no longer served. */
  onRouteRemoved(): void;
}

/** A route's requests. */
export class OpenRequests extends OpenList<OpenRequest> {
  /** Counts the requests that have reached each pod, without ignored ones. This runs for a report, never for a request. */
  byPod(held: ReadonlySet<object>, now: number): PodRequests[] {
    const pods = new Map<string, PodRequests>();
    for (const { ignored, info, attempt, hold } of this.toArray()) {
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
}
