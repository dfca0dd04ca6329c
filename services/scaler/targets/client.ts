import { keyOf } from "../../../shared/api/meta.ts";
import { routeResourceOf } from "../../../shared/api/resources.ts";
import type { KubeClient } from "../../../shared/kube/client.ts";
import { hasStatus } from "../../../shared/kube/error.ts";
import type { RecordEvent } from "../../../shared/kube/events.ts";
import { type Scale, ScaleClient, WorkloadError } from "../../../shared/kube/scale.ts";
import { describeReason } from "../../../shared/model/app-state.ts";
import { monotonic } from "../../../shared/runtime/clock.ts";
import { type Logger, messageOf } from "../../../shared/runtime/log.ts";
import type { ScalerMetrics } from "../metrics.ts";
import type { ConditionUpdate } from "../policy/condition.ts";
import type { Write } from "../policy/decide.ts";
import type { TrackedApp } from "../policy/scale-cache.ts";

/**
 * Reads and writes Apps' replicas and writes their conditions, with the Events, metrics and logs that go with that.
 * No method throws: each returns false if the call failed.
 */
export class TargetClient {
  readonly #kube: KubeClient;
  readonly #scales: ScaleClient;
  readonly #recordEvent: RecordEvent;
  readonly #metrics: ScalerMetrics;
  readonly #log: Logger;

  constructor(kube: KubeClient, recordEvent: RecordEvent, metrics: ScalerMetrics, log: Logger) {
    this.#kube = kube;
    this.#scales = new ScaleClient(kube);
    this.#recordEvent = recordEvent;
    this.#metrics = metrics;
    this.#log = log;
  }

  /** Reads the count into the App's cache. */
  async readReplicas({ app, cache }: TrackedApp): Promise<boolean> {
    const store = cache.beginRead(monotonic());
    if (!app.workload) return true;
    try {
      store(await this.#scales.read(app.workload));
      return true;
    } catch (error) {
      cache.invalidate();
      if (!(error instanceof WorkloadError)) return this.#failed("read", app.trafficKeys[0], error);
      cache.readProblem = error.problem;
      cache.scale = undefined;
      return false;
    }
  }

  /** Sets the count if it is still `from`. Without `from` it sets the count if that is zero, which needs no earlier read. */
  async writeReplicas({ app, cache }: TrackedApp, write: Write, from?: Scale): Promise<boolean> {
    const { workload } = app;
    if (!workload || cache.writing) return true;
    const before = from?.replicas ?? 0;
    const began = monotonic();
    const store = cache.beginWrite(before, began);
    try {
      const written = await (from && before > 0
        ? this.#scales.write(workload, from, write.replicas)
        : this.#scales.wake(workload, write.replicas));
      store(written);
      if (!written) return true;
    } catch (error) {
      store(undefined);
      if (error instanceof WorkloadError && error.problem.reason !== "WorkloadNotFound") {
        cache.writeProblem = { problem: error.problem, at: monotonic() };
      }
      return this.#failed("write", app.trafficKeys[0], error);
    }

    const { reason, message: why } = describeReason(write.reason);
    this.#metrics.changes.inc({ reason });
    if (write.reason.type === "Request") this.#metrics.wakeDuration.observe((monotonic() - began) / 1000);
    const served = app.served.find(({ route }) => route === app.settings?.from) ?? app.served[0];
    const message = `scaled ${workload.kind} ${workload.name} from ${before} to ${write.replicas}: ${why}`;
    if (served) void this.#recordEvent(served.resource, "Normal", { reason, message });
    return true;
  }

  /** An object that has changed or gone since it was cached is no failure, because the watch will bring that change. */
  async writeConditions(
    { resource, conditions, warning }: ConditionUpdate,
    signal: AbortSignal,
  ): Promise<boolean> {
    const options = { subresource: "status", signal } as const;
    try {
      await this.#kube.patch(routeResourceOf(resource.kind), resource, { status: { conditions } }, options);
      if (warning) void this.#recordEvent(resource, "Warning", warning);
      return true;
    } catch (error) {
      return hasStatus(error, 404, 409) || this.#failed("report", keyOf(resource), error);
    }
  }

  #failed(operation: "read" | "write" | "report", key: string | undefined, error: unknown): false {
    const what = operation === "report" ? "write the Scaling condition" : `${operation} replicas`;
    this.#metrics.errors.inc({ operation });
    this.#log.warn({ key }, `cannot ${what}: ${messageOf(error)}`);
    return false;
  }
}
