import { isDeepStrictEqual } from "node:util";
import type { Scaling } from "../../../shared/api/scaling.ts";

/** An EndpointSlice lists a pod only once it has been scheduled and has an address. */
const UNLISTED_POD_MS = 30_000;

/**
 * Tells whether a pause keeps an app at zero. A pause without a count keeps the workload's present one, which the
 * interceptor cannot read. It takes that for zero if no pod is listed, and it has no reason to expect one.
 */
export class Pause {
  readonly #onChange: () => void;
  #setting: Scaling["pause"];
  #hasPods = false;
  #lostPodsAt = -Infinity;
  /** Runs while a pod is expected. */
  #timer: NodeJS.Timeout | undefined;

  constructor(onChange: () => void) {
    this.#onChange = onChange;
  }

  get atZero(): boolean {
    if (this.#setting === undefined) return false;
    const { replicas } = this.#setting;
    return replicas === undefined ? !this.#hasPods && this.#timer === undefined : replicas === 0;
  }

  /** `requestedAt` is when the app last had a request. */
  set(setting: Scaling["pause"], requestedAt: number): void {
    if (isDeepStrictEqual(setting, this.#setting)) return;
    // A request that came while the app had no pod has woken it, unless an earlier pause prevented that.
    const woken =
      !this.atZero && requestedAt > Math.max(this.#lostPodsAt, performance.now() - UNLISTED_POD_MS);
    this.#setting = setting;
    this.#expectPod(woken);
    this.#onChange();
  }

  /** Says whether the app has a pod that is ready or starting. */
  onPods(hasPods: boolean): void {
    if (hasPods === this.#hasPods) return;
    this.#hasPods = hasPods;
    if (!hasPods) this.#lostPodsAt = performance.now();
    // A pod that goes during a pause is replaced.
    this.#expectPod(!hasPods);
  }

  #expectPod(expected: boolean): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (!expected || this.#hasPods || this.#setting === undefined || this.#setting.replicas === 0) return;
    this.#timer = setTimeout(() => {
      this.#timer = undefined;
      this.#onChange();
    }, UNLISTED_POD_MS).unref();
  }
}
