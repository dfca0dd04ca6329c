import { namespaceOf, type Key } from "../../../shared/api/meta.ts";
import type { Config } from "../../../shared/config/schema.ts";
import type { Clock } from "../../../shared/runtime/clock.ts";
import { assign } from "../../../shared/ownership/assign.ts";
import type { Peers } from "../../../shared/ownership/peers.ts";
import type { ShardView } from "../../../shared/ownership/shard-view.ts";
import type { GeneratedRoutes } from "../children/generated-routes.ts";
import { nextStep, situationOf, type Facts, type Step } from "./next-step.ts";

export interface Standing {
  readonly facts: Facts;
  /** How long the object has been in its present situation, as far as this process has seen. */
  readonly elapsedMs: number;
  readonly step: Step;
}

/**
 * Where this shard stands with each route object, and since when. Periods are measured on this process's own clock and
 * stored nowhere, so no two clocks are ever compared. A restart can only make one longer.
 */
export class Standings {
  readonly #view: ShardView;
  readonly #peers: Peers;
  readonly #routes: GeneratedRoutes;
  readonly #periods: Config["handover"];
  readonly #clock: Clock;
  readonly #situations = new Map<Key, { situation: string; since: number }>();

  constructor(
    view: ShardView,
    peers: Peers,
    routes: GeneratedRoutes,
    periods: Config["handover"],
    clock: Clock,
  ) {
    this.#view = view;
    this.#peers = peers;
    this.#routes = routes;
    this.#periods = periods;
    this.#clock = clock;
  }

  /**
   * Undefined for an object that the shard neither selects nor holds, and while its Namespace or the shard's own Shard
   * is unknown. Every replica must ask after each change that bears on a key, or it would miss a period's restart.
   */
  of(key: Key): Standing | undefined {
    const facts = this.#facts(key);
    if (!facts) {
      this.#situations.delete(key);
      return undefined;
    }
    const now = this.#clock();
    const situation = situationOf(facts);
    let known = this.#situations.get(key);
    if (known?.situation !== situation) this.#situations.set(key, (known = { situation, since: now }));
    const elapsedMs = now - known.since;
    return { facts, elapsedMs, step: nextStep(facts, elapsedMs, this.#periods) };
  }

  #facts(key: Key): Facts | undefined {
    const view = this.#view;
    const shard = view.identity.name;
    const resource = view.stores.objects.get(key);
    const namespaceLabels = resource && view.namespaceLabels(namespaceOf(resource));
    if (!resource || !namespaceLabels || !this.#peers.get(shard)) return undefined;

    const selected = view.selects(resource);
    const held = view.ownsOrDrains(resource);
    if (!selected && !held) return undefined;
    const peers = this.#peers.all;
    const owned = view.owns(resource);
    // A presumption is no ground for taking an object. It only keeps a restart from changing what an owner reports.
    const skipped = owned ? peers.filter(({ presumedDead }) => presumedDead).map(({ name }) => name) : [];
    return {
      shard,
      resource,
      namespaceLabels,
      peers,
      assignment: assign(resource, namespaceLabels, peers, skipped),
      selected,
      held,
      owned,
      routedHere: this.#routes.sendingHere(key).length > 0,
    };
  }
}
