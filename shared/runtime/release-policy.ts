/** A process that uses less than this share of a core is taken to be at rest. */
const RESTING_SHARE = 0.03;
const WORTHWHILE_BYTES = 4 * 1024 * 1024;
/** Light traffic makes a process grow again after each release, and each stops it briefly. So they become ever rarer. */
const FIRST_GAP_MS = 5000;
const LONGEST_GAP_MS = 10 * 60_000;

/** Decides when a process should return its unused memory. It reads no clock. */
export class ReleasePolicy {
  #floor = 0;
  #gapMs = FIRST_GAP_MS;
  #notBefore = -Infinity;

  isDue(cpuShare: number, residentBytes: number, now: number): boolean {
    this.#floor = Math.min(this.#floor, residentBytes);
    return (
      cpuShare < RESTING_SHARE && residentBytes - this.#floor >= WORTHWHILE_BYTES && now >= this.#notBefore
    );
  }

  released(residentBytes: number, now: number): void {
    this.#floor = residentBytes;
    this.#notBefore = now + this.#gapMs;
    this.#gapMs = Math.min(2 * this.#gapMs, LONGEST_GAP_MS);
  }
}
