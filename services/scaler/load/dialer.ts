import type { Key } from "../../../shared/api/meta.ts";
import type { LoadMessage } from "../../../shared/protocol/load-stream.ts";
import type { Logger } from "../../../shared/runtime/log.ts";
import { monotonic, pause } from "../../../shared/runtime/clock.ts";
import type { InterceptorPod } from "../../../shared/protocol/interceptor-pods.ts";
import type { LoadLedger } from "./ledger.ts";
import { Silence } from "./stream.ts";

const REDIAL_MS = 250;

export interface LoadSource {
  readonly pod: InterceptorPod;
  /** One connection's messages. */
  readonly read: (pod: InterceptorPod, signal: AbortSignal) => AsyncIterable<LoadMessage>;
}

/**
 * Keeps reading each interceptor and feeds the ledger. The scaler only ever dials out, to addresses from its own
 * namespace's EndpointSlices, so no other pod can feed it counts.
 */
export class LoadDialer {
  readonly #streams = new Map<string, AbortController>();
  readonly #ledger: LoadLedger;
  readonly #onActivity: (key: Key) => void;
  readonly #log: Logger;
  readonly #signal: AbortSignal;

  constructor(ledger: LoadLedger, onActivity: (key: Key) => void, log: Logger, signal: AbortSignal) {
    this.#ledger = ledger;
    this.#onActivity = onActivity;
    this.#log = log;
    this.#signal = signal;
  }

  follow(sources: readonly LoadSource[]): void {
    const listed = new Map(
      sources.map((source) => [`${source.pod.address}:${source.pod.adminPort}`, source]),
    );
    this.#ledger.expect(new Map(listed.entries().map(([id, { pod }]) => [id, pod.ready])), monotonic());
    for (const [id, stream] of this.#streams) {
      if (listed.has(id)) continue;
      stream.abort();
      this.#streams.delete(id);
    }
    for (const [id, source] of listed) {
      if (this.#streams.has(id)) continue;
      const stream = new AbortController();
      this.#streams.set(id, stream);
      void this.#keepReading(id, source, AbortSignal.any([stream.signal, this.#signal]));
    }
  }

  async #keepReading(id: string, { pod, read }: LoadSource, signal: AbortSignal): Promise<void> {
    let lastFault: string | undefined;
    while (!signal.aborted) {
      try {
        for await (const message of read(pod, signal)) {
          this.#ledger.record(id, message, monotonic());
          if (message.type === "hello") lastFault = undefined;
          if ("key" in message) this.#onActivity(message.key);
        }
        if (!signal.aborted) this.#ledger.disconnected(id, monotonic());
      } catch (error) {
        if (signal.aborted) return;
        const { code, message } = error as NodeJS.ErrnoException;
        if (!(error instanceof Silence)) this.#ledger.disconnected(id, monotonic());
        // Every interceptor refuses connections while it starts and after it has stopped.
        const level = code === "ECONNREFUSED" ? "debug" : "warn";
        if (message !== lastFault) this.#log[level]({ interceptor: id }, `no load reports: ${message}`);
        lastFault = message;
      }
      await pause(REDIAL_MS, signal);
    }
  }
}
