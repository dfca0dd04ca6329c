import type { ScalingSettings } from "../../../shared/config/scaling.ts";
import { podReadiness } from "../../../shared/kube/backends.ts";
import type { ScaleReason } from "../../../shared/model/app-state.ts";
import { scaleInOrderOf, type ScaleInWait } from "../../../shared/model/scale-in.ts";
import type { MetricCollector } from "../collector/metric-collector.ts";
import type { Write } from "./decide.ts";
import type { ObservedApp } from "./observed-app.ts";
import { planScaleIn, type ScaleInPlan } from "./scale-in.ts";

/** A pause, a command and an Environment's sleep are someone's explicit wish, and do not wait. */
const PATIENT: readonly ScaleReason["type"][] = ["LowLoad", "Maximum", "Idle"];

export interface MarkChange {
  readonly pod: string;
  readonly marked: boolean;
}

/** Passes one App's writes through `planScaleIn`, and remembers which pods are marked. It does no I/O and reads no clock. */
export class ScaleInGate {
  readonly #collector: MetricCollector;
  readonly #config: ScalingSettings;
  readonly #dialsPods: boolean;
  readonly #markedAt = new Map<string, number>();
  /** The pods that may have a mark, which includes those of the last leader's drain. */
  readonly #mayBeMarked: Set<string>;
  #plan: ScaleInPlan = {};
  #markFailed = false;

  /** `dialsPods` is false if the interceptors send to a Service's cluster IP. */
  constructor(
    { served }: ObservedApp,
    collector: MetricCollector,
    config: ScalingSettings,
    dialsPods: boolean,
  ) {
    this.#collector = collector;
    this.#config = config;
    this.#dialsPods = dialsPods;
    const orders = config.chooseVictims ? served.map(({ resource }) => scaleInOrderOf(resource)) : [];
    this.#mayBeMarked = new Set(orders.flatMap((order) => (order?.type === "Draining" ? order.pods : [])));
  }

  get wait(): ScaleInWait | undefined {
    return this.#plan.wait;
  }

  get isUnderWay(): boolean {
    return this.#plan.scaleIn !== undefined || this.#mayBeMarked.size > 0;
  }

  /** Returns the write if it may be made now. Call this with every decision. */
  pass(
    app: ObservedApp,
    write: Write | undefined,
    replicas: number | undefined,
    now: number,
  ): Write | undefined {
    const { workload } = app;
    const mustWait = write && write.replicas < (replicas ?? 0) && PATIENT.includes(write.reason.type);
    if (!workload || replicas === undefined || (!mustWait && !this.#plan.scaleIn)) {
      this.#plan = {};
      return write;
    }
    const ordered = app.served.flatMap(({ route, owned }) => (owned ? route.key : []));
    const facts = {
      wanted: mustWait ? write : undefined,
      workload,
      replicas,
      pods: podReadiness(app.slices),
      load: this.#collector.podLoad(app.trafficKeys, ordered, now),
      lastActiveAt: this.#collector.activity(app.trafficKeys, now).lastActiveAt,
      seesAllRequests: app.ownFronts.length === 0 && !app.mayBeBypassed && !app.handingOver,
      choosesPods: this.#dialsPods || app.maxConcurrency !== undefined,
      mayMark: this.#config.chooseVictims && !this.#markFailed,
      markedAt: this.#markedAt,
      now,
    };
    this.#plan = planScaleIn(facts, this.#plan.scaleIn, this.#config);
    if (!this.#plan.scaleIn) this.#markFailed = false;
    return mustWait ? this.#plan.write : write;
  }

  /** The marks to set and to remove. Report each outcome to `markChanged`. */
  markChanges({ slices }: ObservedApp): MarkChange[] {
    const { marks = [] } = this.#plan;
    if (marks.length + this.#mayBeMarked.size === 0) return [];
    const pods = podReadiness(slices);
    const unwanted = [...this.#mayBeMarked].filter((pod) => !marks.includes(pod));
    for (const pod of unwanted) if (!pods.has(pod)) this.#forget(pod);
    return [
      ...unwanted.filter((pod) => pods.has(pod)).map((pod) => ({ pod, marked: false })),
      ...marks.filter((pod) => !this.#markedAt.has(pod)).map((pod) => ({ pod, marked: true })),
    ];
  }

  /** If a mark cannot be set, this scale-in goes on without victims. One that cannot be removed is outranked by later ones. */
  markChanged({ pod, marked }: MarkChange, succeeded: boolean, now: number): void {
    if (!marked) return this.#forget(pod);
    this.#mayBeMarked.add(pod);
    if (succeeded) this.#markedAt.set(pod, now);
    else this.#markFailed = true;
  }

  #forget(pod: string): void {
    this.#mayBeMarked.delete(pod);
    this.#markedAt.delete(pod);
  }
}
