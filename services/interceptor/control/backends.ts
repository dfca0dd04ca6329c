import type { EndpointSlice, Service } from "../../../shared/kube/backends.ts";
import { MultiMap } from "../../../shared/runtime/multimap.ts";
import { Backend, type BackendOwner } from "./backend.ts";
import type { Dialer } from "../upstream/dialer.ts";
import { type BackendTarget, resolveBackend } from "./resolve.ts";

/** Both look up by `namespace/name` of a Service. */
export interface ServiceDirectory {
  service(name: string): Service | undefined;
  slices(name: string): Iterable<EndpointSlice>;
}

/** Keeps the backends in use in step with their Services. Other Services' changes cost a lookup. */
export class Backends {
  readonly #directory: ServiceDirectory;
  readonly #dialer: Dialer;
  readonly #byService = new MultiMap<string, Backend>();

  constructor(directory: ServiceDirectory, dialer: Dialer) {
    this.#directory = directory;
    this.#dialer = dialer;
  }

  open(target: BackendTarget, owner: BackendOwner): Backend {
    const backend = new Backend(target, this.#dialer, owner);
    this.#byService.add(serviceName(target), backend);
    this.#resolve(backend);
    return backend;
  }

  close(backend: Backend): void {
    this.#byService.delete(serviceName(backend.target), backend);
    backend.close();
  }

  /** To be called when the Service `namespace/name` or one of its slices has changed. */
  refresh(name: string): void {
    for (const backend of Array.from(this.#byService.get(name))) {
      this.#resolve(backend);
      backend.notify();
    }
  }

  #resolve(backend: Backend): void {
    const name = serviceName(backend.target);
    const { upstream } = this.#dialer.settings;
    const service = this.#directory.service(name);
    backend.update(resolveBackend(backend.target, service, this.#directory.slices(name), upstream));
  }
}

function serviceName({ namespace, service }: BackendTarget): string {
  return `${namespace}/${service}`;
}
