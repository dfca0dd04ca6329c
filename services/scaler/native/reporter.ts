import { routeResourceOf } from "../../../shared/api/resources.ts";
import type { KubeApi } from "../../../shared/kube/client.ts";
import { findCondition, updateConditions } from "../../../shared/kube/conditions.ts";
import { hasStatus } from "../../../shared/kube/error.ts";
import type { RecordEvent } from "../../../shared/kube/events.ts";
import { type Logger, messageOf } from "../../../shared/runtime/log.ts";
import type { App } from "../app.ts";
import type { Apps } from "../apps.ts";
import type { ScalerMetrics } from "../metrics.ts";
import { remarkOn, SCALING, troubleOf, type Troubles } from "./condition.ts";

/** Keeps the `Scaling` condition of the objects that the shard owns. */
export class Reporter {
  readonly #apps: Pick<Apps, "counting">;
  readonly #kube: Pick<KubeApi, "patch">;
  readonly #recordEvent: RecordEvent;
  readonly #metrics: ScalerMetrics;
  readonly #log: Logger;
  /** Versions of objects that a write has replaced. The watch brings the next. */
  readonly #outdated = new WeakSet<object>();

  constructor(
    apps: Pick<Apps, "counting">,
    kube: Pick<KubeApi, "patch">,
    recordEvent: RecordEvent,
    metrics: ScalerMetrics,
    log: Logger,
  ) {
    this.#apps = apps;
    this.#kube = kube;
    this.#recordEvent = recordEvent;
    this.#metrics = metrics;
    this.#log = log;
  }

  /** A function for each write that is needed, and usually none. It gives false if it should be tried again. */
  pending({ situation }: App, troubles: Troubles): ((signal: AbortSignal) => Promise<boolean>)[] {
    return situation.members.flatMap((member) => {
      const { resource, route, owned } = member;
      const current = resource.status?.conditions;
      // The controller's first status comes first and its release last, or one of two writes would be refused.
      const ready = findCondition(current, "Ready");
      if (!owned || !ready || ready.reason === "Unclaimed" || this.#outdated.has(resource)) return [];
      const trouble = troubleOf(member, situation, troubles);
      const finding = trouble ?? remarkOn(member, situation, this.#apps.counting(route.key).length > 1);
      const conditions = updateConditions(
        current,
        { [SCALING]: finding },
        resource.metadata.generation,
        new Date(),
      );
      if (!conditions) return [];

      return async (signal: AbortSignal) => {
        try {
          await this.#kube.patch(
            routeResourceOf(resource.kind),
            resource,
            { status: { conditions } },
            { subresource: "status", signal },
          );
          const isNew = trouble?.reason !== findCondition(current, SCALING)?.reason;
          if (trouble && isNew) void this.#recordEvent(resource, "Warning", trouble);
        } catch (error) {
          if (!hasStatus(error, 404, 409)) {
            this.#metrics.errors.inc({ operation: "report" });
            this.#log.warn({ key: route.key }, `cannot write the ${SCALING} condition: ${messageOf(error)}`);
            return false;
          }
        }
        this.#outdated.add(resource);
        return true;
      };
    });
  }
}
