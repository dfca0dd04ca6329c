import type { Backends } from "./backends.ts";

/**
 * The Services that must have a ready pod before a member of a waking Environment gets requests. They are read from the
 * EndpointSlices, so a held request never waits for the scaler to write a status.
 */
export class Needs {
  readonly #services: readonly string[];
  readonly #backends: Backends;
  readonly #onChange: () => void;
  #met: boolean | undefined;
  /** The Services are watched only from the first request on, because most Environments are asleep. */
  #unwatch: (() => void) | undefined;

  /** Each of `services` is `namespace/name`. */
  constructor(services: readonly string[], backends: Backends, onChange: () => void) {
    this.#services = services;
    this.#backends = backends;
    this.#onChange = onChange;
  }

  get met(): boolean {
    this.#unwatch ??= this.#backends.watch(this.#services, () => {
      this.#met = undefined;
      this.#onChange();
    });
    return (this.#met ??= this.#services.every((service) => this.#backends.hasReadyPod(service)));
  }

  close(): void {
    this.#unwatch?.();
  }
}
