import type { Problem } from "../../../shared/api/meta.ts";
import type { Scale } from "../../../shared/kube/scale.ts";

/** A change of the count that this process did not make. */
export interface OutsideChange {
  readonly from: number;
  readonly to: number;
  /** The count before it was one that this process had written. */
  readonly undoesOurs: boolean;
}

/** What one process knows of a workload's replicas. `/scale` cannot be watched, so it may be out of date. */
export class ReplicaRecord {
  scale: Scale | undefined;
  /** Why the workload cannot be read. */
  problem: Problem | undefined;
  /** Why the last write failed, if trying again is unlikely to help. */
  refusal: { readonly problem: Problem; readonly at: number } | undefined;
  /** When the API server was last asked anything about it. */
  askedAt = -Infinity;
  #doubted = true;
  #ours = false;
  #writing = false;
  #writes = 0;
  #outsideChange: OutsideChange | undefined;

  /** Something suggests that the count has changed since it was read. */
  get doubted(): boolean {
    return this.#doubted;
  }

  get writing(): boolean {
    return this.#writing;
  }

  doubt(): void {
    this.#doubted = true;
  }

  /** From now on a change of the count undoes nothing of ours. */
  disown(): void {
    this.#ours = false;
  }

  /** For a new leader, whose last look may be from long ago. */
  forget(): void {
    this.scale = this.#outsideChange = undefined;
    this.disown();
    this.doubt();
  }

  /** Gives the function that takes the answer. That drops it if a write of ours has overlapped the read. */
  beginRead(now: number): (scale: Scale) => void {
    const writes = this.#writes;
    this.askedAt = now;
    this.#doubted = false;
    return (scale) => {
      if (this.#writing || this.#writes !== writes) return;
      this.#saw(scale.replicas);
      this.scale = scale;
      this.problem = undefined;
    };
  }

  /** The write goes through only if the count is `from`. Gives the function that takes its outcome. */
  beginWrite(from: number, now: number): (written: Scale | undefined) => void {
    this.askedAt = now;
    this.#writing = true;
    this.#doubted = false;
    return (written) => {
      this.#writing = false;
      this.#writes++;
      if (!written) return this.doubt();
      this.#saw(from);
      this.#ours = true;
      this.scale = written;
      this.problem = this.refusal = undefined;
    };
  }

  /** The latest one, once. */
  takeOutsideChange(): OutsideChange | undefined {
    const change = this.#outsideChange;
    this.#outsideChange = undefined;
    return change;
  }

  #saw(replicas: number): void {
    if (!this.scale || this.scale.replicas === replicas) return;
    this.#outsideChange = { from: this.scale.replicas, to: replicas, undoesOurs: this.#ours };
    this.#ours = false;
  }
}
