import type { Dialer } from "../upstream/dialer.ts";
import { Endpoint, type EndpointOwner } from "../upstream/endpoint.ts";
import type { BackendTarget, Resolution } from "./resolve.ts";

export interface BackendOwner {
  readonly hasHeld: boolean;
  /** Called when the result of `pick` or `ready` may have changed. */
  onBackendChange(): void;
}

/** The ready endpoints of one Service port. */
export class Backend implements EndpointOwner {
  readonly target: BackendTarget;
  readonly owner: BackendOwner;
  http2 = false;
  /** The Host to send to the app. Undefined keeps the client's. */
  host: string | undefined;
  problem: string | undefined;
  readonly #dialer: Dialer;
  #endpoints = new Map<string, Endpoint>();
  #reachable: Endpoint[] = [];
  #unreachable: Endpoint[] = [];

  constructor(target: BackendTarget, dialer: Dialer, owner: BackendOwner) {
    this.target = target;
    this.#dialer = dialer;
    this.owner = owner;
  }

  /** Whether Kubernetes reports any pod as ready, even one that refuses connections. */
  get ready(): boolean {
    return this.#endpoints.size > 0;
  }

  get hasHeld(): boolean {
    return this.owner.hasHeld;
  }

  /** Picks the less busy of two random reachable endpoints. It picks `avoid` only if there is no other. */
  pick(avoid?: Endpoint): Endpoint | undefined {
    for (const endpoint of this.#unreachable) endpoint.probe();
    let candidates = this.#reachable;
    if (avoid !== undefined && candidates.length > 1)
      candidates = candidates.filter((other) => other !== avoid);
    const { length } = candidates;
    if (length <= 1) return candidates[0];
    const index = Math.floor(Math.random() * length);
    const first = candidates[index]!;
    const second = candidates[(index + 1 + Math.floor(Math.random() * (length - 1))) % length]!;
    return second.inFlight < first.inFlight ? second : first;
  }

  /** Replaces the endpoints. Those that remain keep their connections. */
  update({ addresses, http2, host, problem }: Resolution): void {
    const previous = this.#endpoints;
    this.#endpoints = new Map();
    for (const address of addresses) {
      const id = `${address.host} ${address.port} ${address.serverName}`;
      if (this.#endpoints.has(id)) continue;
      this.#endpoints.set(id, previous.get(id) ?? new Endpoint(this.#dialer, address, this));
      previous.delete(id);
    }
    for (const gone of previous.values()) gone.close();
    this.http2 = http2;
    this.host = host;
    this.problem = problem;
    this.#sort();
  }

  onReachability(): void {
    this.#sort();
    this.owner.onBackendChange();
  }

  #sort(): void {
    const endpoints = [...this.#endpoints.values()];
    this.#reachable = endpoints.filter((endpoint) => endpoint.reachable);
    this.#unreachable = endpoints.filter((endpoint) => !endpoint.reachable);
  }
}
