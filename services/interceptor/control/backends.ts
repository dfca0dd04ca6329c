import { splitKey } from "../../../shared/api/meta.ts";
import { SERVICES } from "../../../shared/api/resources.ts";
import {
  type EndpointSlice,
  podReadiness,
  servingAddresses,
  serviceOfSlice,
  slicesByService,
} from "../../../shared/kube/backends.ts";
import { type FrontSlice, frontSlicesByService } from "../../../shared/kube/front-slices.ts";
import type { Index } from "../../../shared/kube/store.ts";
import type { ScaleInOrder } from "../../../shared/model/scale-in.ts";
import { MultiMap } from "../../../shared/runtime/multimap.ts";
import type { Dialer } from "../upstream/dialer.ts";
import { Backend, type BackendOwner } from "./backend.ts";
import type { Stores } from "./stores.ts";
import { type BackendTarget, type Resolution, resolveBackend, serviceName } from "./resolve.ts";

export type ServiceBackend = Backend & { readonly target: BackendTarget };

/** Updates the backends that are in use when their Service or its EndpointSlices change. */
export class Backends {
  readonly #services: Stores["services"];
  readonly #slices: Index<EndpointSlice>;
  readonly #fronts: (service: string) => FrontSlice[];
  readonly #dialer: Dialer;
  readonly #byService = new MultiMap<string, ServiceBackend>();
  readonly #watchers = new MultiMap<string, () => void>();
  /** The scale-in orders in force, by Service and then by route object. */
  readonly #orders = new Map<string, Map<string, ScaleInOrder>>();
  /** The backends that hold their requests, each with the order's id. */
  readonly #fenced = new WeakMap<Backend, number>();
  /** The backends that cannot leave a drained pod out. */
  readonly #undrained = new WeakSet<Backend>();

  constructor({ services, slices }: Stores, dialer: Dialer) {
    this.#services = services;
    this.#slices = slicesByService(slices);
    this.#fronts = frontSlicesByService(slices);
    this.#dialer = dialer;
    services.onChange((_now, _before, key) => {
      const { namespace, name } = splitKey(key);
      this.#refresh(`${namespace}/${name}`);
    });
    slices.onChange((now, before) => {
      const names = [now, before].flatMap((slice) => (slice ? serviceOfSlice(slice) : []));
      for (const name of new Set(names)) this.#refresh(name);
    });
  }

  open(target: BackendTarget, owner: BackendOwner): ServiceBackend {
    const backend = Object.assign(new Backend(this.#dialer, owner), { target });
    this.#byService.add(serviceName(target), backend);
    this.#resolve(backend);
    return backend;
  }

  close(backend: ServiceBackend): void {
    this.#byService.delete(serviceName(backend.target), backend);
    backend.update({ addresses: [], http2: false });
  }

  /** Whether the Service `namespace/name` has a ready pod, on any port. */
  hasReadyPod(service: string): boolean {
    return this.#slices(service).some((slice) => servingAddresses(slice).length > 0);
  }

  /** Calls `onChange` when `hasReadyPod` may have changed for one of the Services. Returns the function that stops it. */
  watch(services: readonly string[], onChange: () => void): () => void {
    for (const service of services) this.#watchers.add(service, onChange);
    return () => services.forEach((service) => this.#watchers.delete(service, onChange));
  }

  /** Sets or ends one route object's order for the Service `namespace/name`. It binds all routes to that Service. */
  setOrder(service: string, routeKey: string, order: ScaleInOrder | undefined): void {
    const orders = this.#orders.get(service) ?? new Map<string, ScaleInOrder>();
    if (order) orders.set(routeKey, order);
    else orders.delete(routeKey);
    if (orders.size > 0) this.#orders.set(service, orders);
    else this.#orders.delete(service);
    this.#refresh(service);
  }

  /** Whether no new request can reach a pod that the Service's orders drain. */
  obeys(service: string): boolean {
    return Array.from(this.#byService.get(service)).every((backend) => !this.#undrained.has(backend));
  }

  /** Whether all of the Service's pods that may get requests refuse connections. */
  isUnreachable(service: string): boolean {
    return Array.from(this.#byService.get(service)).some(
      (backend) => backend.ready && !backend.pick(undefined, false),
    );
  }

  #refresh(name: string): void {
    for (const onChange of Array.from(this.#watchers.get(name))) onChange();
    for (const backend of Array.from(this.#byService.get(name))) {
      this.#resolve(backend);
      backend.owner.onBackendChange();
    }
  }

  #resolve(backend: ServiceBackend): void {
    const { target } = backend;
    const service = this.#services.find(SERVICES, target.namespace, target.service);
    const slices = this.#slices(serviceName(target));
    const fronts = this.#fronts(serviceName(target));
    let settings = this.#dialer.settings.upstream;
    // The cluster IP of a fronted Service may lead back to the interceptors.
    if (fronts.length > 0) settings = { ...settings, address: "pod" };
    if (target.pastFrontPort !== undefined) {
      settings = { ...settings, hostHeader: "original", tls: { ...settings.tls, enabled: false } };
      slices.push(...fronts.filter(({ port }) => port !== target.pastFrontPort).map(({ object }) => object));
    }
    const orders = Array.from(this.#orders.get(serviceName(target))?.values() ?? []);
    backend.update(this.#withoutDrained(backend, resolveBackend(target, service, slices, settings), orders));
    const hold = orders.find(
      (order) => order.type === "Holding" && podReadiness(slices).size > order.podsLeft,
    );
    if (hold && this.#fenced.get(backend) !== hold.id) {
      this.#fenced.set(backend, hold.id);
      backend.raiseFence("scale-in");
    } else if (!hold && this.#fenced.delete(backend)) backend.liftFence("scale-in");
  }

  /** An app's last ready pods are never left out. Nor can any be if the address is a cluster IP. */
  #withoutDrained(backend: Backend, resolution: Resolution, orders: readonly ScaleInOrder[]): Resolution {
    this.#undrained.delete(backend);
    const drained = new Set(orders.flatMap((order) => (order.type === "Draining" ? order.pods : [])));
    if (drained.size === 0 || resolution.addresses.length === 0) return resolution;
    const addresses = resolution.addresses.filter(({ pod }) => pod !== undefined && !drained.has(pod));
    if (addresses.length > 0) return { ...resolution, addresses };
    this.#undrained.add(backend);
    return resolution;
  }
}
