import { activeForMs, type TriggerSnapshot } from "./answers.ts";

const FIRST_REPEAT_MS = 250;
const LAST_REPEAT_MS = 8000;

/**
 * Decides when to push "active" on one of KEDA's streams. "Inactive" is never pushed: KEDA before 2.18 would
 * obey it over its other triggers. Each push costs KEDA API calls, so a warm, busy app causes none.
 */
export class WakeStream {
  readonly #snapshot: () => TriggerSnapshot | undefined;
  readonly #push: () => void;
  #lastActiveAt = -Infinity;
  #repeat: NodeJS.Timeout | undefined;

  constructor(snapshot: () => TriggerSnapshot | undefined, push: () => void) {
    this.#snapshot = snapshot;
    this.#push = push;
  }

  /** Call when the stream opens and whenever the app's load is reported. */
  update(): void {
    const snapshot = this.#snapshot();
    if (!snapshot) return;
    const { now, lastActiveAt, held } = snapshot;
    const activeMs = activeForMs(snapshot);
    const turnedActive = now - this.#lastActiveAt >= activeMs && now - lastActiveAt < activeMs;
    this.#lastActiveAt = lastActiveAt;

    const beganToHold = held > 0 && this.#repeat === undefined;
    if (turnedActive || beganToHold) this.#push();
    if (beganToHold) this.#repeatWhileHeld(FIRST_REPEAT_MS);
    if (held === 0) this.close();
  }

  close(): void {
    clearTimeout(this.#repeat);
    this.#repeat = undefined;
  }

  /** KEDA drops a push that comes before it has filled in the ScaledObject's status. */
  #repeatWhileHeld(delayMs: number): void {
    this.#repeat = setTimeout(() => {
      if (!this.#snapshot()?.held) return this.close();
      this.#push();
      this.#repeatWhileHeld(Math.min(2 * delayMs, LAST_REPEAT_MS));
    }, delayMs);
  }
}
