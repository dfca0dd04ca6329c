/** The part of `node:http` through which a scaler reads an interceptor's load stream, without a socket. */
import { EventEmitter } from "node:events";
import type { Task } from "../machine/scheduler.ts";
import type { Pod } from "../pods.ts";
import { current } from "./current.ts";
import { Inbox } from "./inbox.ts";

const LATENCY_MS = 1;

interface Options {
  readonly host: string;
  readonly path: string;
  readonly timeout: number;
  readonly signal: AbortSignal;
}

export function get(options: Options): LoadRequest {
  return new LoadRequest(options);
}

/** One connection. To the scaler it is the request and the response, and `#answer` is the interceptor's end. */
class LoadRequest extends EventEmitter {
  readonly statusCode = 200;
  readonly #scheduler = current.world.scheduler;
  readonly #scaler = this.#scheduler.current;
  readonly #options: Options;
  readonly #chunks = new Inbox<string>();
  readonly #abort = (): void => this.destroy(new Error("aborted"));
  #timeout: Task | undefined;
  #lastArrivalAt = 0;
  #answered = false;
  #closed = false;
  #onClose = (): void => {};

  constructor(options: Options) {
    super();
    this.#options = options;
    options.signal.addEventListener("abort", this.#abort);
    this.#restartTimeout();
    const pod = current.world.pods.find(({ address, dead }) => address === options.host && !dead);
    if (pod?.admin) this.#scheduler.after(LATENCY_MS, () => this.#answer(pod), pod);
    else {
      const refusal = Object.assign(new Error("connect ECONNREFUSED"), { code: "ECONNREFUSED" });
      this.#scheduler.after(LATENCY_MS, () => this.destroy(refusal), this.#scaler);
    }
  }

  setEncoding(): Inbox<string> {
    return this.#chunks;
  }

  destroy(error?: Error): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#options.signal.removeEventListener("abort", this.#abort);
    if (this.#timeout) this.#timeout.run = undefined;
    this.#onClose();
    if (this.#answered) this.#chunks.put(error);
    else if (error) this.emit("error", error);
  }

  #answer(pod: Pod): void {
    if (this.#closed) return;
    const reset = (): void => this.#deliver(pod, () => this.destroy(new Error("read ECONNRESET")));
    const response = {
      writableLength: 0,
      writeHead: () => {
        this.#deliver(pod, () => (this.#answered = this.emit("response", this)));
        return response;
      },
      write: (chunk: string) => this.#deliver(pod, () => this.#chunks.put(chunk)),
      end: (chunk = "") => {
        response.write(chunk);
        this.#deliver(pod, () => this.#chunks.put(undefined));
      },
      once: (_close: string, listener: () => void) => (this.#onClose = listener),
    };
    pod.onKilled(reset);
    void pod.admin![this.#options.path]!({} as never, response as never);
  }

  /** Bytes arrive in order, and none while the interceptor is cut off. */
  #deliver(pod: Pod, arrive: () => void): void {
    if (this.#scaler.dead) return this.#onClose();
    const { now } = this.#scheduler;
    this.#lastArrivalAt = Math.max(this.#lastArrivalAt + 1e-3, now + LATENCY_MS, pod.cutOffUntil);
    const read = (): void => {
      if (this.#closed) return;
      this.#restartTimeout();
      arrive();
    };
    this.#scheduler.after(this.#lastArrivalAt - now, read, this.#scaler);
  }

  #restartTimeout(): void {
    if (this.#timeout) this.#timeout.run = undefined;
    const fire = (): void => void this.emit("timeout");
    this.#timeout = this.#scheduler.after(this.#options.timeout, fire, this.#scaler, true);
  }
}
