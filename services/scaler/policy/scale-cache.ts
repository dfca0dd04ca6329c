import type { Problem } from "../../../shared/api/meta.ts";
import type { Scale } from "../../../shared/kube/scale.ts";
import type { ObservedApp } from "./observed-app.ts";

/** What every scaler replica keeps for one App. `app` is replaced whenever the cluster changes. */
export interface TrackedApp {
  app: ObservedApp;
  readonly cache: ScaleCache;
}

/** A change of the count that this process did not make. */
export interface ExternalChange {
  readonly from: number;
  readonly to: number;
  /** Whether this process had written the count that was replaced. */
  readonly undoesOurs: boolean;
}

/** A workload's `/scale` as this process last read or wrote it. `/scale` cannot be watched, so it may be out of date. */
export class ScaleCache {
  scale: Scale | undefined;
  /** Why the workload cannot be read. */
  readProblem: Problem | undefined;
  /** Why the last write failed, if trying again is unlikely to help. */
  writeProblem: { readonly problem: Problem; readonly at: number } | undefined;
  /** When the last read or write began. */
  lastCallAt = -Infinity;
  #stale = true;
  #countIsOurs = false;
  #reading = false;
  #writing = false;
  #finishedWrites = 0;
  #externalChange: ExternalChange | undefined;

  /** Whether the count may have changed since it was read. */
  get stale(): boolean {
    return this.#stale;
  }

  /** Whether a read has begun, and no call has brought a count since. */
  get reading(): boolean {
    return this.#reading;
  }

  get writing(): boolean {
    return this.#writing;
  }

  invalidate(): void {
    this.#stale = true;
  }

  /** Stops treating the present count as ours, so that a change of it does not count as undoing our write. */
  disown(): void {
    this.#countIsOurs = false;
  }

  /** Drops the count. A new leader calls this, because its last read may be from long ago. */
  clear(): void {
    this.scale = this.#externalChange = undefined;
    this.disown();
    this.invalidate();
  }

  /** Returns the function that stores the read's result. The result is dropped if one of our writes overlapped the read. */
  beginRead(now: number): (scale: Scale) => void {
    const finishedWrites = this.#finishedWrites;
    this.lastCallAt = now;
    this.#stale = false;
    this.#reading = true;
    return (scale) => {
      this.#reading = false;
      if (this.#writing || this.#finishedWrites !== finishedWrites) return;
      this.#detectExternalChange(scale.replicas);
      this.scale = scale;
      this.readProblem = undefined;
    };
  }

  /** Returns the function that stores the result of a write which succeeds only if the count is `from`. */
  beginWrite(from: number, now: number): (written: Scale | undefined) => void {
    this.lastCallAt = now;
    this.#writing = true;
    this.#stale = false;
    return (written) => {
      this.#writing = false;
      this.#finishedWrites++;
      if (!written) return this.invalidate();
      this.#detectExternalChange(from);
      this.#countIsOurs = true;
      this.#reading = false;
      this.scale = written;
      this.readProblem = this.writeProblem = undefined;
    };
  }

  /** Returns the latest external change, and forgets it. */
  takeExternalChange(): ExternalChange | undefined {
    const change = this.#externalChange;
    this.#externalChange = undefined;
    return change;
  }

  #detectExternalChange(replicas: number): void {
    if (!this.scale || this.scale.replicas === replicas) return;
    this.#externalChange = { from: this.scale.replicas, to: replicas, undoesOurs: this.#countIsOurs };
    this.#countIsOurs = false;
  }
}
