import type { InterceptorSettings } from "../../../shared/config/interceptor.ts";
import type { Destination } from "../control/destination.ts";
import type { Refusal } from "../http/refusals.ts";

interface Usage {
  requests: number;
  bytes: number;
}

const UNUSED: Readonly<Usage> = { requests: 0, bytes: 0 };

/** Limits the number of held requests, and the memory that the first bytes of their bodies take. */
export class HoldLimits {
  readonly #settings: InterceptorSettings["holding"];
  readonly #total: Usage = { ...UNUSED };
  readonly #namespaces = new Map<string, Usage>();

  constructor(settings: InterceptorSettings["holding"]) {
    this.#settings = settings;
  }

  /** Returns the limit that one more held request of this route would exceed, if any. */
  exceeded({ object, load }: Destination, bytes: number): Refusal | undefined {
    const maxPerRoute = object.coldStart.maxPendingRequests ?? this.#settings.maxPerRoute;
    return load.allHeld >= maxPerRoute ? "route_full" : this.exceededBy(object.namespace, 1, bytes);
  }

  /** Returns the limit of the namespace or the interceptor that this further use would exceed, if any. */
  exceededBy(namespace: string, requests: number, bytes: number): Refusal | undefined {
    const { maxPerNamespace, maxTotal, maxBodyBytes } = this.#settings;
    const over = (usage: Usage, maxRequests: number): boolean =>
      usage.requests + requests > maxRequests ||
      (bytes > 0 && usage.bytes + bytes > (maxBodyBytes * maxRequests) / maxTotal);
    if (over(this.#namespaces.get(namespace) ?? UNUSED, maxPerNamespace)) return "namespace_full";
    return over(this.#total, maxTotal) ? "interceptor_full" : undefined;
  }

  /** Whether the namespace or the interceptor holds half of the requests that it may. */
  isHalfFull(namespace: string): boolean {
    const { maxPerNamespace, maxTotal } = this.#settings;
    const { requests } = this.#namespaces.get(namespace) ?? UNUSED;
    return requests >= maxPerNamespace / 2 || this.#total.requests >= maxTotal / 2;
  }

  /** Adds to what a namespace uses. Negative amounts release it. */
  add(namespace: string, requests: number, bytes: number): void {
    const own = this.#namespaces.get(namespace) ?? { ...UNUSED };
    for (const usage of [own, this.#total]) {
      usage.requests += requests;
      usage.bytes += bytes;
    }
    if (own.requests > 0) this.#namespaces.set(namespace, own);
    else this.#namespaces.delete(namespace);
  }
}
