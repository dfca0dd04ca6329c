import { splitKey } from "../../../shared/api/meta.ts";
import { SERVICES } from "../../../shared/api/resources.ts";
import {
  type EndpointSlice,
  servingAddresses,
  serviceOfSlice,
  slicesByService,
} from "../../../shared/kube/backends.ts";
import { type FrontSlice, frontSlicesByService } from "../../../shared/kube/front-slices.ts";
import type { Index } from "../../../shared/kube/store.ts";
import { MultiMap } from "../../../shared/runtime/multimap.ts";
import type { Dialer } from "../upstream/dialer.ts";
import { Backend, type BackendOwner } from "./backend.ts";
import type { Stores } from "./informers.ts";
import { type BackendTarget, resolveBackend, serviceName } from "./resolve.ts";

export type ServiceBackend = Backend & { readonly target: BackendTarget };

/** Updates the backends that are in use when their Service or its EndpointSlices change. */
export class Backends {
  readonly #services: Stores["services"];
  readonly #slices: Index<EndpointSlice>;
  readonly #fronts: (service: string) => FrontSlice[];
  readonly #dialer: Dialer;
  readonly #byService = new MultiMap<string, ServiceBackend>();
  readonly #watchers = new MultiMap<string, () => void>();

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
    backend.update(resolveBackend(target, service, slices, settings));
  }
}
