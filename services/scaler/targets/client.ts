import type { EnvironmentResource, EnvironmentStatus } from "../../../shared/api/environment.ts";
import { type Key, keyOf, type KubeObject } from "../../../shared/api/meta.ts";
import { ENVIRONMENTS, routeResourceOf } from "../../../shared/api/resources.ts";
import type { KubeClient } from "../../../shared/kube/client.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import { hasStatus } from "../../../shared/kube/error.ts";
import type { RecordEvent } from "../../../shared/kube/events.ts";
import { setDeletionCost } from "../../../shared/kube/pods.ts";
import { type Scale, ScaleClient, type Workload, WorkloadError } from "../../../shared/kube/scale.ts";
import { describeReason } from "../../../shared/model/app-state.ts";
import { monotonic } from "../../../shared/runtime/clock.ts";
import { Listeners } from "../../../shared/runtime/listeners.ts";
import { type Logger, messageOf } from "../../../shared/runtime/log.ts";
import type { ScalerMetrics } from "../metrics.ts";
import type { ConditionUpdate } from "../policy/condition.ts";
import type { Write } from "../policy/decide.ts";
import type { ScaleCache, TrackedApp } from "../policy/scale-cache.ts";
import type { MarkChange } from "../policy/scale-in-gate.ts";
import { deletionCostAt } from "../policy/victims.ts";

const NAMED_VICTIMS = 5;
const NOTABLE_WAIT_MS = 2000;
const OPERATIONS = {
  read: "read replicas",
  write: "write replicas",
  report: "write the status",
  mark: "change a pod's deletion cost",
};

export interface ScaleTarget {
  readonly workload: Workload;
  readonly cache: ScaleCache;
  /** The object that gets the Events. */
  readonly subject: KubeObject;
}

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
  readonly #counted = new Listeners<[subject: Key]>();

  /** Calls the listener after each read or change of a count, with the key of the object that it was made for. */
  readonly onCount = this.#counted.add;

  constructor(kube: KubeClient, recordEvent: RecordEvent, metrics: ScalerMetrics, log: Logger) {
    this.#kube = kube;
    this.#scales = new ScaleClient(kube);
    this.#recordEvent = recordEvent;
    this.#metrics = metrics;
    this.#log = log;
  }

  async readReplicas(tracked: TrackedApp): Promise<boolean> {
    const target = targetOf(tracked);
    if (!target) tracked.cache.beginRead(monotonic());
    return !target || this.read(target);
  }

  async writeReplicas(tracked: TrackedApp, write: Write, from?: Scale): Promise<boolean> {
    const target = targetOf(tracked);
    return !target || this.write(target, write, from);
  }

  /** Reads the count into the cache. */
  async read({ workload, cache, subject }: ScaleTarget): Promise<boolean> {
    const store = cache.beginRead(monotonic());
    try {
      store(await this.#scales.read(workload));
      return true;
    } catch (error) {
      cache.invalidate();
      if (!(error instanceof WorkloadError)) return this.#failed("read", keyOf(subject), error);
      cache.readProblem = error.problem;
      cache.scale = undefined;
      return false;
    } finally {
      this.#counted.emit(keyOf(subject));
    }
  }

  /** Sets the count if it is still `from`. Without `from` it sets the count if that is zero, which needs no earlier read. */
  async write({ workload, cache, subject }: ScaleTarget, write: Write, from?: Scale): Promise<boolean> {
    if (cache.writing) return true;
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
      return this.#failed("write", keyOf(subject), error);
    }

    const { reason, message: why } = describeReason(write.reason);
    this.#counted.emit(keyOf(subject));
    this.#metrics.changes.inc({ reason });
    if (write.reason.type === "Request") this.#metrics.wakeDuration.observe((monotonic() - began) / 1000);
    const message = `scaled ${workload.kind} ${workload.name} from ${before} to ${write.replicas}: ${why}${describeScaleIn(write)}`;
    void this.#recordEvent(subject, "Normal", { reason, message });
    if (write.scaleIn?.atRisk) {
      this.#metrics.scaleInTimeouts.inc();
      void this.#recordEvent(subject, "Warning", {
        reason: "ScaleInTimeout",
        message: `the scale-in of ${workload.kind} ${workload.name} can wait no longer, and may cut open requests (${write.scaleIn.atRisk}); lengthen its terminationGracePeriodSeconds, or the shard's scaling.scaleInTimeout`,
      });
    }
    return true;
  }

  /** Sets or removes a pod's deletion cost. A pod that has gone needs neither. */
  async writeMark(tracked: TrackedApp, { pod, marked }: MarkChange): Promise<boolean> {
    const target = targetOf(tracked);
    if (!target) return true;
    try {
      const cost = marked ? deletionCostAt(Date.now()) : undefined;
      await setDeletionCost(this.#kube, target.workload.namespace, pod, cost);
      return true;
    } catch (error) {
      if (hasStatus(error, 404)) return true;
      const message = `cannot set the deletion cost of pod ${pod}, so any pod may be removed: ${messageOf(error)}`;
      if (marked) void this.#recordEvent(target.subject, "Warning", { reason: "MarkFailed", message });
      return this.#failed("mark", keyOf(target.subject), error);
    }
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

  /** Gives the object as it is afterwards, or undefined if the write failed or the object has changed since it was read. */
  async writeEnvironmentStatus(
    resource: EnvironmentResource,
    status: EnvironmentStatus,
  ): Promise<EnvironmentResource | undefined> {
    const patch = {
      status: Object.fromEntries(Object.entries(status).map(([name, value]) => [name, value ?? null])),
    };
    const [ready, wasReady] = [status, resource.status].map((version) =>
      findCondition(version?.conditions, "Ready"),
    );
    try {
      const written = await this.#kube.patch(ENVIRONMENTS, resource, patch, { subresource: "status" });
      if (ready?.status === "False" && ready.reason !== wasReady?.reason)
        void this.#recordEvent(resource, "Warning", ready);
      return written;
    } catch (error) {
      if (!hasStatus(error, 404, 409)) this.#failed("report", keyOf(resource), error);
      return undefined;
    }
  }

  #failed(operation: keyof typeof OPERATIONS, key: string | undefined, error: unknown): false {
    this.#metrics.errors.inc({ operation });
    this.#log.warn({ key }, `cannot ${OPERATIONS[operation]}: ${messageOf(error)}`);
    return false;
  }
}

function describeScaleIn({ scaleIn }: Write): string {
  if (!scaleIn || (scaleIn.victims.length === 0 && scaleIn.waitedMs < NOTABLE_WAIT_MS)) return "";
  const { victims, waitedMs } = scaleIn;
  const more = victims.length > NAMED_VICTIMS ? ` and ${victims.length - NAMED_VICTIMS} more` : "";
  const what =
    victims.length > 0
      ? `draining ${victims.slice(0, NAMED_VICTIMS).join(", ")}${more}`
      : "waiting for requests";
  return `, after ${what} for ${Math.round(waitedMs / 1000)} s`;
}

function targetOf({ app: { workload, served, settings }, cache }: TrackedApp): ScaleTarget | undefined {
  const subject = (served.find(({ route }) => route === settings?.from) ?? served[0])?.resource;
  return workload && subject && { workload, cache, subject };
}
