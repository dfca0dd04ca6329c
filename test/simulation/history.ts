/** What the cluster held at each time, and when faults kept a pod from knowing it. The rules for apps judge by this. */
import { keyOf } from "../../shared/api/meta.ts";
import type { Process, Scheduler } from "./machine/scheduler.ts";
import type { ApiServer } from "./stand-ins/api-server.ts";

/** Without a fault, a watch event and the write that follows it take less than this together. */
export const USUAL_LAG_MS = 1000;
/** After a fault, a process may have to wait for its Lease and for a back-off. */
const RECOVERY_MS = 15_000;

interface Outage {
  readonly from: number;
  readonly to: number;
  /** The pods whose watches it holds up. */
  readonly delays: Process | "all" | undefined;
}

export class History {
  readonly #scheduler: Scheduler;
  readonly #versions = new Map<string, { at: number; object: any }[]>();
  readonly #outages: Outage[] = [];

  constructor(scheduler: Scheduler, api: ApiServer) {
    this.#scheduler = scheduler;
    api.onChange(({ now, before }) => {
      if ((now ?? before).kind === "Lease") return;
      const key = keyOf(now ?? before);
      if (!this.#versions.has(key)) this.#versions.set(key, [{ at: -Infinity, object: undefined }]);
      this.#versions.get(key)!.push({ at: scheduler.now, object: now });
    });
  }

  /** Each version of an object from `time` until now. Undefined stands for a time at which it did not exist. */
  since(time: number, key: string): any[] {
    const versions = this.#versions.get(key) ?? [{ at: -Infinity, object: undefined }];
    return versions.slice(versions.findLastIndex(({ at }) => at <= time)).map(({ object }) => object);
  }

  /** Whether the object has existed and passed the test from `time` until now. */
  throughout(time: number, key: string, test: (object: any) => boolean = () => true): boolean {
    return this.since(time, key).every((object) => object !== undefined && test(object));
  }

  /** Records a fault that begins now. */
  noteFault(ms: number, delays?: Outage["delays"]): void {
    const { now } = this.#scheduler;
    this.#outages.push({ from: now, to: now + ms, delays });
  }

  /** When the last fault ended, or will end. */
  get calmSince(): number {
    return Math.max(0, ...this.#outages.map(({ to }) => to));
  }

  /** Whether the shards had recovered from every fault by `time`. */
  isCalmSince(time: number): boolean {
    const { calmSince } = this;
    return calmSince === 0 || calmSince + RECOVERY_MS < time;
  }

  /** The pod has had the chance to hear of every change up to this time. */
  knownUntil(pod: Process): number {
    let time = this.#scheduler.now - USUAL_LAG_MS;
    for (const { from, to, delays } of this.#outages.toReversed())
      if ((delays === pod || delays === "all") && time <= to) time = Math.min(time, from - USUAL_LAG_MS);
    return time;
  }
}
