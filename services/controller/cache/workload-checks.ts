import type { Problem } from "../../../shared/api/meta.ts";
import { monotonic } from "../../../shared/runtime/clock.ts";
import { workloadKey } from "../../../shared/kube/autoscalers.ts";
import type { ScaleClient, Workload } from "../../../shared/kube/scale.ts";

const REMEMBER_MS = 30_000;

/** Remembers for a while that a workload can be scaled. `/scale` cannot be watched, and one change causes several reconciles. */
export class WorkloadChecks {
  readonly #scale: ScaleClient;
  /** Oldest first. */
  readonly #foundAt = new Map<string, number>();

  constructor(scale: ScaleClient) {
    this.#scale = scale;
  }

  async check(workload: Workload, signal: AbortSignal): Promise<Problem | undefined> {
    for (const [known, at] of this.#foundAt) {
      if (monotonic() - at < REMEMBER_MS) break;
      this.#foundAt.delete(known);
    }
    const key = `${workload.apiVersion} ${workloadKey(workload.namespace, workload)}`;
    if (this.#foundAt.has(key)) return undefined;
    const problem = await this.#scale.check(workload, signal);
    if (!problem) this.#foundAt.set(key, monotonic());
    return problem;
  }
}
