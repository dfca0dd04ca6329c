/** The rules for an Environment. They judge by what the world knows, and never ask a scaler. */
import { makeKey } from "../../../shared/api/meta.ts";
import * as kinds from "../../../shared/api/resources.ts";
import { USUAL_LAG_MS } from "../history.ts";
import type { Change } from "../stand-ins/api-server.ts";
import type { World } from "../world.ts";
import { environmentOf, NAMESPACE, RESTORED, WORKLOADS } from "./changes.ts";

const NO_COUNT_LOST = "no count is lost";
const IN_ORDER = "an Environment wakes and sleeps in order";

export class EnvironmentRules {
  /** The count that a person last gave each workload. */
  readonly wanted = new Map<string, number>();
  readonly #world: World;
  #scaledAt = -Infinity;

  constructor(world: World) {
    this.#world = world;
    world.api.onChange((change) => this.#check(change));
  }

  #check({ now, before, by }: Change): void {
    if (now?.kind !== "Deployment" || now.spec.replicas === before?.spec.replicas) return;
    const { name } = now.metadata;
    if (!by) {
      this.#scaledAt = this.#world.scheduler.now;
      if (RESTORED.includes(name)) this.wanted.set(name, now.spec.replicas);
      return;
    }
    const what = `${by.pod} scaled ${name} from ${before.spec.replicas} to ${now.spec.replicas}`;
    const saved = environmentOf(this.#world)?.status?.savedReplicas?.find(
      (entry: any) => entry.name === name,
    );
    if (RESTORED.includes(name)) {
      if (now.spec.replicas === 0 && saved?.replicas !== before.spec.replicas)
        this.#world.violate(NO_COUNT_LOST, `${what}, but the status has ${saved?.replicas}`);
      if (now.spec.replicas > 0 && now.spec.replicas !== this.wanted.get(name))
        this.#world.violate(NO_COUNT_LOST, `${what}, but it had ${this.wanted.get(name)}`);
    }
    if (this.#isOrderly(by.process)) this.#checkOrder(name, before.spec.replicas, now.spec.replicas, what);
  }

  /** An Environment that is refused or deleted wakes all at once, and a scaler can only follow what it has heard of. */
  #isOrderly(scaler: any): boolean {
    const { history, scheduler } = this.#world;
    const since = scheduler.now - 2 * USUAL_LAG_MS;
    const isInForce = ({ metadata, spec, status }: any): boolean =>
      !metadata.deletionTimestamp &&
      status?.state !== undefined &&
      !JSON.stringify(status.conditions).includes("Unclaimed") &&
      JSON.stringify(spec.workloads) === JSON.stringify(WORKLOADS);
    return (
      this.#scaledAt < since &&
      history.knownUntil(scaler) >= since &&
      history.throughout(since, makeKey("Environment", NAMESPACE, "preview"), isInForce)
    );
  }

  #checkOrder(name: string, from: number, to: number, what: string): void {
    const { history, scheduler } = this.#world;
    const since = scheduler.now - USUAL_LAG_MS;
    const wasReady = (service: string): boolean =>
      history
        .since(since, makeKey(kinds.ENDPOINT_SLICES.kind, NAMESPACE, service))
        .some((slice) => slice?.endpoints.some(({ conditions }: any) => conditions.ready));
    const wasRunning = (other: string): boolean =>
      history.throughout(since, makeKey("Deployment", NAMESPACE, other), ({ spec }) => spec.replicas > 0);
    const unready = WORKLOADS.find((step) => step.name === name)!.after.find((need) => !wasReady(need));
    const user = WORKLOADS.find((step) => (step.after as string[]).includes(name) && wasRunning(step.name));
    if (from === 0 && unready) this.#world.violate(IN_ORDER, `${what} before ${unready} was ready`);
    if (to === 0 && user) this.#world.violate(IN_ORDER, `${what} while ${user.name} ran`);
  }
}
