import { dataDetectors } from "../http/keep-alives.ts";
import type { ResponseHead } from "../http/message.ts";

/** Notices when a response that has begun carries no data in either direction for a set time, and when it does again. */
export class SilenceWatch {
  silent = false;
  readonly #detectors: ReturnType<typeof dataDetectors>;
  readonly #onChange: () => void;
  readonly #timer: NodeJS.Timeout;
  #stopped = false;

  constructor(head: ResponseHead, afterMs: number, onChange: () => void) {
    this.#detectors = dataDetectors(head);
    this.#onChange = onChange;
    this.#timer = setTimeout(() => this.#set(true), afterMs);
  }

  see(direction: "fromApp" | "fromClient", chunk: Buffer): void {
    if (this.#stopped || !this.#detectors[direction].hasData(chunk)) return;
    // This also restarts a timer that has fired.
    this.#timer.refresh();
    this.#set(false);
  }

  stop(): void {
    this.#stopped = true;
    clearTimeout(this.#timer);
  }

  #set(silent: boolean): void {
    if (silent === this.silent) return;
    this.silent = silent;
    this.#onChange();
  }
}
