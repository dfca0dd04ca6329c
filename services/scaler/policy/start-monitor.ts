import { findCondition } from "../../../shared/kube/conditions.ts";
import { workloadState } from "../../../shared/model/app-state.ts";
import { BACKEND_READY } from "../../../shared/model/backend-ready.ts";
import { SILENCE_MS } from "../collector/metric-collector.ts";
import type { ObservedApp } from "./observed-app.ts";

/** After this long without a pod that answers, it is no longer known that a request would be served. */
const SLOW_MS = 20_000;

export type StartProblem = "SlowStart" | "NeverReady" | "StartFailed" | "Unreachable";

/** Follows whether an App's starts end with a pod that takes requests. It reads no clock. */
export class StartMonitor {
  readonly #neverReadyAfterMs: number;
  /** Since when the workload has had replicas but no ready pod. */
  #wakingSince: number;
  /** Since when requests have been held with no sign of progress, and when one last was. */
  #heldSince = Infinity;
  #lastHeldAt = -Infinity;
  #hasReadyPod = false;
  #lastStartFailed = false;

  /** Starts from what the last leader reported and this process saw meanwhile, so that a change of leader loses no time. */
  constructor({ served, pods, unreadySince }: ObservedApp, neverReadyAfterMs: number, now: number) {
    this.#neverReadyAfterMs = neverReadyAfterMs;
    const reasons = served.flatMap(({ resource }) =>
      ["Scaling", BACKEND_READY].map((type) => findCondition(resource.status?.conditions, type)?.reason),
    );
    if (reasons.includes("NeverReady")) this.#wakingSince = -Infinity;
    else this.#wakingSince = Math.min(unreadySince, reasons.includes("SlowStart") ? now - SLOW_MS : Infinity);
    if (reasons.includes("Unreachable") || reasons.includes("SlowStart"))
      [this.#heldSince, this.#lastHeldAt] = [-Infinity, now];
    this.#lastStartFailed = reasons.includes("StartFailed");
    this.#hasReadyPod = pods === "ready";
  }

  /** Whether time alone can change the problem. */
  get isWaiting(): boolean {
    return this.#wakingSince !== Infinity || this.#heldSince !== Infinity;
  }

  /** `held` counts the requests that the interceptors hold for the App. */
  observe({ pods }: ObservedApp, replicas: number, held: number, now: number): void {
    const waking = workloadState(replicas, pods) === "Waking";
    const hasReadyPod = pods === "ready";
    if (hasReadyPod) this.#lastStartFailed = false;
    else if (replicas === 0 && now - this.#wakingSince >= Math.min(SLOW_MS, this.#neverReadyAfterMs))
      this.#lastStartFailed = true;
    this.#wakingSince = waking ? Math.min(this.#wakingSince, now) : Infinity;

    // A held request leaves its queue for each attempt to connect, so a single report without one proves nothing.
    if (hasReadyPod !== this.#hasReadyPod || now - this.#lastHeldAt > SILENCE_MS) this.#heldSince = Infinity;
    if (held > 0) [this.#heldSince, this.#lastHeldAt] = [Math.min(this.#heldSince, now), now];
    this.#hasReadyPod = hasReadyPod;
  }

  /** Call this when the App is put to sleep because no pod became ready. */
  startTimedOut(): void {
    this.#lastStartFailed = true;
  }

  problem(now: number): StartProblem | undefined {
    if (now - this.#wakingSince >= this.#neverReadyAfterMs) return "NeverReady";
    if (this.#lastStartFailed) return "StartFailed";
    if (now - Math.min(this.#wakingSince, this.#heldSince) < SLOW_MS) return undefined;
    return this.#hasReadyPod ? "Unreachable" : "SlowStart";
  }
}
