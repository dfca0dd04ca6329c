import { ADMIN_PORT, componentName } from "../api/names.ts";
import { isReady, watchSlicesOf, type EndpointSlice } from "../kube/backends.ts";
import type { Store } from "../kube/store.ts";
import type { Informer, InformerContext } from "../kube/informer.ts";

export interface InterceptorPod {
  readonly address: string;
  readonly adminPort: number;
  readonly ready: boolean;
  readonly terminating: boolean;
}

export function watchInterceptors(
  context: InformerContext & { shard: string; namespace: string },
): Informer<EndpointSlice> {
  return watchSlicesOf(context, context.namespace, componentName(context.shard, "interceptor"));
}

/** Lists a shard's interceptor pods, including unready and terminating ones. */
export function interceptorPods(slices: Store<EndpointSlice>): InterceptorPod[] {
  const all = slices.values().toArray();
  // A dual-stack Service lists each pod once per family.
  const family = all.some(({ addressType }) => addressType === "IPv4") ? "IPv4" : "IPv6";
  const pods = new Map<string, InterceptorPod>();
  for (const { endpoints, ports } of all.filter(({ addressType }) => addressType === family)) {
    const adminPort = ports?.find(({ name }) => name === "admin")?.port ?? ADMIN_PORT;
    for (const endpoint of endpoints ?? []) {
      const [address] = endpoint.addresses;
      const terminating = endpoint.conditions?.terminating === true;
      if (address) pods.set(address, { address, adminPort, ready: isReady(endpoint), terminating });
    }
  }
  return [...pods.values()];
}

/** The pods' address family, as an EndpointSlice names it. Undefined if there are none. */
export function familyOf([pod]: readonly InterceptorPod[]): string | undefined {
  return pod && (pod.address.includes(":") ? "IPv6" : "IPv4");
}
