import type { InterceptorSettings } from "../../../shared/config/interceptor.ts";
import type { Route } from "../control/route.ts";
import type { Refusal } from "../http/refusals.ts";

interface Usage {
  requests: number;
  bytes: number;
}

const UNUSED: Readonly<Usage> = { requests: 0, bytes: 0 };

/** The caps on held requests, and on the memory that the first bytes of their bodies can take. */
export class HoldLimits {
  readonly #settings: InterceptorSettings["holding"];
  readonly #total: Usage = { ...UNUSED };
  readonly #namespaces = new Map<string, Usage>();

  constructor(settings: InterceptorSettings["holding"]) {
    this.#settings = settings;
  }

  /** The cap that one more held request would break. */
  exceeded({ object, held }: Route, bytes: number): Refusal | undefined {
    const { maxPerRoute } = this.#settings;
    if (held.size >= (object.coldStart.maxPendingRequests ?? maxPerRoute)) return "route_full";
    return this.#exceeded(object.namespace, 1, bytes);
  }

  /** Gives a held request's body more memory, or returns the cap that this would break. */
  grow(namespace: string, bytes: number): Refusal | undefined {
    const exceeded = this.#exceeded(namespace, 0, bytes);
    if (exceeded === undefined) this.#add(namespace, 0, bytes);
    return exceeded;
  }

  take(namespace: string, bytes: number): void {
    this.#add(namespace, 1, bytes);
  }

  giveBack(namespace: string, bytes: number): void {
    this.#add(namespace, -1, -bytes);
  }

  #exceeded(namespace: string, requests: number, bytes: number): Refusal | undefined {
    const { maxPerNamespace, maxTotal, maxBodyBytes } = this.#settings;
    const over = (usage: Usage, maxRequests: number): boolean =>
      usage.requests + requests > maxRequests ||
      (bytes > 0 && usage.bytes + bytes > (maxBodyBytes * maxRequests) / maxTotal);
    if (over(this.#namespaces.get(namespace) ?? UNUSED, maxPerNamespace)) return "namespace_full";
    return over(this.#total, maxTotal) ? "interceptor_full" : undefined;
  }

  #add(namespace: string, requests: number, bytes: number): void {
    const own = this.#namespaces.get(namespace) ?? { ...UNUSED };
    for (const usage of [own, this.#total]) {
      usage.requests += requests;
      usage.bytes += bytes;
    }
    if (own.requests > 0) this.#namespaces.set(namespace, own);
    else this.#namespaces.delete(namespace);
  }
}
