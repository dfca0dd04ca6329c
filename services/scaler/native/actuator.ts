import type { RecordEvent } from "../../../shared/kube/events.ts";
import { type Logger, messageOf } from "../../../shared/runtime/log.ts";
import { monotonic } from "../../../shared/runtime/clock.ts";
import { type Scale, type ScaleClient, WorkloadError } from "../../../shared/kube/scale.ts";
import type { App } from "../app.ts";
import type { ScalerMetrics } from "../metrics.ts";
import type { Change } from "./decide.ts";

/** Reads and writes apps' replicas, and keeps their records. It never throws: false means that the call failed. */
export class Actuator {
  readonly #scales: ScaleClient;
  readonly #recordEvent: RecordEvent;
  readonly #metrics: ScalerMetrics;
  readonly #log: Logger;

  constructor(scales: ScaleClient, recordEvent: RecordEvent, metrics: ScalerMetrics, log: Logger) {
    this.#scales = scales;
    this.#recordEvent = recordEvent;
    this.#metrics = metrics;
    this.#log = log;
  }

  async read(app: App): Promise<boolean> {
    const { replicas, situation } = app;
    const take = replicas.beginRead(monotonic());
    if (!situation.workload) return true;
    try {
      take(await this.#scales.read(situation.workload));
      return true;
    } catch (error) {
      replicas.doubt();
      if (error instanceof WorkloadError) [replicas.problem, replicas.scale] = [error.problem, undefined];
      else this.#failed(app, "read", error);
      return false;
    }
  }

  /** Makes the change if the count is still `from`, and records an Event. A `from` of zero needs no earlier read. */
  async apply(app: App, from: Scale | 0, change: Change): Promise<boolean> {
    const { replicas, situation } = app;
    const { workload, members, duty } = situation;
    if (!workload || replicas.writing) return true;
    const before = from === 0 ? 0 : from.replicas;
    const began = monotonic();
    const take = replicas.beginWrite(before, began);
    try {
      const written = await (from === 0 || before === 0
        ? this.#scales.wake(workload, change.replicas)
        : this.#scales.write(workload, from, change.replicas));
      take(written);
      if (!written) return true;
    } catch (error) {
      take(undefined);
      if (error instanceof WorkloadError && error.problem.reason !== "WorkloadNotFound") {
        replicas.refusal = { problem: error.problem, at: monotonic() };
      }
      this.#failed(app, "write", error);
      return false;
    }

    const { reason, cause } = change;
    this.#metrics.changes.inc({ reason });
    if (reason === "Woken") this.#metrics.wakeDuration.observe((monotonic() - began) / 1000);
    const member = members.find(({ route }) => route === duty?.route) ?? members[0];
    const message = `scaled ${workload.kind} ${workload.name} from ${before} to ${change.replicas}: ${cause}`;
    if (member) void this.#recordEvent(member.resource, "Normal", { reason, message });
    return true;
  }

  #failed({ situation }: App, operation: "read" | "write", error: unknown): void {
    this.#metrics.errors.inc({ operation });
    this.#log.warn({ key: situation.keys[0] }, `cannot ${operation} replicas: ${messageOf(error)}`);
  }
}
