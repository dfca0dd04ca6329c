import type { Key } from "../../../shared/api/meta.ts";
import type { LoadMessage, PodRequests } from "../../../shared/protocol/load-stream.ts";

/** Requests that have reached pods. `oldestMs` is the age of the oldest, if it is still open. */
export type Requests = Omit<PodRequests, "name">;

/** The requests that an App's pods have, over all interceptors. */
export interface PodLoad extends Requests {
  /** The name is empty for requests whose pod is not known. */
  readonly byPod: ReadonlyMap<string, Requests>;
  /** When a long request was last open. -Infinity if none is known. */
  readonly lastLongAt: number;
  /** False while some interceptor is of a release that takes no orders. */
  readonly takesOrders: boolean;
  /** The id of the order that every interceptor obeyed when it reported, if there is one. */
  readonly obeyed: number | undefined;
}

interface Report {
  readonly at: number;
  readonly pods: readonly PodRequests[];
  readonly order?: number | undefined;
}

/** What one interceptor last said of the requests at each route object's pods. It reads no clock. */
export class PodReports {
  /** Undefined until the interceptor has said hello. */
  takesOrders: boolean | undefined;
  readonly #reports = new Map<Key, Report>();
  #parts: PodRequests[] = [];

  get(key: Key): Report | undefined {
    return this.#reports.get(key);
  }

  clear(): void {
    this.#reports.clear();
    this.#parts = [];
  }

  record(message: LoadMessage, now: number): void {
    if (message.type === "hello") this.takesOrders = message.scaleIn === true;
    if (message.type === "pods") {
      const { key, pods, more, order } = message;
      this.#parts.push(...pods);
      if (more) return;
      this.#set(key, { at: now, pods: this.#parts, order });
      this.#parts = [];
    }
    if (message.type === "sample" && !this.takesOrders) {
      // This interceptor names no pods and no ages. But a request is at least as old as the time without an arrival.
      const before = this.get(message.key);
      const [oldest] = before?.pods ?? [];
      const oldestMs = before && oldest && message.arrivals === 0 ? oldest.oldestMs + now - before.at : 0;
      const open = message.open - message.held;
      this.#set(message.key, { at: now, pods: open > 0 ? [{ name: "", open, oldestMs }] : [] });
    }
  }

  #set(key: Key, report: Report): void {
    if (report.pods.length > 0 || report.order !== undefined) this.#reports.set(key, report);
    else this.#reports.delete(key);
  }
}

export function sumByPod(reports: readonly Report[], now: number): Pick<PodLoad, keyof Requests | "byPod"> {
  const byPod = new Map<string, Requests>();
  let total: Requests = { open: 0, oldestMs: 0 };
  for (const { at, pods } of reports) {
    for (const { name, open, oldestMs } of pods) {
      const add = (sum: Requests = { open: 0, oldestMs: 0 }): Requests => ({
        open: sum.open + open,
        oldestMs: Math.max(sum.oldestMs, oldestMs + now - at),
      });
      byPod.set(name, add(byPod.get(name)));
      total = add(total);
    }
  }
  return { ...total, byPod };
}
